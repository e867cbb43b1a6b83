"""A run's cases as a list that can be filtered, sorted and paged without being loaded."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from heapq import nlargest, nsmallest
from itertools import islice
from operator import attrgetter, itemgetter
from typing import Any

from evalsite.core.statistics.scores import pass_all, pass_at
from evalsite.errors import InvalidInput, NotFound, suggest
from evalsite.jsontext import as_text
from runs.models import Run, Trial
from runs.results.breakdowns import positions_with
from runs.results.cases import KINDS, case_results, with_data
from runs.results.failures import positions_in
from runs.results.rules import Rules
from runs.results.tally import own_summary, tidy
from runs.results.trials import CaseResult, trials_at
from runs.results.turns import Shown, shown_answers, worst_repeat

# The k of pass@k and pass^k for one case, where it has that many repeats.
TRIES_SHOWN = 3
_MOST_WORDS = 10
_TRIALS_AT_A_TIME = 2000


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
    search: str = ""  # in names, in what was asked and in the start of answers
    group: tuple[str, str] | None = None  # a field, and one of its values
    failure: str = ""  # the key of a group of failures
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
        return self.described(cases)

    def but(self, **changes: Any) -> "CaseListing":
        return replace(self, **changes)

    @property
    def is_narrowed(self) -> bool:
        return bool(self.kind != "all" or self.search or self.group or self.failure)

    def positions(self) -> list[int]:
        """Of all its cases, in its order."""
        if not self.order:
            return [case.position for case in self._cases()]
        key = self._sort_key()
        keyed = [(key(case), case.position) for case in self._cases()]
        keyed.sort(key=itemgetter(0), reverse=self.order.startswith("-"))
        return [position for _, position in keyed]

    @cached_property
    def _length(self) -> int:
        if self._positions is not None:
            return sum(1 for _ in self._cases())
        return getattr(own_summary(self.run).targets[self.target].cases, self.kind)

    @cached_property
    def _rules(self) -> Rules:
        return Rules(self.run.frozen)

    @cached_property
    def _positions(self) -> set[int] | None:
        wanted = [positions_with(self.run, self.target, *self.group)] if self.group else []
        if self.failure:
            wanted.append(positions_in(self.run, self.target, self.failure))
        if self.search:
            wanted.append(set(self._found()))
        return set.intersection(*wanted) if wanted else None

    def _found(self) -> Iterator[int]:
        """The cases in which every word stands somewhere."""
        words, fields = (
            set(self.search.casefold().split()[:_MOST_WORDS]),
            self.run.frozen.request_fields,
        )
        answered: dict[int, set[str]] = defaultdict(set)
        previews = Trial.objects.filter(run=self.run, target=self.target)
        for position, preview in previews.values_list("position", "preview").iterator():
            if seen := _words_in(preview, words):
                answered[position] |= seen
        for result, case in with_data(case_results(self.run, self.target, self.kind)):
            asked = (turn[name] for turn in case.turn_data() for name in fields if name in turn)
            seen = _words_in("\n".join([result.name, *map(as_text, asked)]), words)
            if seen.union(answered.get(result.position, ())) == words:
                yield result.position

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

    def described(self, cases: list[CaseResult]) -> list[dict[str, Any]]:
        run, rules, rows = self.run, self._rules, []
        size = max(1, _TRIALS_AT_A_TIME // run.repeats)
        for batch in (cases[start : start + size] for start in range(0, len(cases), size)):
            trials = _trials_by_position(run, self.target, [case.position for case in batch])
            worst = {at: worst_repeat(repeats, rules) for at, repeats in trials.items()}
            shown = shown_answers(run, list(worst.values()), rules)
            rows += [
                self._describe(case, trials[case.position], shown[worst[case.position].id])
                for case in batch
                if case.position in trials  # a retry may have taken it since
            ]
        return rows

    def _describe(self, case: CaseResult, trials: list[Any], shown: Shown) -> dict[str, Any]:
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
            "turn": shown.turn,
            "preview": shown.preview,
            "error": next((trial.error[:200] for trial in trials if trial.error), None),
            "latency_ms": sum(latencies) / len(latencies) if latencies else None,
        }


def chosen_cases(listing: CaseListing, target: str | None) -> list[CaseListing]:
    """The listing's filter on that target, or on each. Empty if that is the whole run."""
    if target:
        return [listing.but(target=target_index(listing.run, target))]
    targets = range(len(listing.run.frozen.targets)) if listing.is_narrowed else ()
    return [listing.but(target=index) for index in targets]


def result_of(case: CaseResult) -> str:
    if case.errored:
        return "error"
    if not case.tries:
        return "unscored"
    return "passed" if case.passed else "failed"


def _words_in(text: str, words: set[str]) -> set[str]:
    folded = text.casefold()
    return {word for word in words if word in folded}


def _trials_by_position(run: Run, target: int, positions: list[int]) -> dict[int, list[Any]]:
    columns = ("id", "position", "preview", "error", "latency_ms", "status", "outputs")
    found = defaultdict(list)
    for row in trials_at(run, target, positions).values_list(*columns, named=True):
        found[row.position].append(row)
    return found
