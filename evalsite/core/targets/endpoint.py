"""A target together with its secrets, ready to be called. Never stored."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any
from urllib.parse import quote

from msgspec import structs

from evalsite.core.targets.calls import CallError
from evalsite.core.targets.checks import check_spec
from evalsite.core.targets.credentials import REFERENCE, rewritten
from evalsite.core.targets.masking import Masker
from evalsite.core.targets.spec import TargetSpec
from evalsite.errors import InvalidInput


@dataclass(frozen=True)
class Endpoint:
    spec: TargetSpec
    credential: str | None = field(default=None, repr=False)
    # The variables and the working directory of a command.
    environment: dict[str, str] = field(default_factory=dict, repr=False)
    folder: str | None = None
    is_callers_token: bool = False
    public_only: bool = False  # Loopback and private addresses are refused.
    secrets: dict[str, str] = field(default_factory=dict, repr=False)  # by their names

    @classmethod
    def from_spec(
        cls,
        spec: TargetSpec,
        credential: str | None = None,
        secrets: Mapping[str, str] | None = None,
        *,
        public_only: bool = False,
    ) -> "Endpoint":
        if problems := check_spec(spec):
            raise InvalidInput(
                *(f"Target '{spec.display_name}': {problem}" for problem in problems)
            )
        credential, secrets = (credential or "").strip(), dict(secrets or {})
        if not all(
            each.isascii() and each.isprintable() for each in (credential, *secrets.values())
        ):
            raise InvalidInput(
                f"Target '{spec.display_name}': its key holds a line break or a character "
                "that is not ASCII."
            )
        return cls(spec, credential or None, public_only=public_only, secrets=secrets)

    def as_caller(self, token: str) -> "Endpoint":
        """The same target, called with a user's bearer token in place of its own key."""
        return replace(self, credential=token, is_callers_token=True)

    def credential_headers(self, usual_header: str = "authorization") -> dict[str, str]:
        if not self.credential:
            return {}
        name = self.spec.api_key_header or usual_header
        if name.lower() != "authorization" and not self.is_callers_token:
            return {name.lower(): self.credential}
        has_scheme = " " in self.credential
        return {"authorization": self.credential if has_scheme else f"Bearer {self.credential}"}

    def filled(self, text: str, spell: Callable[[str], str] = str) -> str:
        """The text with each `${{secrets.NAME}}` replaced, for sending only."""
        if "${{" not in text:
            return text
        return REFERENCE.sub(lambda found: spell(self._secret(found[1])), text)

    def filled_url(self, url: str) -> str:
        return self.filled(url, lambda secret: quote(secret, safe=""))

    def filled_body(self, body: dict[str, Any]) -> dict[str, Any]:
        """The body with the secrets that it refers to under a name such as `api_key`."""
        if not self.secrets:
            return body
        filled = rewritten({"body": body}, lambda place, text: self.filled(text))
        return dict(filled["body"])

    @cached_property
    def spec_to_send(self) -> TargetSpec:
        """The spec with the secrets in its params."""
        filled = rewritten({"params": self.spec.params}, lambda place, text: self.filled(text))
        return structs.replace(self.spec, **filled)

    def _secret(self, name: str) -> str:
        if name in self.secrets:
            return self.secrets[name]
        message = (
            f"The target has no secret '{name}'. Store one with it, or name its variable under "
            "`secrets_env`."
        )
        raise CallError("invalid_request", message, fatal=True)

    @cached_property
    def masker(self) -> Masker:
        return Masker([self.credential or "", *self.environment.values(), *self.secrets.values()])

    def masked(self, value: Any) -> Any:
        """The JSON value without this endpoint's secrets, which a target may have echoed."""
        return self.masker.masked(value)
