"""What holds for every request."""

import json
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.contrib import messages
from django.core.exceptions import ImproperlyConfigured
from django.http import HttpRequest, HttpResponse
from django.shortcuts import resolve_url
from django.utils.deprecation import MiddlewareMixin
from django_htmx.http import HttpResponseClientRedirect

from evalsite.web.failures import API_PREFIX, failure

Handler = Callable[[HttpRequest], HttpResponse]

CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "font-src 'self'; connect-src 'self'; base-uri 'none'; frame-ancestors 'none'; "
    "form-action 'self'"
)
HEALTH_PATH = "/api/v1/health"
MAX_ANONYMOUS_BYTES = 2**20
OVERLAYS = ("dialog", "dialog-body", "panel")


def content_security_policy(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        response.setdefault("Content-Security-Policy", CONTENT_SECURITY_POLICY)
        response.setdefault("Cache-Control", "private, no-cache")
        return response

    return middleware


def tidy_addresses(get_response: Handler) -> Handler:
    """Refuses a NUL, which PostgreSQL can't compare, and lets API paths end in a slash."""

    def middleware(request: HttpRequest) -> HttpResponse:
        if "\x00" in request.path or "%00" in request.META.get("QUERY_STRING", ""):
            return failure(request, 400, "An address can't hold a NUL character.")
        if request.path_info.startswith(API_PREFIX):
            request.path_info = request.path_info.removesuffix("/")
        if request.path_info.startswith(HEALTH_PATH):
            # Probes call a container by its IP address, which no list of hosts can foresee.
            request.META["HTTP_HOST"] = "localhost"
        return get_response(request)

    return middleware


def limit_anonymous_bodies(get_response: Handler) -> Handler:
    """The CSRF check reads a page's whole upload before any view asks who sent it."""

    def middleware(request: HttpRequest) -> HttpResponse:
        length = request.META.get("CONTENT_LENGTH") or ""
        is_large = str(length).isdecimal() and int(length) > MAX_ANONYMOUS_BYTES
        if is_large and not request.path.startswith(API_PREFIX) and request.user.is_anonymous:
            return failure(request, 403, "Sign in, and then send this again.")
        return get_response(request)

    return middleware


def htmx_replies(get_response: Handler) -> Handler:
    """Lets views redirect and leave messages in the same way with and without htmx."""

    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        if "HX-Request" not in request.headers:
            return response
        if response.status_code == 302:
            location = response["Location"]
            return HttpResponseClientRedirect(location) if _leaves(request, location) else response
        if "HX-Redirect" not in response and "HX-Refresh" not in response:
            pending = [
                [each.level_tag, str(each)[:1000]] for each in messages.get_messages(request)
            ]
            if pending:
                response["X-Messages"] = json.dumps(pending)
        return response

    return middleware


def _leaves(request: HttpRequest, location: str) -> bool:
    """Whether a redirect is for the whole page, and not for the part that htmx will replace."""
    to_sign_in = urlsplit(location).path == resolve_url(settings.LOGIN_URL)
    return to_sign_in or request.headers.get("HX-Target") in OVERLAYS


class RefuseUnguardedViews(MiddlewareMixin):
    """A view that says nothing about who may call it is a mistake, and is never served."""

    def process_view(self, request: HttpRequest, view: Any, *_: Any) -> None:
        in_admin = request.resolver_match and request.resolver_match.app_name == "admin"
        if not (in_admin or getattr(getattr(view, "cls", view), "checks_access", False)):
            raise ImproperlyConfigured(
                f"{view.__module__}.{view.__name__} needs a decorator of evalsite.web.pages, "
                "or a base class of evalsite.web.api."
            )
