"""The environment variables of the metrics service, for it and for those who call it."""

import os

TOKEN_VARIABLE = "EVALSITE_METRICS_TOKEN"


def service_url() -> str | None:
    """Where the service runs. Without an address, each process starts its own."""
    return os.environ.get("EVALSITE_METRICS_URL", "").strip().rstrip("/") or None


def service_token() -> str | None:
    return os.environ.get(TOKEN_VARIABLE, "").strip() or None
