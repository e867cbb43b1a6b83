"""Finds the caller of an API request, which becomes `request.auth`."""

from django.contrib.auth.models import User
from rest_framework import authentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.request import Request

from evalsite.accounts.callers import credential_caller, session_caller
from evalsite.accounts.errors import NotSignedIn
from evalsite.accounts.scope import Caller


class CallerAuthentication(authentication.SessionAuthentication):
    """`Api-Key: KEY`, `Authorization: Bearer` with a key or a token, or the pages' session."""

    def authenticate(self, request: Request) -> tuple[User, Caller] | None:
        scheme, _, bearer = request.headers.get("Authorization", "").partition(" ")
        secret = request.headers.get("Api-Key") or (bearer if scheme.lower() == "bearer" else "")
        if secret:
            try:
                caller = credential_caller(secret.strip())
            except NotSignedIn as error:
                raise AuthenticationFailed(str(error)) from None
            return caller.user, caller
        # An empty key, such as an unset variable's, must not fall back on the session.
        if "Api-Key" in request.headers or scheme.lower() == "bearer":
            return None
        if browsing := session_caller(request._request):
            self.enforce_csrf(request)
            return browsing.user, browsing
        return None

    def authenticate_header(self, request: Request) -> str:
        return 'Bearer realm="evalsite"'
