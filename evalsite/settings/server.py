"""Settings for the pages, the API and the workers."""

from evalsite import APPS_DIR
from evalsite.settings.api import *  # noqa: F403
from evalsite.settings.core import *  # noqa: F403
from evalsite.settings.core import INSTALLED_APPS
from evalsite.settings.operations import *  # noqa: F403
from evalsite.settings.queue import Q_CLUSTER  # noqa: F401
from evalsite.settings.sign_in import *  # noqa: F403
from evalsite.settings.site import *  # noqa: F403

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
