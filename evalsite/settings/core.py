"""Settings for every process. Commands load these alone, so that they start quickly."""

import os
import sys
from typing import Any

from evalsite import APPS_DIR
from evalsite.errors import InvalidInput
from evalsite.settings.home import find_home, kept_key

# First, so that `datasets` is ours even where Hugging Face's is installed.
if sys.path[:1] != [str(APPS_DIR)]:
    sys.path.insert(0, str(APPS_DIR))

HOME = find_home()
SECRET_KEY = os.environ.get("EVALSITE_SECRET_KEY") or kept_key(HOME / "secret.key")
# Several keys, separated by commas, allow rotation: the first encrypts, and all decrypt.
ENCRYPTION_KEYS = (
    os.environ.get("EVALSITE_ENCRYPTION_KEY") or kept_key(HOME / "encryption.key")
).split(",")


def _database() -> dict[str, Any]:
    url = os.environ.get("EVALSITE_DATABASE_URL", "")
    if url.startswith(("postgres://", "postgresql://")):
        from environ import Env

        return {"CONN_MAX_AGE": 60, "CONN_HEALTH_CHECKS": True, **Env.db_url_config(url)}
    if url and not url.startswith("sqlite:///"):
        raise InvalidInput("EVALSITE_DATABASE_URL must be like postgres://user:password@host/name.")
    return {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": url.removeprefix("sqlite:///") or HOME / "evalsite.sqlite3",
        "OPTIONS": {
            # A deferred transaction that later writes fails at once when another one is writing.
            "transaction_mode": "IMMEDIATE",
            "timeout": 60,
            # A page of the usual 4 kB holds one usual reply, and is left a third empty.
            "init_command": "PRAGMA page_size=16384; PRAGMA journal_mode=WAL; "
            "PRAGMA synchronous=FULL; "
            "PRAGMA journal_size_limit=16000000; PRAGMA wal_autocheckpoint=500",
        },
    }


DATABASES = {"default": _database()}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

INSTALLED_APPS = [
    "django.contrib.contenttypes",
    "django.contrib.auth",
    "evalsite.accounts",
    "evalsite.targets",
    "datasets",
    "metrics",
    "suites",
    "runs",
    "runs.results",
    "runs.review",
    "runs.live",
]
DEPENDENTS = "suites.services.dependents"

MEDIA_ROOT = os.environ.get("EVALSITE_FILES_DIR") or HOME / "files"
STORAGES: dict[str, Any] = {
    "default": {"BACKEND": "evalsite.storage.WholeFileStorage"},
    "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"},
}
if _bucket := os.environ.get("EVALSITE_S3_BUCKET"):
    # The address, the region and the credentials come from AWS's usual variables.
    STORAGES["default"] = {
        "BACKEND": "storages.backends.s3.S3Storage",
        "OPTIONS": {"bucket_name": _bucket},
    }
PUBLIC_URL = os.environ.get("EVALSITE_PUBLIC_URL", "").rstrip("/")
RUNS_FUNCTIONS = True  # users' Python functions, which a server never does
TRACING = os.environ.get("EVALSITE_TRACING", "").lower() in ("1", "true", "yes", "on")
USE_I18N = False
USE_TZ = True
TIME_ZONE = os.environ.get("EVALSITE_TIME_ZONE", "UTC")
LOGGING_CONFIG: str | None = None
