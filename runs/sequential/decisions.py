"""One target against its baseline, and against its thresholds, a case at a time."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from evalsite.core.statistics.scores import weighted_mean
from evalsite.core.statistics.sequential import SequentialTest, as_change
from runs.results.differences import SharedRules
from runs.results.rules import Rules
from runs.results.tally import tidy_interval
from runs.results.trials import CaseResult


class ThresholdTest:
    """Settled once one is shown to be missed, or all to be met by metrics that have all applied."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        # Nothing can be shown to be above 0, and nothing needs to be.
        gates = [mark for mark in rules.gates if mark.least]
        self._tests = [(mark.weights, SequentialTest(as_change(mark.least))) for mark in gates]
        self._applied: set[int] = set()
        self._cases = 0
        self.settled_after: int | None = None

    def add(self, case: CaseResult) -> None:
        self._cases += 1
        if self.settled_after is not None:
            return
        if case.errors < case.repeats:
            self._applied.update(at for at, value in enumerate(case.values) if value is not None)
        for weights, test in self._tests:
            if (value := weighted_mean(case.values, weights)) is not None:
                test.add(as_change(value), as_change(value))
        tests = [test for _, test in self._tests]
        are_met = all(test.is_decided for test in tests) and not self._rules.unapplied(
            self._applied
        )
        if are_met or any(test.is_below for test in tests):
            self.settled_after = self._cases


class BaselineTest:
    def __init__(
        self,
        base_cases: Iterable[CaseResult],
        shared: SharedRules,
        margin: float | None = None,
        *,
        pair_by_content: bool = True,
    ) -> None:
        self._shared, self._margin = shared, margin
        self._waiting = {case.name: case for case in base_cases}
        self._alike: dict[str, list[str]] = defaultdict(list)
        for case in reversed(self._waiting.values()) if pair_by_content else ():
            self._alike[case.fingerprint].append(case.name)
        self._test = SequentialTest(-(margin or 0.0))
        self.cases = 0
        self.decided_after: int | None = None

    @property
    def has_failed(self) -> bool:
        return self._test.is_below

    def add(self, case: CaseResult) -> None:
        """Take the next case of the random order."""
        self.cases += 1
        if base := self._partner(case):
            paired = self._shared.pair(base, case)
            if paired.at_worst:
                change = paired.scores[1] - paired.scores[0] if paired.scores else None
                self._test.add(change, paired.at_worst[1] - paired.at_worst[0])
        if self.decided_after is None and self._test.is_decided:
            self.decided_after = self.cases

    def result(self) -> dict[str, Any]:
        return {
            "interval": tidy_interval(self._test.interval),
            # A margin's bets say nothing of "no change".
            "p_value": None if self._margin else self._test.p_value,
            "decided_after": self.decided_after,
        }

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
