"""Finds what looks like a credential in text that members can read, and refers to secrets."""

import re
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple
from urllib.parse import unquote, unquote_plus

from evalsite.errors import Path, Problem

SECRET_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
REFERENCE = re.compile(rf"\$\{{\{{ *secrets\.({SECRET_NAME.pattern}) *\}}\}}")

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# Whatever stands under a name that ends like this is a credential.
_SURE_NAME = re.compile(
    r"(?:(?:api|access|subscription|secret|auth|functions|private|license|master|app)key"
    r"|(?:api|access|auth|bearer|refresh|security|private|identity|vault|session)token"
    r"|secret|password|passwd|passphrase|authorization|cookie|credentials?)$"
)
# A body holds the material under test, passwords included, so only these count at its top.
_KEY_IN_A_BODY = re.compile(
    r"(?:(?:api|access|subscription)[_-]?key|(?:api|access|auth)[_-]?token|client[_-]?secret)$",
    re.IGNORECASE,
)
_BODIES = ("body", "form", "arguments")
# The parts of a request that may refer to a secret.
REQUEST_PARTS = ("path", "query", "headers", *_BODIES)
# These also name other things, so the value decides.
_POSSIBLE_WORDS = ("key", "token", "auth", "pwd", "sig", "signature", "jwt", "appid")
_HARMLESS_BEFORE = frozenset(
    """bos cache cancel continuation dataset dedup end eos eot experiment feature flag idempotency
    issue metadata next object pad page pagination partition primary project public routing sep
    session shard sort space start stop sync tenant thread unk websocket""".split()  # noqa: SIM905
)
_NO_SECRET = ("none", "null", "empty", "true", "false", "auto", "dummy", "include", "omit")
_SCHEME = re.compile(r"(?:bearer|basic|token|key|api-?key) +", re.IGNORECASE)
_OPAQUE = re.compile(r"[A-Za-z0-9_+/=~.:-]{8,}")
_KNOWN_KEY = re.compile(
    r"(?<![A-Za-z0-9])(?=[\w-]{0,64}[0-9A-Z])(?:(?:sk|xai|pplx|nvapi|glpat|xox[bp])-[\w-]{20,}"
    r"|(?:sk_live|gsk|hf|ghp|github_pat)_\w{24,}|AIza[\w-]{30,}"
    r"|eyJ[\w-]{10,2000}\.eyJ[\w-]{10,}\.[\w-]{10,})",
    re.ASCII,
)
_ENDS_A_VALUE = str.maketrans({" ": "%20", "&": "%26", "#": "%23"})
_SHORTEST = 4
_LONG = 16
_SHORTEST_FUNCTION_KEY = 30  # Azure Functions take their key as `code`


class ValueLocation(NamedTuple):
    """Where a text stands: its path in the document, and the name that it is sent under."""

    path: Path
    name: str

    @property
    def takes_any_secret(self) -> bool:
        """Elsewhere a model may read the secret, and could be asked to spell it out."""
        if self.path[0] in ("headers", *_BODIES):
            return True
        return self.path[0] in ("url", "path", "query") and is_credential_name(self.name)


Visit = Callable[[ValueLocation, str], str]


def reference(name: str) -> str:
    return f"${{{{secrets.{name}}}}}"


def is_credential_name(name: str) -> bool:
    words = [word.lower() for word in _WORD.findall(name)]
    if not words or _SURE_NAME.search("".join(words)):
        return bool(words)
    is_harmless = len(words) > 1 and words[-2] in _HARMLESS_BEFORE
    return words == ["code"] or (words[-1] in _POSSIBLE_WORDS and not is_harmless)


def credential_in(name: str, text: str) -> str | None:
    """The part of the text that looks like a credential, when it is sent under this name."""
    value = text.strip()
    if scheme := _SCHEME.match(value):
        value = value[scheme.end() :]
    if value and len(text) >= _SHORTEST and "${{" not in value and value.lower() not in _NO_SECRET:
        if _SURE_NAME.search("".join(_WORD.findall(name)).lower()):
            return value
        is_bearer = scheme is not None and scheme[0].lower().startswith("bearer")
        if (is_bearer or is_credential_name(name)) and _is_opaque(name, value):
            return value
    known = _KNOWN_KEY.search(text)
    return known[0] if known else None


def _is_opaque(name: str, value: str) -> bool:
    if not _OPAQUE.fullmatch(value):
        return False
    if name.lower() == "code":
        return len(value) >= _SHORTEST_FUNCTION_KEY
    return len(value) >= _LONG or any(map(str.isdigit, value)) or "secret" in value.lower()


def rewritten(document: dict[str, Any], visit: Visit) -> dict[str, Any]:
    """A target's or a request's mapping, with each text that could be a credential replaced.

    Texts of an address are given decoded, and what replaces them is put in as it is.
    """
    changed = dict(document)
    for key in ("url", "path"):
        if isinstance(document.get(key), str):
            changed[key] = _in_address(document[key], key, visit)
    for key in ("headers", "query", "params"):
        if isinstance(document.get(key), dict):
            changed[key] = _in_value(document[key], ValueLocation((key,), ""), visit)
    for key in _BODIES:
        if isinstance(document.get(key), dict):
            changed[key] = {
                name: visit(ValueLocation((key, name), name), value)
                if isinstance(value, str) and _KEY_IN_A_BODY.search(str(name))
                else value
                for name, value in document[key].items()
            }
    return changed


def _in_address(address: str, key: str, visit: Visit) -> str:
    base, mark, query = address.partition("?")
    segments = base.split("/")
    first = 3 if key == "url" else 0  # after the scheme and the host
    for index, segment in enumerate(segments[first:], first):
        if (new := visit(ValueLocation((key,), ""), text := unquote(segment))) != text:
            segments[index] = new
    pairs = query.split("&")
    for index, pair in enumerate(pairs):
        name, equals, value = pair.partition("=")
        if (
            new := visit(ValueLocation((key,), unquote_plus(name)), text := unquote(value))
        ) != text:
            pairs[index] = name + equals + new.translate(_ENDS_A_VALUE)
    return "/".join(segments) + mark + "&".join(pairs)


def _in_value(value: Any, place: ValueLocation, visit: Visit) -> Any:
    if isinstance(value, dict):
        return {
            key: _in_value(item, ValueLocation((*place.path, key), str(key)), visit)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [
            _in_value(item, ValueLocation((*place.path, index), place.name), visit)
            for index, item in enumerate(value)
        ]
    return visit(place, value) if isinstance(value, str) else value


def _texts(document: dict[str, Any]) -> list[tuple[ValueLocation, str]]:
    found = []

    def note(place: ValueLocation, text: str) -> str:
        found.append((place, text))
        return text

    rewritten(document, note)
    return found


def references(document: dict[str, Any]) -> list[tuple[ValueLocation, str]]:
    """Each place that refers to a secret, with the secret's name."""
    return [(place, name) for place, text in _texts(document) for name in REFERENCE.findall(text)]


def suggested_name(place: ValueLocation) -> str:
    return "_".join(_WORD.findall(place.name)).lower().removeprefix("x_")[:50] or "key"


def check_for_credentials(document: dict[str, Any]) -> Iterator[Problem]:
    """The messages never quote the value."""
    for place, text in _texts(document):
        if credential_in(place.name, text):
            name = suggested_name(place)
            what = f"The value of '{place.name}'" if place.name else "A part of the path"
            yield Problem(
                f"{what} looks like a credential, and every member could read it here. Write "
                f"{reference(name)} in its place, and give the target that secret (in a file, "
                f"`secrets_env: {{{name}: VARIABLE}}`).",
                place.path,
            )
    auth = document.get("auth") or {}
    if any(credential_in(p.name, text) for p, text in _texts({"url": auth.get("token_url")})):
        message = "This holds what looks like a credential, and every member could read it here."
        yield Problem(message, ("auth", "token_url"))
    at = ("auth", "command") if auth else ("command",)
    for index, (before, word) in enumerate(pairwise(["", *(auth or document).get("command", ())])):
        name, value = word.split("=", 1) if "=" in word else (before, word)
        is_named = _KEY_IN_A_BODY.search(name) and _is_opaque(name, value)
        if is_named or _KNOWN_KEY.search(word):
            yield Problem(
                "This looks like a credential, and every member could read it here. Have the "
                "command read it from a variable, and list that under `env`.",
                (*at, index),
            )
