"""Prometheus counts of requests."""

from collections.abc import Callable
from time import perf_counter

from django.http import HttpRequest, HttpResponse
from prometheus_client import Histogram

Handler = Callable[[HttpRequest], HttpResponse]

METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
SECONDS = Histogram(
    "evalsite_http_request_seconds", "Time to answer a request.", ["method", "route", "status"]
)


def count_requests(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponse:
        began = perf_counter()
        response = get_response(request)
        # Labels come from our own short lists, or callers could make series without end.
        route = request.resolver_match.view_name if request.resolver_match else "none"
        method = request.method if request.method in METHODS else "other"
        SECONDS.labels(method, route, response.status_code).observe(perf_counter() - began)
        return response

    return middleware
