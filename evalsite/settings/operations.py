"""Logs, readiness and retention."""

import os

from evalsite.errors import InvalidInput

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
