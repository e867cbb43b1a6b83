"""A run's cases with the answers of all its targets, paged without being loaded."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from heapq import merge
from itertools import groupby, islice, repeat
from operator import itemgetter
from typing import Any

from runs.models import Run
from runs.results.analyses import remembered
from runs.results.cases import case_results
from runs.results.listing import CaseListing, result_of
from runs.results.rules import Rules
from runs.results.trials import CaseResult

# Graded scores always differ a little.
CLEARLY_APART = 0.25

Results = dict[int, CaseResult]  # of one case, by target


@dataclass(frozen=True)
class SideBySide:
    run: Run
    disagree: bool = False
    search: str = ""

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, page: slice) -> list[dict[str, Any]]:
        cases = list(islice(self._cases(), page.start or 0, page.stop))
        answers: dict[int, dict[str, Any]] = defaultdict(dict)
        for index, target in enumerate(self.run.frozen.targets):
            own = [results[index] for results in cases if index in results]
            for row in CaseListing(self.run, index).described(own):
                answers[row["position"]][target.name] = row
        return [
            {
                "position": first.position,
                "case_id": first.case_id,
                "name": first.name,
                "answers": answers[first.position],
            }
            for first in (next(iter(results.values())) for results in cases)
        ]

    @cached_property
    def _length(self) -> int:
        def count() -> int:
            return sum(1 for _ in self._cases())

        question = ["side by side", self.disagree]
        return count() if self.search else remembered([self.run], question, int, count)

    @cached_property
    def _found(self) -> set[int]:
        listings = (CaseListing(self.run, each, search=self.search) for each in self._targets)
        return {position for listing in listings for position in listing.positions()}

    @property
    def _targets(self) -> range:
        return range(len(self.run.frozen.targets))

    def _cases(self) -> Iterator[Results]:
        def place(entry: tuple[int, CaseResult]) -> int:
            return entry[1].position

        columns = (zip(repeat(each), case_results(self.run, each)) for each in self._targets)
        for position, entries in groupby(merge(*columns, key=place), place):
            results = dict(entries)
            is_found = not self.search or position in self._found
            if is_found and (not self.disagree or self._disagree(position, results)):
                yield results

    def _disagree(self, position: int, results: Results) -> bool:
        if self._answered_differently is not None:
            return position in self._answered_differently
        scores = [each.score for each in results.values() if each.score is not None] or [0]
        verdicts = set(map(result_of, results.values())) - {"unscored"}
        return len(verdicts) > 1 or max(scores) - min(scores) >= CLEARLY_APART

    @cached_property
    def _answered_differently(self) -> set[int] | None:
        """Only where no metric gives a score to go by."""
        if any(each.bounded for each in Rules(self.run.frozen).outputs.values()):
            return None
        starts = self.run.trials.filter(repeat=0).order_by("number")
        by_case = groupby(starts.values_list("position", "preview").iterator(), itemgetter(0))
        return {position for position, answers in by_case if len(set(answers)) > 1}
