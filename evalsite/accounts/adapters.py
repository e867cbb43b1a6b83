"""Fits django-allauth to evalsite: no sign-up, and our own rules for who may enter."""

import logging
import math
from contextlib import suppress
from typing import Any, NoReturn

import jwt
from allauth.account.adapter import DefaultAccountAdapter
from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest
from django.shortcuts import redirect

from evalsite.accounts import oidc, session_tokens
from evalsite.accounts.callers import GRANTS_KEY, start_session
from evalsite.core.targets.network import trusting
from evalsite.errors import EvalsiteError

# Roles are read at sign-in, so this is how long a withdrawn role can linger.
OIDC_SESSION_S = 12 * 3600

logger = logging.getLogger(__name__)


class PasswordAdapter(DefaultAccountAdapter):
    error_messages = {
        **DefaultAccountAdapter.error_messages,
        "username_password_mismatch": "The user name or the password is wrong.",
        "too_many_login_attempts": "Too many wrong passwords. Try again in five minutes.",
    }

    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return False

    def authenticate(self, request: HttpRequest, **credentials: Any) -> Any:
        user = super().authenticate(request, **credentials) if settings.PASSWORD_SIGN_IN else None
        return user if user and user.is_active else None

    def add_message(self, *args: Any, **kwargs: Any) -> None:
        """Being signed in needs no announcement."""

    def _get_login_attempts_cache_key(self, request: HttpRequest, **credentials: Any) -> str:
        """Without allauth's host name, which a caller could vary to get more attempts."""
        return credentials.get("username", "").casefold()


class ProviderAdapter(DefaultSocialAccountAdapter):
    def get_requests_session(self) -> Any:
        return trusting(super().get_requests_session())

    def pre_social_login(self, request: HttpRequest, sociallogin: Any) -> NoReturn:
        """Takes over once allauth has exchanged the code and checked the ID token."""
        provider = oidc.find_provider(sociallogin.account.provider)
        assert provider is not None
        claims, token = sociallogin.account.extra_data.get("id_token"), sociallogin.token
        if not claims:
            _refuse(request, "The identity provider sent no ID token.")
        try:
            grants = oidc.grants_for(provider, claims, _access_claims(token.token))
            account = oidc.account_for(provider, claims)
        except EvalsiteError as error:
            _refuse(request, str(error))
        start_session(request, account.user)
        request.session[GRANTS_KEY] = grants
        request.session.set_expiry(OIDC_SESSION_S)
        until = token.expires_at.timestamp() if token.expires_at else math.inf
        session_tokens.keep(request.session, provider, token.token, token.token_secret, until)
        raise ImmediateHttpResponse(redirect(sociallogin.get_redirect_url(request) or "home"))

    def on_authentication_error(
        self, request: HttpRequest, provider: Any, exception: Any = None, **_: Any
    ) -> NoReturn:
        cause = exception or request.GET.get("error") or "the attempt is unknown or too old"
        logger.warning("Signing in with %s failed: %r", provider.name, cause)
        _refuse(request, f"Signing in with {provider.name} didn't succeed. Try again.")


def _access_claims(token: str) -> oidc.Claims:
    """Some providers put roles only here. It came straight from the provider, with the ID token."""
    with suppress(jwt.PyJWTError):
        return jwt.decode(token, options={"verify_signature": False})
    return {}


def _refuse(request: HttpRequest, reason: str) -> NoReturn:
    messages.error(request, reason)
    raise ImmediateHttpResponse(redirect("account_login"))
