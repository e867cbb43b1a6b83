"""What is wrong with a target's definition, beyond the types of its fields."""

import re
from collections.abc import Iterator
from typing import Any

from evalsite.core.protocols import CHAT_PROTOCOLS, get_protocol
from evalsite.core.protocols.base import TYPED_PARAMS, typed_params
from evalsite.core.targets.addresses import address_problem, region_in
from evalsite.core.targets.credentials import REFERENCE, SECRET_NAME
from evalsite.core.targets.headers import header_problem
from evalsite.core.targets.spec import TargetSpec
from evalsite.errors import InvalidInput, Problem
from evalsite.jsontext import is_one_line

_PLAIN_NAME = re.compile(r"[A-Za-z0-9.-]*")
_VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
# Some keys are valid names too, but no name has so long a run of small letters and digits.
_KEY_LIKE = re.compile(r"(?=[^_]*[a-z])(?=[^_]*[0-9])[^_]{24}")
# The value is left out of the message, since it may be the key itself.
_NOT_A_VARIABLE = "This must be the name of an environment variable, never the key itself."
NOT_A_SECRETS_NAME = "A secret's name has up to 64 letters, digits, '_' and '-'."


# What each type of `auth` must have, and what else it may have.
AUTH_KEYS = {
    "oauth2": (("token_url", "client_id"), ("client_secret_env", "scope", "audience")),
    "azure": ((), ("tenant_id", "client_id", "client_secret_env", "scope")),
    "google": ((), ("client_secret_env", "scope")),
    "aws": ((), ("region", "service", "client_secret_env")),
    "command": (("command",), ()),
}


def check_spec(spec: TargetSpec) -> list[Problem]:
    """The problems, with paths that start inside the target's mapping."""
    return [
        *_text(spec),
        *_location(spec),
        *_credentials(spec),
        *_protocols(spec),
        *_auth(spec),
        *_reply(spec),
        *(check_params(spec.params) if spec.protocol in CHAT_PROTOCOLS else ()),
    ]


def _text(spec: TargetSpec) -> Iterator[Problem]:
    # An invisible character in a model's id came with a paste, and would be sent.
    for key, fits in (("name", is_one_line), ("version", is_one_line), ("model", str.isprintable)):
        if not fits(getattr(spec, key)):
            yield Problem("This may not hold line breaks or control characters.", (key,))


def _location(spec: TargetSpec) -> Iterator[Problem]:
    if spec.python or not get_protocol(spec.protocol).has_bodies:
        yield from _function(spec)
    elif spec.url_env:
        message = "Only the command line reads `url_env`, in a suite file. Give `url` here."
        yield Problem(message, ("url_env",))
    elif not spec.command:
        if not spec.url:
            yield Problem("A target needs a base address.", ("url",))
        elif problem := address_problem(spec.url):
            yield Problem(problem, ("url",))
        if spec.env:
            yield Problem("`env` lists the variables of a `command`, and there is none.", ("env",))
    elif not get_protocol(spec.protocol).calls_tools:
        yield Problem("Only a target with `protocol: mcp` can have a command.", ("command",))
    elif spec.url:
        yield Problem("Give either `url` or `command`, not both.", ("command",))
    elif spec.variables:
        key = "api_key_env" if spec.api_key_env else "secrets_env"
        yield Problem("List the variables that a command needs under `env`.", (key,))


def _function(spec: TargetSpec) -> Iterator[Problem]:
    if not spec.python:
        yield Problem("A suite file names a function under `python`.", ("protocol",))
    elif get_protocol(spec.protocol).has_bodies:
        yield Problem("A function has no `protocol`.", ("protocol",))
    for key in ("url", "command", "env", "api_key_env", "secrets_env", "headers", "params", "auth"):
        if spec.python and getattr(spec, key):
            yield Problem(f"A function has no `{key}`: it makes its own calls.", (key,))


def _is_variable(name: str) -> bool:
    return bool(_VARIABLE_NAME.fullmatch(name)) and not any(map(_KEY_LIKE.match, name.split("_")))


def _credentials(spec: TargetSpec) -> Iterator[Problem]:
    if spec.api_key_env and not _is_variable(spec.api_key_env):
        yield Problem(_NOT_A_VARIABLE, ("api_key_env",))
    for index, name in enumerate(spec.env):
        if not _is_variable(name):
            yield Problem(_NOT_A_VARIABLE, ("env", index))
    for name, variable in spec.secrets_env.items():
        if not SECRET_NAME.fullmatch(name):
            yield Problem(NOT_A_SECRETS_NAME, ("secrets_env",))
        elif not _is_variable(variable):
            yield Problem(_NOT_A_VARIABLE, ("secrets_env", name))
    if spec.api_key_header and (problem := header_problem(spec.api_key_header)):
        yield Problem(problem, ("api_key_header",))
    for name, value in spec.headers.items():
        if problem := header_problem(name, value):
            yield Problem(problem, ("headers", name))
        elif name.lower() == (spec.api_key_header or "").lower() and not REFERENCE.search(value):
            yield Problem(
                f"'{name}' takes the target's key, so it does not belong among the headers.",
                ("headers", name),
            )


def _protocols(spec: TargetSpec) -> Iterator[Problem]:
    if spec.other_protocols and spec.protocol not in CHAT_PROTOCOLS:
        yield Problem(f"An {spec.protocol} target has no other protocols.", ("other_protocols",))
    if spec.kind and (spec.kind == "toolset") != get_protocol(spec.protocol).calls_tools:
        yield Problem("The kind `toolset` and the protocol `mcp` go together.", ("kind",))


def _auth(spec: TargetSpec) -> Iterator[Problem]:
    if (auth := spec.auth) is None:
        return
    needed, optional = AUTH_KEYS[auth.type]
    for key in auth.__struct_fields__[1:]:
        if key in needed and not getattr(auth, key):
            yield Problem(f"`type: {auth.type}` needs `{key}`.", ("auth", key))
        elif getattr(auth, key) and key not in (*needed, *optional):
            yield Problem(f"`type: {auth.type}` has no `{key}`.", ("auth", key))
    if auth.token_url and (problem := address_problem(auth.token_url)):
        yield Problem(problem, ("auth", "token_url"))
    if auth.client_secret_env and not _is_variable(auth.client_secret_env):
        yield Problem(_NOT_A_VARIABLE, ("auth", "client_secret_env"))
    if auth.type == "aws" and not (auth.region or region_in(spec.url)):
        yield Problem("The address names no region, so give it here.", ("auth", "region"))
    for key in ("region", "service", "tenant_id"):
        if not _PLAIN_NAME.fullmatch(getattr(auth, key)):
            yield Problem("This may hold only letters, digits, '.' and '-'.", ("auth", key))
    if spec.api_key_env:
        message = "With `auth`, the variable of its secret is `client_secret_env` there."
        yield Problem(message, ("api_key_env",))
    if spec.command:
        yield Problem("A command's server takes no token. List its variables.", ("auth",))


def _reply(spec: TargetSpec) -> Iterator[Problem]:
    if spec.reply is None:
        return
    from evalsite.core.templating.expressions import compile_expression

    protocol = get_protocol(spec.protocol)
    if protocol.kind != "application" or not protocol.has_bodies:
        yield Problem("Only a target with `protocol: http` says where its answer is.", ("reply",))
    for key in spec.reply.__struct_fields__:
        try:
            if expression := getattr(spec.reply, key):
                compile_expression(expression)
        except InvalidInput as error:
            yield Problem(str(error), ("reply", key))


def check_params(params: dict[str, Any]) -> Iterator[Problem]:
    """Those of a model."""
    for key, value in typed_params(params).items():
        if key in TYPED_PARAMS and isinstance(value, str):
            yield Problem(f"`{key}` must be {TYPED_PARAMS[key]}.", ("params", key))
