"""What the pages, the API and the commands do with runs."""

from runs.services.control import cancel_run, delete_run, resume_run, retry_run
from runs.services.creating import RunOptions, create_run, start_run
from runs.services.rescoring import rescore_run

__all__ = [
    "RunOptions",
    "cancel_run",
    "create_run",
    "delete_run",
    "rescore_run",
    "resume_run",
    "retry_run",
    "start_run",
]
