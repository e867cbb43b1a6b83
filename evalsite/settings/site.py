"""Where the site is served. A public https address turns on all that production needs."""

import os
from urllib.parse import urlsplit

from evalsite.errors import InvalidInput
from evalsite.settings.core import PUBLIC_URL

_public = urlsplit(PUBLIC_URL)
if PUBLIC_URL and (_public.scheme not in ("http", "https") or not _public.hostname or _public.path):
    raise InvalidInput("EVALSITE_PUBLIC_URL must be like https://evals.example.com, with no path.")
_https = _public.scheme == "https"

_hosts = os.environ.get("EVALSITE_ALLOWED_HOSTS", "").replace(",", " ").split()
if _public.hostname:
    _hosts.append(f"[{_public.hostname}]" if ":" in _public.hostname else _public.hostname)
ALLOWED_HOSTS = [*_hosts, "localhost", "127.0.0.1", "[::1]"] if _hosts else ["*"]
CSRF_TRUSTED_ORIGINS = [PUBLIC_URL] if PUBLIC_URL else []

ALLAUTH_TRUSTED_PROXY_COUNT = int(os.environ.get("EVALSITE_PROXY_COUNT", _https))
USE_X_FORWARDED_HOST = ALLAUTH_TRUSTED_PROXY_COUNT > 0
SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https") if _https else None

SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = _https
SECURE_SSL_HOST = _public.netloc if _https else None
SECURE_REDIRECT_EXEMPT = [r"^api/v1/health"]
SECURE_HSTS_SECONDS = int(os.environ.get("EVALSITE_HSTS_SECONDS", 365 * 24 * 3600)) if _https else 0
SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = _https
