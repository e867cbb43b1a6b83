"""The operator's choices about signing in. The settings read this, so it needs no Django."""

import os
from typing import Annotated, Any, Literal

import msgspec

from evalsite.errors import InvalidInput

RoleName = Literal["viewer", "editor", "owner"]
PROVIDERS_VARIABLE = "EVALSITE_OIDC_PROVIDERS"


class Provider(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    """An OIDC issuer. `client_id` lets people sign in with it, and `audience` admits its tokens."""

    id: Annotated[str, msgspec.Meta(pattern=r"\A[a-z0-9_-]{1,50}\Z")]
    issuer: Annotated[str, msgspec.Meta(pattern=r"\Ahttps?://")]
    name: str = ""
    client_id: str = ""
    client_secret: str = ""
    scopes: list[str] = msgspec.field(default_factory=lambda: ["openid", "profile", "email"])
    auth_params: dict[str, str] = {}
    audience: str | list[str] = ""
    roles_claim: str = "roles"
    # The provider's roles that may enter, each with the role that it gives in each project.
    roles: dict[str, dict[str, RoleName]] | None = None

    @property
    def discovery_url(self) -> str:
        return f"{self.issuer.rstrip('/')}/.well-known/openid-configuration"

    def allauth_app(self) -> dict[str, Any]:
        return {
            "provider_id": self.id,
            "name": self.name or self.id,
            "client_id": self.client_id,
            "secret": self.client_secret,
            "settings": {
                "server_url": self.discovery_url,
                "scope": self.scopes,
                "auth_params": self.auth_params,
                "oauth_pkce_enabled": True,
                # An access token made for an API is often refused at the user-info route.
                "fetch_userinfo": False,
            },
        }


def read_providers() -> list[Provider]:
    try:
        text = os.environ.get(PROVIDERS_VARIABLE) or "[]"
        providers = msgspec.json.decode(text, type=list[Provider])
    except msgspec.DecodeError as error:
        raise InvalidInput(f"{PROVIDERS_VARIABLE}: {error}") from None
    for provider in providers:
        if not (provider.client_id or provider.audience):
            raise InvalidInput(
                f"{PROVIDERS_VARIABLE}: '{provider.id}' needs client_id or audience."
            )
        if (
            sum(other.id == provider.id or other.issuer == provider.issuer for other in providers)
            > 1
        ):
            raise InvalidInput(f"{PROVIDERS_VARIABLE}: '{provider.id}' repeats an id or an issuer.")
    return providers


def is_on(variable: str, *, default: bool) -> bool:
    text = os.environ.get(variable, "").strip().lower()
    if text not in ("", "true", "1", "yes", "on", "false", "0", "no", "off"):
        raise InvalidInput(f"{variable} must be true or false.")
    return text in ("true", "1", "yes", "on") if text else default
