"""Keeps a person's own OIDC tokens in their session, encrypted, so that they can be forwarded."""

import base64
import json
import time
from typing import Any

import httpx
from cryptography.fernet import Fernet, InvalidToken
from django.contrib.sessions.backends.base import SessionBase
from django.utils.crypto import salted_hmac

from evalsite.accounts import oidc
from evalsite.accounts.config import Provider
from evalsite.accounts.errors import ProviderUnreachable
from evalsite.core.targets.network import httpx_options

SESSION_KEY = "oidc_tokens"
RENEW_AHEAD_S = 20


def _cipher() -> Fernet:
    key = salted_hmac(__name__, SESSION_KEY, algorithm="sha256").digest()
    return Fernet(base64.urlsafe_b64encode(key))


def keep(session: SessionBase, provider: Provider, access: str, refresh: str, until: float) -> None:
    tokens = {"provider": provider.id, "access": access, "refresh": refresh, "until": until}
    session[SESSION_KEY] = _cipher().encrypt(json.dumps(tokens).encode()).decode()


def access_token(session: SessionBase) -> str | None:
    """An unexpired token, renewed if need be. None if the person must sign in again for one."""
    try:
        tokens = json.loads(_cipher().decrypt(session.get(SESSION_KEY, "")))
    except InvalidToken:
        return None
    if time.time() < tokens["until"] - RENEW_AHEAD_S:
        return tokens["access"]
    provider = oidc.find_provider(tokens["provider"])
    if not (provider and tokens["refresh"] and (new := _renew(provider, tokens["refresh"]))):
        return tokens["access"] if time.time() < tokens["until"] else None
    until = time.time() + int(new.get("expires_in", 0))
    keep(session, provider, new["access_token"], new.get("refresh_token", tokens["refresh"]), until)
    return new["access_token"]


def _renew(provider: Provider, refresh_token: str) -> dict[str, Any] | None:
    form = {"grant_type": "refresh_token", "refresh_token": refresh_token}
    client = {"client_id": provider.client_id, "client_secret": provider.client_secret}
    try:
        found = oidc.discover(provider.discovery_url)
        # The same choice that allauth makes when it first asks for tokens.
        methods = found.get("token_endpoint_auth_methods_supported", [])
        basic = "client_secret_basic" in methods and "client_secret_post" not in methods
        reply = httpx.post(
            found["token_endpoint"],
            data=form if basic else form | client,
            auth=(provider.client_id, provider.client_secret) if basic else None,
            timeout=oidc.TIMEOUT_S,
            **httpx_options(found["token_endpoint"]),
        )
        return reply.raise_for_status().json()
    except (httpx.HTTPError, ValueError, ProviderUnreachable):
        return None
