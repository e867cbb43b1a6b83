"""Keeps what took a pass over large runs, so that a page is as quick for them as for small ones."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from hashlib import sha256
from typing import Any, TypeVar

import msgspec
from django.db import IntegrityError

from evalsite import __version__
from evalsite.storage import unless_busy
from runs.models import Run
from runs.results.cases import is_stored
from runs.results.models import Analysis

# Below this many trials, working it out again costs less than a write.
WORTH_KEEPING = 3000

T = TypeVar("T")


def remembered(runs: Sequence[Run], question: Any, kind: type[T], work_out: Callable[[], T]) -> T:
    """What `work_out` gives, kept with the last of `runs` until one changes."""
    if sum(run.trials_total for run in runs) < WORTH_KEEPING or not all(map(is_stored, runs)):
        return work_out()
    key: dict[str, Any] = {
        "run": runs[-1],
        "question": _digest([question, [run.pk for run in runs]]),
    }
    stamp = _digest([__version__, [run.updated_at.timestamp() for run in runs]])
    if kept := Analysis.objects.filter(**key, stamp=stamp).first():
        return msgspec.convert(kept.answer, kind)
    answer = work_out()
    with suppress(IntegrityError), unless_busy():  # the run was deleted meanwhile
        values = {"stamp": stamp, "answer": msgspec.to_builtins(answer)}
        Analysis.objects.update_or_create(**key, defaults=values)
    return answer


def _digest(value: Any) -> str:
    return sha256(repr(value).encode()).hexdigest()
