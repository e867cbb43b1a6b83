"""Reads a run's trials a stretch at a time, and folds their repeats into cases."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
from django.db import connection
from django.db.models import QuerySet

from runs.models import Run, Trial
from runs.results.rules import Rules, Values, mean_values

TRIALS_IN_A_STRETCH = 2000
PLAYED, SCORED = Trial.Status.PLAYED.value, Trial.Status.SCORED.value
TARGET_ERROR, METRIC_ERROR = Trial.Status.TARGET_ERROR.value, Trial.Status.METRIC_ERROR.value
HARNESS_ERROR = Trial.Status.HARNESS_ERROR.value


class TrialRow(NamedTuple):
    position: int
    case_id: int
    case_name: str
    fingerprint: str
    status: str
    outputs: str
    error_cause: str = ""
    error: str = ""
    refused: bool = False
    cut_off: bool = False
    latency_ms: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    judge_cost: float | None = None
    user_cost: float | None = None
    activity: str | None = None
    target: int = 0


class CaseResult(msgspec.Struct, array_like=True, gc=False):
    """One case on one target, over its repeats."""

    position: int
    case_id: int
    name: str
    fingerprint: str
    values: Values
    score: float | None
    passed: bool
    passes: int  # of the `tries` repeats that passed or failed
    tries: int
    errors: int
    lost: int  # repeats whose error left a gap in `values`
    repeats: int = 1  # that have finished

    @property
    def failing(self) -> bool:
        return self.tries > 0 and not self.passed

    @property
    def flaky(self) -> bool:
        return 0 < self.passes < self.tries

    @property
    def errored(self) -> bool:
        return self.errors > 0


_COLUMNS = ", ".join(
    "substr(error, 1, 300)" if name == "error" else f'"{name}"' for name in TrialRow._fields
)
# Not the ORM: its converters would take longer than all the rest of a summary.
_SELECT = (
    f"SELECT {_COLUMNS} FROM {Trial._meta.db_table} "
    "WHERE run_id = %s AND number >= %s AND number < %s ORDER BY number"
)


def stretches(run: Run) -> Iterator[list[list[TrialRow]]]:
    """For each stretch of whole cases, the trials of each target, in order."""
    size = max(1, TRIALS_IN_A_STRETCH // run.trials_per_case) * run.trials_per_case
    run_id = Run._meta.pk.get_db_prep_value(run.pk, connection)
    for start in range(0, run.trials_total, size):
        by_target: list[list[TrialRow]] = [[] for _ in run.frozen.targets]
        with connection.cursor() as cursor:
            cursor.execute(_SELECT, [run_id, start, start + size])
            for row in cursor.fetchall():
                by_target[row[-1]].append(tuple.__new__(TrialRow, row))
        yield by_target


def trials_at(run: Run, target: int, positions: Iterable[int]) -> QuerySet[Trial]:
    """Every repeat of these cases, in order."""
    numbers = [run.trial_number(at, target, n) for at in positions for n in range(run.repeats)]
    return Trial.objects.filter(run=run, number__in=numbers).order_by("number")


def standing(trial: Trial, rules: Rules) -> tuple[float | None, str]:
    """One trial's score, and its result in a word."""
    if trial.status == PLAYED:
        return None, "pending"
    failed = trial.status == TARGET_ERROR
    values = rules.after_target_error if failed else rules.values(trial.outputs)
    return rules.score(values), rules.result(values) if trial.status == SCORED else "error"


class _Share(NamedTuple):
    """What one trial, or several, give their case: the fields of `CaseResult`."""

    values: Values
    score: float | None
    passed: bool
    passes: int
    tries: int
    errors: int
    lost: int


_case_of = attrgetter("position", "case_id", "case_name", "fingerprint")


class CaseFolder:
    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        # Pass/fail runs have only a handful of distinct results.
        self._share = lru_cache(maxsize=4096)(self._share_of)

    def fold(self, trials: list[TrialRow]) -> list[CaseResult]:
        """The cases that have a finished trial. `trials` are one target's, in order."""
        share = self._share
        finished = (trial for trial in trials if trial.status != PLAYED)
        cases = []
        for case, repeats in groupby(finished, _case_of):
            shares = [share(trial.status, trial.outputs) for trial in repeats]
            result = shares[0] if len(shares) == 1 else self._combine(shares)
            fields: tuple[Any, ...] = (*case, *result, len(shares))
            cases.append(CaseResult(*fields))
        return cases

    def _share_of(self, status: str, outputs: str) -> _Share:
        rules = self.rules
        if status == TARGET_ERROR:
            values, lost = rules.after_target_error, rules.settings.on_error == "exclude"
        else:
            values, lost = rules.values(msgspec.json.decode(outputs)), status != SCORED
        passed = rules.passes(values)
        counts = map(int, (passed is True, passed is not None, status != SCORED, lost))
        return _Share(values, rules.score(values), passed is True, *counts)

    def _combine(self, shares: list[_Share]) -> _Share:
        rows, _, _, *counts = zip(*shares, strict=True)
        values = mean_values(list(rows))
        passed = self.rules.passes(values) is True
        return _Share(values, self.rules.score(values), passed, *map(sum, counts))
