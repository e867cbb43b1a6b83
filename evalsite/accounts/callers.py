"""Turns a session, a key or a token into a caller."""

from functools import partial

from django.contrib import auth
from django.contrib.auth.models import User
from django.http import HttpRequest

from evalsite.accounts import keys, oidc, session_tokens
from evalsite.accounts.errors import NotSignedIn
from evalsite.accounts.models import Role
from evalsite.accounts.scope import Caller

GRANTS_KEY = "oidc_grants"


def start_session(request: HttpRequest, user: User) -> None:
    auth.logout(request)
    auth.login(request, user)


def session_caller(request: HttpRequest) -> Caller | None:
    user = request.user
    if not isinstance(user, User):
        return None
    grants = {name: Role(role) for name, role in request.session.get(GRANTS_KEY, {}).items()}
    find_token = partial(session_tokens.access_token, request.session)
    return Caller(user, _actor(user), grants=grants, find_token=find_token)


def credential_caller(secret: str) -> Caller:
    """The caller that an API key or an OIDC bearer token stands for."""
    return _token_caller(secret) if secret.count(".") == 2 else _key_caller(secret)


def _key_caller(secret: str) -> Caller:
    key = keys.find_key(secret)
    if key is None or not key.user.is_active:
        raise NotSignedIn("This API key isn't known.")
    if key.status != "active":
        raise NotSignedIn(f"This API key is {key.status}.")
    keys.note_use(key)
    return Caller(key.user, _actor(key.user), key=key)


def _token_caller(token: str) -> Caller:
    provider, claims = oidc.verify(token)
    grants = oidc.grants_for(provider, claims)
    account = oidc.account_for(provider, claims)
    return Caller(account.user, oidc.actor_for(account), grants=grants, find_token=lambda: token)


def _actor(user: User) -> str:
    account = oidc.account_of(user)
    return oidc.actor_for(account) if account else user.username
