"""Follows a run of several targets or variants, and drops each once it is shown to be worse.

Each process reads the same cases in the same order, so all drop the same ones at the same case.
"""

from itertools import groupby
from operator import attrgetter

from django.db import transaction

from evalsite.core.statistics.sequential import Race
from evalsite.core.summary import EarlyStop
from evalsite.core.wording import count
from runs.models import Run
from runs.results.trials import TrialRow
from runs.sequential.stopper import Follower


class RaceStopper(Follower):
    """`dropped` has, by target, after how many cases. Whoever plays the run reads it."""

    # A case costs a call for each runner, so playing stays closer to the test.
    lead_cases, lead_share = 8, 0.05

    def __init__(self, run: Run, dropped: dict[int, int]) -> None:
        super().__init__(run)
        self._names = [each.name for each in run.frozen.targets]
        self._race = Race(len(self._names), run.margin)
        self._dropped = dropped
        self._is_decided = False

    @property
    def _is_settled(self) -> bool:
        return self._is_decided

    def _is_needed(self, position: int, target: int) -> bool:
        return target in self._race.running and position < self._dropped.get(target, position + 1)

    def _add(self, trials: list[TrialRow]) -> None:
        for position, of_case in groupby(trials, attrgetter("position")):
            scores: list[float | None] = [None] * len(self._names)
            for target, own in groupby(of_case, attrgetter("target")):
                if self._is_needed(position, target):
                    (case,) = self._folder.fold(list(own))
                    scores[target] = None if case.lost else case.score
                    self._thresholds[target].add(case)
            self._read = position + 1
            for target in self._race.add(scores):
                self._drop(target)
            # What was dropped before a retry changed the results stays dropped.
            for target in [
                each for each in self._race.running if not self._is_needed(self._read, each)
            ]:
                self._race.drop(target, target)
            is_gated = bool(self._folder.rules.gates)
            are_met = (self._thresholds[each].settled_after for each in self._race.running)
            if self._race.is_over and (not is_gated or all(are_met)):
                self._is_decided = True
                return

    def _drop(self, target: int) -> None:
        entry = {"after": self._read, "by": self._names[self._race.dropped[target]]}
        with transaction.atomic():
            run = Run.objects.filter(id=self._run.id)
            stored = run.select_for_update(no_key=True).values_list("dropped", flat=True).first()
            run.update(dropped={self._names[target]: entry} | (stored or {}))
        self._dropped.setdefault(target, self._read)

    def _stop(self) -> None:
        left, cases = self._race.running, count(self._run.cases_selected, "case")
        why = "One is shown to be within the margin of all that are left"
        why = f"{self._names[left[0]]} won the race" if len(left) == 1 else why
        early_stop = EarlyStop(None, self._read, {}).as_json()
        message = f"{why}, after {self._read:,} of {cases}."
        self._run.request_stop(Run.StopReason.DECIDED, message, early_stop=early_stop)
