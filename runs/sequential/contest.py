"""One target against its baseline, a case at a time."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from runs.results.rules import Rules, Values
from runs.results.tally import tidy_interval
from runs.results.trials import CaseResult
from runs.sequential.betting import SequentialTest


class Contest:
    def __init__(
        self,
        base_cases: Iterable[CaseResult],
        base_rules: Rules,
        rules: Rules,
        margin: float | None = None,
        *,
        pair_by_content: bool = True,
    ) -> None:
        self._margin = margin
        self._waiting = {case.name: case for case in base_cases}
        self._alike: dict[str, list[str]] = defaultdict(list)
        for case in reversed(self._waiting.values()) if pair_by_content else ():
            self._alike[case.fingerprint].append(case.name)
        self._terms = self._weigh(base_rules, rules)
        self._test = SequentialTest(-(margin or 0.0), self._reach())
        self.cases = 0
        self.decided_after: int | None = None

    def add(self, case: CaseResult) -> None:
        """Take the next case of the random order."""
        self.cases += 1
        if base := self._partner(case):
            self._compare(base, case)
        if self.decided_after is None and self._test.is_decided:
            self.decided_after = self.cases

    def result(self) -> dict[str, Any]:
        return {
            "interval": tidy_interval(self._test.interval),
            # A margin's bets say nothing of "no change".
            "p_value": None if self._margin else self._test.p_value,
            "decided_after": self.decided_after,
        }

    def _weigh(self, base_rules: Rules, rules: Rules) -> list[tuple[int, int, float]]:
        """Each shared output's column in both runs, and what one case's change in it weighs.

        A score is a mean of outputs' means, so a case counts for more in an output that few have.
        """
        terms = []
        for column, weight in rules.weights.items():
            if weight and (key := rules.keys[column]) in base_rules.outputs:
                theirs = base_rules.keys.index(key)
                if having := sum(c.values[theirs] is not None for c in self._waiting.values()):
                    terms.append((theirs, column, weight, having))
        whole = sum(weight for _, _, weight, _ in terms)
        scored = sum(case.score is not None for case in self._waiting.values())
        return [(a, b, weight / whole * scored / having) for a, b, weight, having in terms]

    def _reach(self) -> float:
        sizes = (
            sum(weight for theirs, _, weight in self._terms if case.values[theirs] is not None)
            for case in self._waiting.values()
        )
        return max(1.0, max(sizes, default=1.0))

    def _partner(self, case: CaseResult) -> CaseResult | None:
        """By name, or else by content, as in any comparison."""
        named = self._waiting.get(case.name)
        if named and named.fingerprint == case.fingerprint:
            return self._waiting.pop(case.name)
        names = self._alike.get(case.fingerprint)
        while names:
            if found := self._waiting.pop(names.pop(), None):
                return found
        return None

    def _compare(self, base: CaseResult, case: CaseResult) -> None:
        if base.score is None:
            return
        parts = self._parts(base.values, case.values) or [(1.0, base.score, case.score)]
        changes = [weight * (new - old) for weight, old, new in parts if new is not None]
        change = sum(changes) if changes else None
        if case.lost:
            kept = max(0, case.repeats - case.lost) / case.repeats
            self._test.add(change, sum(w * ((new or 0.0) * kept - old) for w, old, new in parts))
        elif change is not None:
            self._test.add(change, change)

    def _parts(self, before: Values, after: Values) -> list[tuple[float, float, float | None]]:
        return [
            (weight, old, after[ours])
            for theirs, ours, weight in self._terms
            if (old := before[theirs]) is not None
        ]
