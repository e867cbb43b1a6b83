"""How consistently each case passes over a suite's latest runs."""

from array import array
from collections import Counter
from heapq import nsmallest
from itertools import pairwise
from math import isnan, nan
from typing import Any

from evalsite.errors import NotFound, suggest
from runs.models import Run
from runs.results.analyses import remembered
from runs.results.cases import case_results
from runs.results.trends import stored_targets

RUNS_SHOWN = 10
CASES_KEPT = 500

_ABSENT, _PASSED, _FAILED, _FLAKY, _ERROR = range(5)
_WORDS = (None, "passed", "failed", "flaky", "error")
# In the order in which they are listed.
_GROUPS = ("flaky", "changed", "failing", "errored", "passing")


def stability(runs: list[Run], target: str | None = None) -> dict[str, Any]:
    """The least stable cases of the last of `runs`, which are oldest first, with counts of all.

    A run with several targets takes part through `target`, if it has one of that name.
    """
    names = [name for run in runs for name in _names(run)]
    if target is not None and target not in names:
        raise NotFound(f"These runs have no target '{target}'.{suggest(target, names)}")
    chosen = [(run, index) for run in runs if (index := _index(run, target)) is not None]
    chosen = chosen[-RUNS_SHOWN:]
    question = ["stability", [index for _, index in chosen]]
    return remembered([run for run, _ in chosen], question, dict, lambda: _work_out(chosen))


def target_names(runs: list[Run]) -> list[str]:
    """Newest first. Empty where each run has one target: a change of model is then one history."""
    targets = [_names(run) for run in reversed(runs)]
    if all(len(each) == 1 for each in targets):
        return []
    return list(dict.fromkeys(name for each in targets for name in each))


def _names(run: Run) -> list[str]:
    return [each.name for each in stored_targets(run)]


def _index(run: Run, target: str | None) -> int | None:
    names = _names(run)
    if target is None:
        return 0
    return names.index(target) if target in names else None


class _Column:
    """One run's results, by each case's row. Arrays keep a hundred thousand cases small."""

    def __init__(self, run: Run, target: int, rows: dict[str, int]) -> None:
        size = len(rows) + run.cases_selected
        self.states = bytearray(size)
        self.scores, self.positions = array("d", [nan]) * size, array("q", [0]) * size
        for case in case_results(run, target):
            row = rows.setdefault(case.name, len(rows))
            self.positions[row] = case.position
            if case.score is not None:
                self.scores[row] = case.score
                steady = _PASSED if case.passed else _FAILED
                self.states[row] = _FLAKY if 0 < case.passes < case.tries else steady
            elif case.errors:
                self.states[row] = _ERROR

    def cell(self, row: int) -> dict[str, Any] | None:
        if row >= len(self.states) or not self.states[row]:
            return None
        score = None if isnan(self.scores[row]) else round(self.scores[row], 6)
        return {"result": _WORDS[self.states[row]], "score": score, "position": self.positions[row]}


def _work_out(chosen: list[tuple[Run, int]]) -> dict[str, Any]:
    rows: dict[str, int] = {}
    columns = [_Column(run, target, rows) for run, target in chosen]
    padded = (column.states[: len(rows)].ljust(len(rows), b"\0") for column in columns)
    histories = list(map(bytes, zip(*padded, strict=True)))
    sizes = Counter(histories)
    judged = {history: _judge(history) for history in sizes if any(history)}
    ranks = {history: _rank(each) for history, each in judged.items()}
    seen = (name for name, row in rows.items() if histories[row] in judged)
    listed = nsmallest(CASES_KEPT, seen, key=lambda name: ranks[histories[rows[name]]])
    counts = dict.fromkeys(_GROUPS, 0)
    for history, each in judged.items():
        counts[each["group"]] += sizes[history]
    return {
        "runs": [{"id": str(run.id), "target": _names(run)[target]} for run, target in chosen],
        "counts": counts,
        "cases": [
            {
                "name": name,
                **judged[histories[rows[name]]],
                "results": [column.cell(rows[name]) for column in columns],
            }
            for name in listed
        ],
    }


def _judge(history: bytes) -> dict[str, Any]:
    """A flip is a change from one run to the next, or a run whose repeats disagree."""
    scored = [state for state in history if state not in (_ABSENT, _ERROR)]
    steady = [state for state in scored if state != _FLAKY]
    flips = sum(a != b for a, b in pairwise(steady)) + scored.count(_FLAKY)
    if flips:
        group = "changed" if flips == 1 and steady == scored else "flaky"
    else:
        group = "errored" if not scored else "failing" if _FAILED in scored else "passing"
    return {"group": group, "flips": flips, "passes": scored.count(_PASSED), "runs": len(scored)}


def _rank(judged: dict[str, Any]) -> tuple[int, ...]:
    return _GROUPS.index(judged["group"]), -judged["flips"], judged["passes"] - judged["runs"]
