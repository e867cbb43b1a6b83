"""A target together with its secrets, ready to be called. Never stored."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from evalsite.errors import InvalidInput
from evalsite.jsontext import to_json
from evalsite.targets.checks import check_spec
from evalsite.targets.spec import TargetSpec

MASK = "[hidden]"
# Local servers are given words such as "none" or "ollama" as keys. Hiding those would
# change answers.
SHORTEST_SECRET = 8


@dataclass(frozen=True)
class Endpoint:
    spec: TargetSpec
    credential: str | None = field(default=None, repr=False)
    # The variables and the working directory of a command.
    environment: dict[str, str] = field(default_factory=dict, repr=False)
    folder: str | None = None
    is_callers_token: bool = False
    public_only: bool = False  # Loopback and private addresses are refused.

    @classmethod
    def from_spec(cls, spec: TargetSpec, credential: str | None = None) -> "Endpoint":
        if problems := check_spec(spec):
            raise InvalidInput(
                *(f"Target '{spec.display_name}': {problem}" for problem in problems)
            )
        credential = (credential or "").strip()
        if not (credential.isascii() and credential.isprintable()):
            raise InvalidInput(
                f"Target '{spec.display_name}': its key holds a line break or a character "
                "that is not ASCII."
            )
        return cls(spec, credential or None)

    def as_caller(self, token: str) -> "Endpoint":
        """The same target, called with a user's bearer token in place of its own key."""
        return replace(self, credential=token, is_callers_token=True)

    def credential_headers(self, protocol: str) -> dict[str, str]:
        if not self.credential:
            return {}
        name = self.spec.api_key_header or ("x-api-key" if protocol == "messages" else "")
        if name and name.lower() != "authorization" and not self.is_callers_token:
            return {name.lower(): self.credential}
        has_scheme = " " in self.credential
        return {"authorization": self.credential if has_scheme else f"Bearer {self.credential}"}

    @cached_property
    def _secrets(self) -> list[str]:
        values = [(self.credential or "").rpartition(" ")[2], *self.environment.values()]
        return [value for value in values if len(value) >= SHORTEST_SECRET]

    def masked(self, value: Any) -> Any:
        """The JSON value without this endpoint's secrets, which a target may have echoed."""
        for secret in self._secrets:
            if to_json(secret)[1:-1] in to_json(value):
                value = _without(secret, value)
        return value


def _without(secret: str, value: Any) -> Any:
    if isinstance(value, str):
        return value.replace(secret, MASK)
    if isinstance(value, dict):
        return {_without(secret, key): _without(secret, item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without(secret, item) for item in value]
    return value
