"""A form that is sent twice, by a double click or after a lost reply, takes effect once.

Each form carries a random `once`. A POST that ends in a redirect, or in 201, has taken effect,
and the same POST again only gets its address. Any other reply may be asked for again.
"""

import secrets
import time
from collections.abc import Callable

from django.contrib import messages
from django.core.cache import cache
from django.http import HttpRequest
from django.http.response import HttpResponseBase
from django.shortcuts import redirect
from django.utils.crypto import salted_hmac
from django_htmx.http import HttpResponseClientRedirect

from evalsite.errors import Conflict

KEPT_SECONDS = 60 * 60
# Long enough for a large import. It runs out only if the process that had it was killed.
CLAIM_SECONDS = 10 * 60
WAIT_SECONDS = 30
PAUSE_SECONDS = 0.1
IN_PROGRESS = ""


def new_token() -> str:
    return secrets.token_urlsafe(12)


def only_once(
    request: HttpRequest, respond: Callable[[], HttpResponseBase], origin: str
) -> HttpResponseBase:
    """`origin` is the page that the request came from."""
    if request.method != "POST" or not request.POST.get("once"):
        return respond()
    key = _key(request)
    if address := _claim(key):
        messages.info(request, "This had been sent already, so it was not done again.")
        is_htmx = "HX-Request" in request.headers
        return HttpResponseClientRedirect(address) if is_htmx else redirect(address)
    try:
        response = respond()
        created = origin if response.status_code == 201 else None
        address = response.get("Location") or response.get("HX-Redirect") or created
        return response
    finally:
        if address:
            cache.set(key, address, KEPT_SECONDS)
        else:
            cache.delete(key)


def _claim(key: str) -> str | None:
    """None if this request is to do the work; else the address that the first one led to."""
    deadline = time.monotonic() + WAIT_SECONDS
    while not cache.add(key, IN_PROGRESS, CLAIM_SECONDS):
        if address := cache.get(key):
            return address
        if time.monotonic() > deadline:
            raise Conflict("The server is still busy with this. Look again in a moment.")
        time.sleep(PAUSE_SECONDS)
    return None


def _key(request: HttpRequest) -> str:
    """The buttons of a page share a token, so the address and the values count too."""
    values = sorted(each for each in request.POST.lists() if each[0] != "csrfmiddlewaretoken")
    files = [(name, file.name, file.size) for name, each in request.FILES.lists() for file in each]
    sent = ascii((request.user.pk, request.get_full_path(), values, files))
    return f"once:{salted_hmac(__name__, sent).hexdigest()}"
