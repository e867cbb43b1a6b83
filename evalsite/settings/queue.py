"""django-q2's settings. The queue only wakes workers: what is to be done is in our tables."""

import os
from typing import Any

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
