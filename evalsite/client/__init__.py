"""A typed client for an evalsite server. It needs no Django and no database."""

from evalsite.client.client import Client
from evalsite.client.connection import ApiError, ServerUnavailable, WaitTimeout
from evalsite.client.types import Comparison, Dataset, Run, Suite, Summary
from evalsite.errors import EvalsiteError

__all__ = [
    "ApiError",
    "Client",
    "Comparison",
    "Dataset",
    "EvalsiteError",
    "Run",
    "ServerUnavailable",
    "Suite",
    "Summary",
    "WaitTimeout",
]
