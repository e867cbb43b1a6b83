"""Checks what identity providers say about people."""

import logging
from collections.abc import Mapping
from functools import cache
from typing import Any

import httpx
import jwt
from allauth.socialaccount.models import SocialAccount
from django.conf import settings
from django.contrib.auth.models import User
from django.db import IntegrityError, transaction

from evalsite.accounts.config import Provider
from evalsite.accounts.errors import NotSignedIn, ProviderUnreachable
from evalsite.accounts.models import Role
from evalsite.accounts.users import create_user, free_username
from evalsite.core.targets.network import httpx_options
from evalsite.errors import Forbidden
from evalsite.jsontext import storable
from evalsite.storage import unless_busy

Claims = Mapping[str, Any]
# Public-key algorithms only: with a shared secret, whoever can check a token can make one.
ALGORITHMS = [
    *(f"{kind}{bits}" for kind in ("RS", "PS", "ES") for bits in (256, 384, 512)),
    "EdDSA",
]
ACCESS_TOKEN_TYPES = ("at+jwt", "application/at+jwt")  # RFC 9068
ID_TOKEN_CLAIMS = {"nonce", "at_hash", "c_hash", "s_hash", "events"}
# The last two are in Entra ID's tokens for applications, which have no scope.
ACCESS_TOKEN_CLAIMS = {"scope", "scp", "client_id", "azpacr", "appidacr"}
CLOCK_SKEW_S = 30
TIMEOUT_S = 10

logger = logging.getLogger(__name__)


def find_provider(provider_id: str) -> Provider | None:
    return next((each for each in settings.OIDC_PROVIDERS if each.id == provider_id), None)


def _fetch(url: str) -> Any:
    try:
        return httpx.get(url, timeout=TIMEOUT_S, **httpx_options(url)).raise_for_status().json()
    except (httpx.HTTPError, ValueError) as error:
        raise _unreachable(url, error) from error


discover = cache(_fetch)


class _KeySet(jwt.PyJWKClient):
    def fetch_data(self) -> Any:
        return _fetch(self.uri)


_key_set = cache(_KeySet)


def _unreachable(url: str, error: Exception) -> ProviderUnreachable:
    logger.error("The identity provider doesn't answer at %s: %s", url, error)
    return ProviderUnreachable("The identity provider can't be reached. Try again shortly.")


def verify(token: str) -> tuple[Provider, Claims]:
    """The issuer and claims of a bearer token with the right signature, audience and dates."""
    try:
        issuer = jwt.decode(token, options={"verify_signature": False}).get("iss")
        accepted = (each for each in settings.OIDC_PROVIDERS if each.audience)
        provider = next((each for each in accepted if each.issuer == issuer), None)
        if provider is None:
            raise NotSignedIn("This token's issuer isn't one that this server trusts.")
        claims = _verified_claims(token, provider)
        if not _is_access_token(jwt.get_unverified_header(token), claims, provider):
            raise NotSignedIn(
                "This token isn't marked as an access token. An ID token can't be used here."
            )
        return provider, claims
    except (jwt.PyJWTError, RecursionError) as error:
        raise NotSignedIn(f"This token isn't valid: {storable(str(error))[:200]}") from None


def _verified_claims(token: str, provider: Provider) -> Claims:
    if jwt.get_unverified_header(token).get("alg") not in ALGORITHMS:
        raise jwt.InvalidAlgorithmError("It isn't signed with a public-key algorithm")
    keys = _key_set(discover(provider.discovery_url)["jwks_uri"])
    return jwt.decode(
        token,
        keys.get_signing_key_from_jwt(token).key,
        algorithms=ALGORITHMS,
        issuer=provider.issuer,
        audience=provider.audience,
        leeway=CLOCK_SKEW_S,
        options={"require": ["exp", "sub"]},
    )


def _is_access_token(header: Claims, claims: Claims, provider: Provider) -> bool:
    """An ID token tells a client who signed in. It is handed around, and permits nothing."""
    if str(header.get("typ", "")).lower() in ACCESS_TOKEN_TYPES:
        return True
    if "token_use" in claims:  # Cognito
        return claims["token_use"] == "access"
    kind = str(claims.get("typ", "")).lower()  # Keycloak
    if kind == "bearer":
        return True
    if kind in ("id", "refresh", "offline", "logout") or ID_TOKEN_CLAIMS & claims.keys():
        return False
    # An ID token need have no mark at all, but it is always addressed to the client.
    audiences = claims["aud"] if isinstance(claims["aud"], list) else [claims["aud"]]
    return provider.client_id not in audiences or bool(ACCESS_TOKEN_CLAIMS & claims.keys())


def grants_for(provider: Provider, *sources: Claims) -> dict[str, Role]:
    """The role in each project that these claims give. Refuses someone with no accepted role."""
    if provider.roles is None:
        return {}
    held = {role for claims in sources for role in _roles(claims, provider.roles_claim)}
    if not held & provider.roles.keys():
        raise Forbidden("Your account has none of the roles that this server accepts.")
    given = [
        (project, Role(role))
        for name in held & provider.roles.keys()
        for project, role in provider.roles[name].items()
    ]
    return dict(sorted(given, key=lambda grant: grant[1].rank))


def _roles(claims: Claims, path: str) -> list[str]:
    """`path` is a claim's name, or names joined by dots, such as `realm_access.roles`."""
    value: Any = claims
    for name in [path] if path in claims else path.split("."):
        value = value.get(name) if isinstance(value, Mapping) else None
    if isinstance(value, str):
        return value.split()
    return [each for each in value if isinstance(each, str)] if isinstance(value, list) else []


def account_for(provider: Provider, claims: Claims) -> SocialAccount:
    """Found by issuer and subject alone: a matching name or e-mail address proves nothing."""
    identity = {"provider": provider.id, "uid": claims["sub"]}
    account = SocialAccount.objects.select_related("user").filter(**identity).first()
    account = account or _create_account(identity, claims)
    if not account.user.is_active:
        raise Forbidden("This account is disabled.")
    name = storable(str(claims.get("name") or ""))[:150]
    if name and name != account.user.first_name:
        account.user.first_name = name
        with unless_busy():
            account.user.save(update_fields=["first_name"])
    return account


def _create_account(identity: dict[str, str], claims: Claims) -> SocialAccount:
    wanted = claims.get("preferred_username") or claims.get("email") or claims["sub"]
    try:
        with transaction.atomic():
            user = create_user(free_username(str(wanted)), actor=claims["sub"])
            return SocialAccount.objects.create(user=user, **identity)
    except IntegrityError:  # their first two requests arrived together
        return SocialAccount.objects.get(**identity)


def actor_for(account: SocialAccount) -> str:
    if settings.OIDC_RESOLVE_USER_NAME:
        return account.user.first_name or account.user.username
    return account.uid


def account_of(user: User) -> SocialAccount | None:
    if not settings.OIDC_PROVIDERS:
        return None
    return SocialAccount.objects.select_related("user").filter(user=user).first()
