"""A run's cases as a list that can be filtered, sorted and paged without being loaded."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from heapq import nlargest, nsmallest
from itertools import groupby, islice
from operator import attrgetter
from typing import Any

from django.db.models import Q

from evalsite.errors import InvalidInput, NotFound, suggest
from evalsite.jsontext import storable
from runs.models import Run, Trial
from runs.results.breakdowns import positions_with
from runs.results.cases import KINDS, case_results
from runs.results.rules import Rules
from runs.results.summaries import summary_of
from runs.results.tally import tidy
from runs.results.trials import CaseResult, worst_answer
from runs.statistics.repeats import pass_all, pass_at

# The k of pass@k and pass^k for one case, where it has that many repeats.
TRIES_SHOWN = 3
_MOST_WORDS = 10


def target_index(run: Run, name: str | None) -> int:
    """The target of this name, or the first."""
    names = [target.name for target in run.frozen.targets]
    if name and name not in names:
        raise NotFound(f"Run {run.short_id} has no target '{name}'.{suggest(name, names)}")
    return names.index(name) if name else 0


@dataclass(frozen=True)
class CaseListing:
    run: Run
    target: int = 0
    kind: str = "all"
    search: str = ""  # in names and in the start of answers
    group: tuple[str, str] | None = None  # a field, and one of its values
    order: str = ""  # `name`, `score`, `passes` or an output's key, with `-` for descending

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise InvalidInput(f"Cases can be {', '.join(KINDS)}, but not '{self.kind}'.")

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, page: slice) -> list[dict[str, Any]]:
        start, stop = page.start or 0, page.stop
        if self.order:
            pick = nlargest if self.order.startswith("-") else nsmallest
            cases = pick(stop, self._cases(), key=self._sort_key())[start:]
        else:
            cases = list(islice(self._cases(start), stop - start))
        return self._described(cases)

    def but(self, **changes: Any) -> "CaseListing":
        return replace(self, **changes)

    @cached_property
    def _length(self) -> int:
        if self._positions is not None:
            return sum(1 for _ in self._cases())
        return summary_of(self.run)["targets"][self.target]["cases"][self.kind]

    @cached_property
    def _rules(self) -> Rules:
        return Rules(self.run.frozen)

    @cached_property
    def _positions(self) -> set[int] | None:
        wanted = [positions_with(self.run, self.target, *self.group)] if self.group else []
        if self.search:
            trials = Trial.objects.filter(run=self.run, target=self.target)
            for word in storable(self.search).split()[:_MOST_WORDS]:
                trials = trials.filter(Q(case_name__icontains=word) | Q(preview__icontains=word))
            wanted.append(set(trials.values_list("position", flat=True)))
        return set.intersection(*wanted) if wanted else None

    def _cases(self, skip: int = 0) -> Iterator[CaseResult]:
        if (positions := self._positions) is None:
            return case_results(self.run, self.target, self.kind, skip)
        cases = case_results(self.run, self.target, self.kind)
        return islice((case for case in cases if case.position in positions), skip, None)

    def _sort_key(self) -> Callable[[CaseResult], Any]:
        name = self.order.removeprefix("-")
        if name in ("name", "passes"):
            return attrgetter(name)
        if name != "score" and name not in self._rules.outputs:
            raise InvalidInput(f"Cases can't be ordered by '{name}'.")
        last = float("-inf" if self.order.startswith("-") else "inf")

        def value(case: CaseResult) -> float:
            found = case.score if name == "score" else self._rules.shown(case.values).get(name)
            return last if found is None else found

        return value

    def _described(self, cases: list[CaseResult]) -> list[dict[str, Any]]:
        trials = _trials_by_position(self.run, self.target, [case.position for case in cases])
        return [self._describe(case, trials[case.position]) for case in cases]

    def _describe(self, case: CaseResult, trials: list[Any]) -> dict[str, Any]:
        k = min(TRIES_SHOWN, self.run.repeats)
        latencies = [trial.latency_ms for trial in trials if trial.latency_ms is not None]
        return {
            "position": case.position,
            "case_id": case.case_id,
            "name": case.name,
            "result": result_of(case),
            "score": tidy(case.score),
            "passed": case.passed,
            "outputs": {key: tidy(x) for key, x in self._rules.shown(case.values).items()},
            "passes": case.passes,
            "tries": case.tries,
            "errors": case.errors,
            "k": k,
            "pass_at_k": pass_at(k, case.passes, case.tries) if case.tries >= k else None,
            "pass_all_k": pass_all(k, case.passes, case.tries) if case.tries >= k else None,
            "preview": worst_answer(trials, self._rules),
            "error": next((trial.error[:200] for trial in trials if trial.error), None),
            "latency_ms": sum(latencies) / len(latencies) if latencies else None,
        }


def result_of(case: CaseResult) -> str:
    if case.errored:
        return "error"
    if not case.tries:
        return "unscored"
    return "passed" if case.passed else "failed"


def _trials_by_position(run: Run, target: int, positions: list[int]) -> dict[int, list[Any]]:
    repeats = range(min(run.repeats, 10))  # enough for a preview and a typical latency
    numbers = [run.trial_number(at, target, repeat) for at in positions for repeat in repeats]
    trials = Trial.objects.filter(run=run, number__in=numbers).order_by("number")
    rows = trials.values_list(
        "position", "preview", "error", "latency_ms", "status", "outputs", named=True
    )
    found = {position: list(its) for position, its in groupby(rows, attrgetter("position"))}
    return {position: found.get(position, []) for position in positions}
