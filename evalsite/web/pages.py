"""The decorators that every page has, and the replies that pages share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, wraps
from typing import Any, TypeVar

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse, HttpResponseNotAllowed
from django.http.response import HttpResponseBase
from django.shortcuts import redirect
from django.utils.http import url_has_allowed_host_and_scheme
from django_htmx.http import reswap
from django_htmx.middleware import HtmxDetails

from evalsite.accounts.callers import session_caller
from evalsite.accounts.models import Role
from evalsite.accounts.scope import Caller, Scope
from evalsite.errors import EvalsiteError, Forbidden, NotFound
from evalsite.web.failures import failure
from evalsite.web.once import only_once
from evalsite.web.stale import Seen, in_turn

View = Callable[..., HttpResponseBase]
V = TypeVar("V", bound=Callable[..., Any])
READS = ("GET", "HEAD")
SIGNED_OUT = "You are signed out, so this was not done. Sign in, in another tab, and try again."


class PageRequest(HttpRequest):
    """A request as a decorated view receives it."""

    caller: Caller
    scope: Scope
    htmx: HtmxDetails
    seen: Seen


@dataclass(frozen=True)
class Access:
    """The roles that a GET and a POST need. None means that there is no such method."""

    read: Role | None
    write: Role | None

    @property
    def methods(self) -> list[str]:
        return [*(READS if self.read else ()), *(("POST",) if self.write else ())]


def page(view: View) -> View:
    """A project's page, `view(request, scope, **kwargs)`: viewers read it, editors post to it."""
    return guarded(read=Role.VIEWER, write=Role.EDITOR)(view)


def edit_page(view: View) -> View:
    """A page or dialog that only editors open."""
    return guarded(read=Role.EDITOR, write=Role.EDITOR)(view)


def owner_page(view: View) -> View:
    """A page or dialog that only owners open."""
    return guarded(read=Role.OWNER, write=Role.OWNER)(view)


def action(view: View) -> View:
    """A POST by an editor."""
    return guarded(read=None, write=Role.EDITOR)(view)


def guarded(*, read: Role | None, write: Role | None) -> Callable[[View], View]:
    """A project's page that needs these roles."""
    access = Access(read, write)

    def decorate(view: View) -> View:
        @wraps(view)
        def scoped(request: PageRequest, project: str, **kwargs: Any) -> HttpResponseBase:
            request.scope = request.caller.scope(project)
            if request.method not in access.methods:
                return HttpResponseNotAllowed(access.methods)
            request.scope.require((read if request.method in READS else write) or Role.OWNER)
            return view(request, request.scope, **kwargs)

        decorated = signed_in(scoped)
        decorated.access = access  # type: ignore[attr-defined]
        return decorated

    return decorate


def signed_in(view: View) -> View:
    """A page outside any project, `view(request, **kwargs)`, for anyone who is signed in."""

    @wraps(view)
    def checked(request: PageRequest, **kwargs: Any) -> HttpResponseBase:
        caller = session_caller(request)
        if caller is None:
            if "seen" in request.POST:
                return failure(request, 403, SIGNED_OUT)  # a redirect would lose what was typed
            is_page = request.method in READS and not request.htmx
            return redirect_to_login(request.get_full_path() if is_page else _origin(request))
        request.caller = caller
        respond = partial(in_turn, request, partial(view, request, **kwargs))
        try:
            return only_once(request, respond, _origin(request))
        except EvalsiteError as error:
            return _refusal(request, error)

    return public(checked)


def public(view: V) -> V:
    """Lets a view be served. One that passes through none of these decorators never is."""
    view.checks_access = True  # type: ignore[attr-defined]
    return view


def back(request: HttpRequest, fallback: str = "/") -> HttpResponse:
    """Return to the page that the request came from, with its grid as it was."""
    return redirect(_origin(request, fallback))


def absolute_url(request: HttpRequest, path: str) -> str:
    """An address to hand to someone else."""
    return settings.PUBLIC_URL + path if settings.PUBLIC_URL else request.build_absolute_uri(path)


def _origin(request: HttpRequest, fallback: str = "/") -> str:
    url = request.headers.get("Referer", "")
    return url if url_has_allowed_host_and_scheme(url, request.get_host()) else fallback


def _refusal(request: PageRequest, error: EvalsiteError) -> HttpResponse:
    if isinstance(error, NotFound | Forbidden) or (request.method in READS and not request.htmx):
        return failure(request, error.status, str(error))
    messages.error(request, str(error))
    return reswap(HttpResponse(), "none") if request.htmx else back(request)
