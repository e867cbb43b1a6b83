"""Settings for the pages, the API and the workers."""

from evalsite.settings.core import *  # noqa: F403
from evalsite.settings.core import INSTALLED_APPS
from evalsite.settings.queue import Q_CLUSTER  # noqa: F401

INSTALLED_APPS = [*INSTALLED_APPS, "django_q"]
