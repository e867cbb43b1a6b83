import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, cast

from django import forms
from msgspec import structs

from evalsite.core.protocols import (
    CHAT_PROTOCOLS,
    PROTOCOLS,
    get_protocol,
    kind_of,
    protocol_choices,
)
from evalsite.core.targets.checks import AUTH_KEYS
from evalsite.core.targets.credentials import REFERENCE, reference
from evalsite.core.targets.presets import PRESETS
from evalsite.core.targets.spec import TargetSpec
from evalsite.errors import InvalidInput, Problem
from evalsite.targets import grants
from evalsite.targets.documents import read_target
from evalsite.targets.models import Target
from evalsite.targets.opening import MAX_SECRETS, NEEDS_CONSENT, Secrets
from evalsite.web.forms import CodeEditor, Form, JSONField
from evalsite.web.pages import PageRequest
from evalsite.web.stale import Value

_PRICE = ("input", "output", "cached_input")
_LIMITS = ("concurrency", "requests_per_minute")
_SECRET = "secret-"
_AUTH = ("token_url", "tenant_id", "client_id", "scope", "audience", "region", "service")
_REPLY = ("answer", "input_tokens", "output_tokens")
_WITH_THE_ADDRESS = ("url", "api_key", "remove_key", "api_key_env", "auth", *_AUTH[:2])
_WAYS_IN = {
    "key": "An API key",
    "oauth2": "OAuth client credentials",
    "azure": "Microsoft Entra",
    "google": "A Google service account",
    "aws": "AWS credentials",
}
_ADVANCED = (
    "api_key_env",
    "secrets_env",
    "new_secret_name",
    "headers",
    "params",
    *_PRICE,
    *_LIMITS,
)


def _text(label: str, help_text: str = "", *, max_length: int = 200, **attrs: str) -> forms.Field:
    widget = forms.TextInput({"autocomplete": "off", **attrs})
    return forms.CharField(
        label=label, help_text=help_text, max_length=max_length, required=False, widget=widget
    )


def _dollars(label: str) -> forms.Field:
    return forms.FloatField(label=label, min_value=0, max_value=1_000_000, required=False)


def _password(label: str, help_text: str = "", placeholder: str = "") -> forms.Field:
    widget = forms.PasswordInput({"autocomplete": "new-password", "placeholder": placeholder})
    return forms.CharField(label=label, help_text=help_text, required=False, widget=widget)


class TargetForm(Form):
    url = _text("Address", "The base address. A suite's paths are added to it.", max_length=2000)
    api_key = forms.CharField(
        label="API key",
        required=False,
        help_text="Stored encrypted, and never shown again. Leave it empty if none is needed.",
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
    )
    remove_key = forms.BooleanField(label="Remove the stored key", required=False)
    auth = forms.ChoiceField(label="Sign in with", choices=_WAYS_IN.items(), required=False)
    token_url = _text("Token address", max_length=2000)
    tenant_id = _text("Tenant ID")
    client_id = _text("Client ID")
    scope = _text("Scope", max_length=2000)
    audience = _text("Audience", max_length=2000)
    region = _text("Region", "Default: the one in the address.")
    service = _text("Service", "Default: bedrock.")
    answer = _text("Answer", max_length=2000, placeholder="data.text")
    input_tokens = _text("Input tokens", max_length=2000, placeholder="meta.tokens_in")
    output_tokens = _text("Output tokens", max_length=2000, placeholder="meta.tokens_out")
    protocol = forms.ChoiceField(
        choices=[(p.name, p.label) for p in PROTOCOLS.values() if p.has_bodies]
    )
    model = _text("Model")

    name = _text("Name", "Default: the model.")
    version = _text("Version", max_length=100)
    kind = forms.ChoiceField(
        choices=[each for each in Target.Kind.choices if each[0] != "toolset"], required=False
    )
    description = _text("Description", max_length=2000)

    input = _dollars("Input price")
    output = _dollars("Output price")
    cached_input = _dollars("Cached input price")
    concurrency = forms.IntegerField(label="Calls at once", min_value=1, required=False)
    requests_per_minute = forms.IntegerField(label="Calls a minute", min_value=1, required=False)

    other_protocols = forms.MultipleChoiceField(
        label="It also speaks",
        choices=[each for each in protocol_choices() if each[0] in CHAT_PROTOCOLS],
        required=False,
        widget=forms.CheckboxSelectMultiple,
    )
    api_key_header = _text(
        "Header for the key",
        "Default: Authorization as a bearer token, or the protocol's own.",
        max_length=100,
    )
    api_key_env = _text(
        "Variable that holds the key",
        "In place of a stored key. The operator must allow it for this address.",
    )
    new_secret_name = _text("Name of another secret", max_length=64)
    new_secret = _password("Its value")
    secrets_env = JSONField(
        label="Variables that hold secrets",
        required=False,
        widget=CodeEditor(rows=2),
        help_text='In place of stored ones, such as {"helicone": "HELICONE_API_KEY"}.',
    )
    allow_host = forms.BooleanField(
        label="Allow this host for the editors of all projects", required=False
    )
    headers = JSONField(
        required=False,
        widget=CodeEditor(rows=3),
        help_text='Sent with every call, such as {"X-Team": "search"}. All members can read them.',
    )
    params = JSONField(
        label="Parameters",
        required=False,
        widget=CodeEditor(rows=3),
        help_text='Added to each body that lacks them, such as {"temperature": 0, "stream": true}.',
    )

    def __init__(self, request: PageRequest, *, target: Target | None, preset: str | None) -> None:
        self.target, self.preset = target, preset
        self.needs_consent = False
        spec = target.spec if target else read_target({}, preset=preset)
        super().__init__(request, initial=_initial(spec), edits=target)
        if target:
            key = Value(target.encrypted_credential, "The stored key", "was replaced or removed")
            secrets = Value(target.encrypted_secrets, "The stored secrets", "were changed")
            request.seen.watch({"stored_key": key, "stored_secrets": secrets})
            # Keys and secrets are meant for one address, and a new address erases them.
            typed = [name for name in self.fields if "secret" in name]
            self.together = [(*_WITH_THE_ADDRESS, "stored_key", "stored_secrets", *typed)]

    def prepare(self) -> None:
        if self.preset:
            self.fields["url"].widget.attrs["placeholder"] = PRESETS[self.preset].example_url
        if self.target and self.target.has_credential:
            self.fields["api_key"].widget.attrs["placeholder"] = "A key is stored"
            self.fields[
                "api_key"
            ].help_text = (
                "Leave it empty to keep the stored key. If the address changes, enter it again."
            )
        else:
            del self.fields["remove_key"]
        if not (self.request.caller.is_operator and grants.is_shared()):
            del self.fields["allow_host"]
        if self.target and (command := self.target.spec.token_command):
            ways = _WAYS_IN | {"command": f"The command {shlex.join(command)}"}
            cast(forms.ChoiceField, self.fields["auth"]).choices = list(ways.items())
        self._add_secrets()

    @property
    def chat_protocols(self) -> str:
        return ",".join(CHAT_PROTOCOLS)

    @property
    def auth_fields(self) -> list[tuple[forms.BoundField, str]]:
        """Each with the types that have it."""
        return [(self[name], ",".join(_types_with(name))) for name in _AUTH]

    def _add_secrets(self) -> None:
        """A field for each stored secret, and for each that the typed text refers to."""
        stored = self.target.secret_names if self.target else []
        typed = " ".join(str(self.data.get(name, "")) for name in ("url", "headers", "params"))
        elsewhere = f'{self.data.get("secrets_env", "")} "{self.data.get("new_secret_name", "")}"'
        wanted = [name for name in REFERENCE.findall(typed) if f'"{name}"' not in elsewhere]
        for name in list(dict.fromkeys([*stored, *wanted]))[:MAX_SECRETS]:
            self.fields[_SECRET + name] = _password(
                f"Secret “{name}”",
                f"Stored encrypted, and sent in place of {reference(name)}.",
                "A value is stored" if name in stored else "",
            )
            if name in stored:
                remove = forms.BooleanField(label=f"Remove the secret “{name}”", required=False)
                self.fields[f"remove-{_SECRET}{name}"] = remove

    @property
    def secret_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in self.fields if _SECRET in name]

    def secrets(self) -> Secrets:
        values = self.cleaned_data
        given = {
            name.removeprefix(_SECRET): value or None
            for name, value in values.items()
            if name.startswith(_SECRET) and (value or values.get(f"remove-{name}"))
        }
        if values["new_secret"] or values["new_secret_name"]:
            for part in ("new_secret_name", "new_secret"):
                if not values[part]:
                    raise InvalidInput(Problem("A secret needs a name and a value.", (part,)))
            given[values["new_secret_name"]] = values["new_secret"]
        return given

    @contextmanager
    def catching(self) -> Iterator[None]:
        with super().catching():
            try:
                yield
            except InvalidInput as error:
                self.needs_consent = any(each.code == NEEDS_CONSENT for each in error.problems)
                raise InvalidInput(*map(self._beside_its_field, error.problems)) from None

    def _beside_its_field(self, problem: Problem) -> Problem:
        if problem.path[:1] in (("auth",), ("reply",)) and problem.path[1:]:
            last = "api_key_env" if problem.path[1] == "client_secret_env" else problem.path[1]
            return replace(problem, path=(last,))
        if problem.path[:1] != ("secrets",):
            return problem
        field = f"{_SECRET}{problem.path[-1]}"
        if problem.code == "REQUIRED" and field in self.fields:
            is_stored = self.target and problem.path[-1] in self.target.secret_names
            why = " again: a stored one is dropped when the address changes" if is_stored else ""
            return Problem(f"Enter this secret{why}.", (field,))
        return replace(problem, path=(field if field in self.fields else "new_secret_name",))

    @property
    def shows_advanced(self) -> bool:
        return "api_key_header" in self.errors or any(self[name].value() for name in _ADVANCED)

    def credential(self) -> str | None:
        """The new key, "" to remove the stored one, or None to keep it."""
        return self.cleaned_data["api_key"] or ("" if self.cleaned_data.get("remove_key") else None)

    def spec(self) -> TargetSpec:
        values = self.cleaned_data
        document = {key: values[key] for key in TargetSpec.__struct_fields__ if key in values}
        document["price"] = _given(values, _PRICE) or None
        document["limits"] = _given(values, _LIMITS)
        for part in ("input", "output"):
            if document["price"] and values[part] is None:
                raise InvalidInput(Problem("A price needs this part too. It may be 0.", (part,)))
        # These fields are hidden for such a protocol, but the browser still sends them.
        protocol = get_protocol(values["protocol"])
        if not protocol.is_chat:
            document.update(other_protocols=[], model="")
        if protocol.calls_tools:
            document.update(kind=None, price=None)
        elif not protocol.is_chat and values["kind"] == "model":
            document["kind"] = None
        if self.target and not values["url"]:
            document.update(command=self.target.spec.command, env=self.target.spec.env)
        paths = {key: values[key] for key in _REPLY if values[key]}
        document["reply"] = paths if paths and protocol.kind == "application" else None
        if auth := self._auth():
            document["api_key_env"] = None
        spec = read_target(document | {"auth": auth}, preset=self.preset)
        return spec if auth else structs.replace(spec, auth=None)  # whatever the preset has

    def _auth(self) -> dict[str, Any] | None:
        values, kind = self.cleaned_data, self.cleaned_data["auth"]
        if kind == "command" and self.target:
            return self.target.spec.document()["auth"]
        if kind not in AUTH_KEYS:
            return None
        given = {name: values[name] for name in _AUTH if kind in _types_with(name)}
        return {"type": kind, **given, "client_secret_env": values["api_key_env"]}


def _types_with(key: str) -> list[str]:
    return [kind for kind, (needed, others) in AUTH_KEYS.items() if key in (*needed, *others)]


def _given(values: dict[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: values[key] for key in keys if values[key] is not None}


def _initial(spec: TargetSpec) -> dict[str, Any]:
    return {
        **{key: getattr(spec, key) or None for key in TargetSpec.__struct_fields__},
        **{key: getattr(spec.price, key, None) for key in _PRICE},
        **{key: getattr(spec.limits, key) for key in _LIMITS},
        **{key: getattr(spec.auth, key, "") or None for key in _AUTH},
        **{key: getattr(spec.reply, key, "") or None for key in _REPLY},
        "auth": spec.auth.type if spec.auth else "key",
        "api_key_env": spec.key_variable,
        "kind": kind_of(spec),
    }
