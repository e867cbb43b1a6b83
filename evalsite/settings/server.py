"""Settings for the pages, the API and the workers."""

import os
from typing import Any
from urllib.parse import urlsplit

from evalsite import APPS_DIR, __version__
from evalsite.accounts import config as _config
from evalsite.errors import InvalidInput
from evalsite.settings.core import *  # noqa: F403
from evalsite.settings.core import INSTALLED_APPS, PUBLIC_URL

INSTALLED_APPS = [
    *INSTALLED_APPS,
    "evalsite.web",
    "django.contrib.admin",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django.forms",
    "allauth",
    "allauth.account",
    "allauth.socialaccount",
    "allauth.socialaccount.providers.openid_connect",
    "django_ace",
    "django_filters",
    "django_htmx",
    "django_q",
    "django_tables2",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "rest_framework",
    "template_partials",
]

MIDDLEWARE = [
    "evalsite.web.counters.count_requests",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "evalsite.web.middleware.content_security_policy",
    "evalsite.web.middleware.tidy_addresses",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "evalsite.web.middleware.limit_anonymous_bodies",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "evalsite.web.middleware.htmx_replies",
    "evalsite.web.middleware.RefuseUnguardedViews",
]

RUNS_FUNCTIONS = False
ROOT_URLCONF = "evalsite.urls"
CSRF_FAILURE_VIEW = "evalsite.web.failures.stale_form"
DATA_UPLOAD_MAX_MEMORY_SIZE = 64 * 2**20
DATA_UPLOAD_MAX_NUMBER_FIELDS = 10_000

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [APPS_DIR / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "evalsite.web.navigation.shell_context",
            ],
            "builtins": [
                "django.templatetags.static",
                "template_partials.templatetags.partials",
                "evalsite.web.templatetags.components",
                "evalsite.web.templatetags.figures",
            ],
        },
    }
]
FORM_RENDERER = "evalsite.web.forms.Renderer"
FILTERS_EMPTY_CHOICE_LABEL = "Any"

# Served from the installed packages, so that there is nothing to collect.
STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True

CACHES = {
    # Shared by all processes, which count failed sign-ins in it.
    "default": {
        "BACKEND": "django.core.cache.backends.db.DatabaseCache",
        "LOCATION": "evalsite_cache",
        "OPTIONS": {"MAX_ENTRIES": 100_000},
    },
}


REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": ["evalsite.web.api.authentication.CallerAuthentication"],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_PARSER_CLASSES": ["evalsite.web.api.formats.JSONParser"],
    "DEFAULT_RENDERER_CLASSES": ["evalsite.web.api.formats.JSONRenderer"],
    "DEFAULT_FILTER_BACKENDS": [
        "django_filters.rest_framework.DjangoFilterBackend",
        "evalsite.web.api.listing.Search",
        "evalsite.web.api.listing.Ordering",
    ],
    "DEFAULT_PAGINATION_CLASS": "evalsite.web.api.listing.Pagination",
    "DEFAULT_SCHEMA_CLASS": "evalsite.web.api.schema.AutoSchema",
    "EXCEPTION_HANDLER": "evalsite.web.api.views.handle",
    # `?format=` belongs to the export routes.
    "URL_FORMAT_OVERRIDE": None,
}

SPECTACULAR_SETTINGS = {
    "TITLE": "evalsite",
    "DESCRIPTION": "Evaluate LLM models, agents and MCP tools, and learn whether a change is real.",
    "VERSION": __version__,
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "SERVE_INCLUDE_SCHEMA": False,
    "COMPONENT_SPLIT_REQUEST": True,
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_SETTINGS": """{
        deepLinking: true,
        docExpansion: "none",
        filter: true,
        // Without the pages' session, with which a missing or revoked key would seem to work.
        requestInterceptor: (call) => (call.loadSpec ? call : { ...call, credentials: "omit" }),
    }""",
    "GET_LIB_DOC_EXCLUDES": "evalsite.web.api.views.undocumented_bases",
    # Enumerations stay inline, so that two fields called `status` need no names of their own.
    "POSTPROCESSING_HOOKS": [],
}


Q_CLUSTER: dict[str, Any] = {
    "name": "evalsite",
    # For short tasks, such as a schedule's. A shift on runs sets a time-out of its own.
    "timeout": 120,
    "retry": 180,
    "ack_failures": True,
    "max_attempts": 3,
    "queue_limit": 1,
    "poll": 0.1,
    "guard_cycle": 0.25,
    "catch_up": False,
    "daemonize_workers": False,
    "save_limit": 250,
    # No such cache exists, which keeps django-q2 from storing its statistics four times a second.
    "cache": "none",
    "log_level": "WARNING",
}

if _redis := os.environ.get("EVALSITE_REDIS_URL"):
    Q_CLUSTER["redis"] = _redis
else:
    Q_CLUSTER["orm"] = "default"


PASSWORD_SIGN_IN = _config.is_on("EVALSITE_PASSWORD_SIGN_IN", default=True)
OIDC_PROVIDERS = _config.read_providers()
OIDC_RESOLVE_USER_NAME = _config.is_on("SECURITY_JWT_RESOLVE_USER_NAME", default=False)

AUTHENTICATION_BACKENDS = ["allauth.account.auth_backends.AuthenticationBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.UserAttributeSimilarityValidator"},
    {
        "NAME": "django.contrib.auth.password_validation.MinimumLengthValidator",
        "OPTIONS": {"min_length": 10},
    },
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
LOGIN_URL = "account_login"
LOGIN_REDIRECT_URL = "home"
LOGOUT_REDIRECT_URL = "account_login"
# Cookies ignore ports, so Django's usual name would clash with other sites on localhost.
SESSION_COOKIE_NAME = "evalsite_session"

ACCOUNT_ADAPTER = "evalsite.accounts.adapters.PasswordAdapter"
ACCOUNT_EMAIL_VERIFICATION = "none"
ACCOUNT_PRESERVE_USERNAME_CASING = True
ACCOUNT_RATE_LIMITS = {"login": None, "login_failed": "20/m/ip,5/5m/key"}
ACCOUNT_SESSION_REMEMBER = True

SOCIALACCOUNT_ADAPTER = "evalsite.accounts.adapters.ProviderAdapter"
# A link starts the sign-in, since the Content-Security-Policy keeps forms on this site.
SOCIALACCOUNT_LOGIN_ON_GET = True
SOCIALACCOUNT_PROVIDERS = {
    "openid_connect": {"APPS": [each.allauth_app() for each in OIDC_PROVIDERS if each.client_id]}
}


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


_format = os.environ.get("EVALSITE_LOG_FORMAT", "").lower() or "text"
_level = os.environ.get("EVALSITE_LOG_LEVEL", "").upper() or "INFO"
_days = os.environ.get("EVALSITE_RETENTION_DAYS") or "0"
if _format not in ("text", "json"):
    raise InvalidInput("EVALSITE_LOG_FORMAT must be text or json.")
if _level not in ("DEBUG", "INFO", "WARNING", "ERROR"):
    raise InvalidInput("EVALSITE_LOG_LEVEL must be debug, info, warning or error.")
if not _days.isdecimal() or int(_days) > 36_500:
    raise InvalidInput("EVALSITE_RETENTION_DAYS must be a whole number of days, or 0 for ever.")

_formatters = {
    "text": {"format": "%(asctime)s %(levelname)s %(name)s: %(message)s"},
    "json": {
        "()": "pythonjsonlogger.json.JsonFormatter",
        "fmt": "%(levelname)s %(name)s %(message)s",
        "rename_fields": {"levelname": "level", "name": "logger"},
        "timestamp": "time",
    },
}
LOGGING_CONFIG = "logging.config.dictConfig"
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"chosen": _formatters[_format]},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "chosen"}},
    # Libraries stay at warnings: below that they log addresses, which may hold a secret.
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        **{name: {"level": _level} for name in ("evalsite", "metrics", "runs", "suites")},
        "django": {"handlers": [], "level": "WARNING"},
        # A refused request is the caller's news, and its path may be a sign-in link.
        "django.request": {"level": "ERROR"},
    },
}

# Each name in a readiness reply, and the function that gives its value.
READINESS_REPORTS = {
    "workers": "evalsite.operations.status.live_workers",
    "stuck_processes": "evalsite.operations.status.stuck_processes",
}
RETENTION_DAYS = int(_days)
