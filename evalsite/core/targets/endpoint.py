"""A target together with its secrets, ready to be called. Never stored."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any
from urllib.parse import quote

from msgspec import structs

from evalsite.core.targets.auth.login import Login
from evalsite.core.targets.auth.tokens import Tokens, tokens_for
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
    # With `auth`: whether the operator lends it this machine's identity, or lets its command run.
    may_use_machine: bool = False
    token_public_only: bool = False

    @classmethod
    def from_spec(
        cls,
        spec: TargetSpec,
        credential: str | None = None,
        secrets: Mapping[str, str] | None = None,
        **guards: Any,
    ) -> "Endpoint":
        if problems := check_spec(spec):
            raise InvalidInput(
                *(f"Target '{spec.display_name}': {problem}" for problem in problems)
            )
        credential, secrets = (credential or "").strip(), dict(secrets or {})
        if spec.auth:
            credential = one_line(credential)
        if not all(
            each.isascii() and each.isprintable() for each in (credential, *secrets.values())
        ):
            raise InvalidInput(
                f"Target '{spec.display_name}': its key holds a line break or a character "
                "that is not ASCII."
            )
        return cls(spec, credential or None, secrets=secrets, **guards)

    def as_caller(self, token: str) -> "Endpoint":
        """The same target, called with a user's bearer token in place of its own key."""
        spec = structs.replace(self.spec, auth=None)
        return replace(self, spec=spec, credential=token, is_callers_token=True)

    @cached_property
    def tokens(self) -> Tokens | None:
        if (auth := self.spec.auth) is None:
            return None
        secret = None if auth.command else self.credential
        if secret is None and (auth.type == "oauth2" or not self.may_use_machine):
            message = f"Target '{self.spec.display_name}' has no secret to get a token with."
            raise InvalidInput(message)
        return tokens_for(Login(auth, secret, self.folder, self.token_public_only))

    async def with_token(self) -> "Endpoint":
        """With today's token as its key, for another process, which then needs no secret."""
        if not self.tokens:
            return self
        token, auth = await self.tokens.current(), self.tokens.login.auth
        spec = structs.replace(self.spec, auth=auth if auth.type == "aws" else None)
        if not spec.auth:  # in the header that a token takes, which may not be a key's
            spec.api_key_header = spec.api_key_header or "authorization"
        return replace(self, spec=spec, credential=token)

    def credential_headers(self, usual_header: str = "authorization") -> dict[str, str]:
        """With `auth` there are none yet: the transport adds them."""
        if not self.credential or self.spec.auth:
            return {}
        return self.headers_with(self.credential, usual_header)

    def headers_with(self, key: str, usual_header: str = "authorization") -> dict[str, str]:
        name = self.spec.api_key_header or usual_header
        if name.lower() != "authorization" and not self.is_callers_token:
            return {name.lower(): key}
        return {"authorization": key if " " in key else f"Bearer {key}"}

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

    @property
    def masker(self) -> Masker:
        tokens = self.tokens.recent if self.tokens else ()
        if tokens not in self._maskers:
            keys, kind = [self.credential or "", *tokens], self.spec.auth and self.spec.auth.type
            if kind == "aws":
                keys = [part for key in keys for part in key.split(":")]
            elif kind == "google":  # Its key file is never sent, and holds ordinary words.
                keys = list(tokens)
            self._maskers.clear()
            self._maskers[tokens] = Masker(
                [*keys, *self.environment.values(), *self.secrets.values()]
            )
        return self._maskers[tokens]

    @cached_property
    def _maskers(self) -> dict[tuple[str, ...], Masker]:
        return {}

    def masked(self, value: Any) -> Any:
        """The JSON value without this endpoint's secrets, which a target may have echoed."""
        return self.masker.masked(value)


def one_line(secret: str) -> str:
    """A service account's key is JSON, on many lines."""
    return " ".join(secret.split()) if secret.startswith("{") else secret
