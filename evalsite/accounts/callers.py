"""Turns a session, a key or a token into a caller."""

from django.contrib.auth.models import User
from django.http import HttpRequest

from evalsite.accounts import keys
from evalsite.accounts.scope import Caller
from evalsite.errors import EvalsiteError


class NotSignedIn(EvalsiteError):
    code = "not_authenticated"
    status = 401


def session_caller(request: HttpRequest) -> Caller | None:
    user = request.user
    return Caller(user, user.username) if isinstance(user, User) else None


def credential_caller(secret: str) -> Caller:
    key = keys.find_key(secret)
    if key is None or not key.user.is_active:
        raise NotSignedIn("This API key isn't known.")
    if key.status != "active":
        raise NotSignedIn(f"This API key is {key.status}.")
    keys.note_use(key)
    return Caller(key.user, key.user.username, key=key)
