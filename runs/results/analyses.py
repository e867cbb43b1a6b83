"""Keeps what took a pass over large runs, so that a page is as quick for them as for small ones."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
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
WORTH_A_WAIT = 10_000
_is_in_a_hurry = ContextVar("is_in_a_hurry", default=False)

T = TypeVar("T")


class NotReady(Exception):
    """The answer would keep a page waiting."""


@contextmanager
def unless_slow(is_on: bool = True) -> Iterator[None]:
    """Inside it, an answer that is slow to work out and has not been kept raises NotReady."""
    token = _is_in_a_hurry.set(is_on)
    try:
        yield
    finally:
        _is_in_a_hurry.reset(token)


def remembered(
    runs: Sequence[Run],
    question: Any,
    kind: type[T],
    work_out: Callable[[], T],
    *,
    cost: int | None = None,
) -> T:
    """What `work_out` gives, kept with the last of `runs` until one changes.

    `cost` is the work that it takes, in trials read. By default that is all of the runs'.
    """
    cost = sum(run.trials_total for run in runs) if cost is None else cost
    is_too_slow = cost > WORTH_A_WAIT and _is_in_a_hurry.get()
    if cost < WORTH_KEEPING or not all(map(is_stored, runs)):
        if is_too_slow:
            raise NotReady
        return work_out()
    key: dict[str, Any] = {
        "run": runs[-1],
        "question": _digest([question, [run.pk for run in runs]]),
    }
    stamp = _digest([__version__, [run.updated_at.timestamp() for run in runs]])
    if kept := Analysis.objects.filter(**key, stamp=stamp).first():
        return msgspec.convert(kept.answer, kind)
    if is_too_slow:
        raise NotReady
    answer = work_out()
    with suppress(IntegrityError), unless_busy():  # the run was deleted meanwhile
        values = {"stamp": stamp, "answer": msgspec.to_builtins(answer)}
        Analysis.objects.update_or_create(**key, defaults=values)
    return answer


def _digest(value: Any) -> str:
    return sha256(repr(value).encode()).hexdigest()
