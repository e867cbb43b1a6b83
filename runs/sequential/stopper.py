"""Follows a run in its random order, and stops it when its gate is settled.

Each process has its own stopper. All read the same cases in the same order, so all reach the same
decision at the same case, whichever replies came first.
"""

from itertools import groupby
from operator import attrgetter

from django.db.models import TextField
from django.db.models.functions import Cast

from datasets.services import load_cases
from evalsite.core.wording import count
from evalsite.errors import EvalsiteError
from runs.models import Run, Slice, Trial
from runs.results.compared import Side, fingerprint, run_sides
from runs.results.comparisons import on_equal_terms, pair_sides, pick
from runs.results.differences import SharedRules
from runs.results.rules import Rules
from runs.results.trials import PLAYED, TRIALS_IN_A_STRETCH, CaseFolder, TrialRow
from runs.sequential.decisions import BaselineTest, ThresholdTest

LEAD_WAVES = 4

_COLUMNS = ("position", "case_id", "case_name", "fingerprint", "status")


class Follower:
    """Reads a run's cases in their random order, as they finish, until its question is settled."""

    # How far playing may run ahead of the test: enough to keep the lanes busy, and no more.
    lead_cases, lead_share = 24, 0.2

    def __init__(self, run: Run) -> None:
        self._run = run
        self._folder = CaseFolder(Rules(run.frozen))
        self._read = 0  # cases
        self._has_stopped = False
        self._is_asked = True
        self._thresholds = [ThresholdTest(self._folder.rules) for _ in run.frozen.targets]

    def look(self) -> bool:
        """Read the cases that have finished with none missing before them. True once settled."""
        while self._is_asked and not self._is_settled and (trials := self._next_finished()):
            self._add(trials)
        if self._is_settled and not self._has_stopped:
            self._stop()
            self._has_stopped = True
        return self._is_settled

    def is_far_ahead(self) -> bool:
        """Whether new cases should wait. Behind a slow judge or one slow reply, the rest of the
        run would otherwise be paid for before the test had seen its beginning."""
        run = self._run
        if not self._is_asked:
            return False
        if self.look():
            return True
        free = Slice.objects.filter(run_id=run.id, stage=Slice.Stage.PLAY, lease_id=None)
        first = free.order_by("first").values_list("first", flat=True).first() or 0
        waves = LEAD_WAVES * run.frozen.run.concurrency / run.trials_per_case
        return first > self._read + max(self.lead_cases, waves, self.lead_share * self._read)

    def _next_finished(self) -> list[TrialRow]:
        run, per_case = self._run, self._run.trials_per_case
        start, cases = self._read * per_case, max(1, TRIALS_IN_A_STRETCH // per_case)
        rows = Trial.objects.filter(
            run_id=run.id, number__range=(start, start + cases * per_case - 1)
        )
        as_stored = Cast("outputs", TextField())
        columns = rows.exclude(status=PLAYED).values_list("number", "target", *_COLUMNS, as_stored)
        finished = {
            number: TrialRow(*rest)._replace(target=target) for number, target, *rest in columns
        }
        trials: list[TrialRow] = []
        for position in range(self._read, min(self._read + cases, run.cases_selected)):
            numbers = range(position * per_case, (position + 1) * per_case)
            needed = [each for each in numbers if self._is_needed(*run.trial_place(each)[:2])]
            if not all(each in finished for each in needed):
                break
            trials += map(finished.__getitem__, needed)
        return trials

    def _is_needed(self, position: int, target: int) -> bool:
        return True

    @property
    def _is_settled(self) -> bool:
        raise NotImplementedError

    def _add(self, trials: list[TrialRow]) -> None:
        raise NotImplementedError

    def _stop(self) -> None:
        raise NotImplementedError


class EarlyStopper(Follower):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._fields: list[str] | None = None
        self._comparisons = self._pair_targets()
        self._is_asked = bool(self._comparisons)

    @property
    def _is_settled(self) -> bool:
        return self._is_asked and all(map(self._settled_after, range(len(self._thresholds))))

    def _settled_after(self, target: int) -> int | None:
        """A failed comparison fails the gate. Any other leaves it to the thresholds."""
        comparison, thresholds = (
            self._comparisons.get(target),
            self._thresholds[target].settled_after,
        )
        if comparison is None:
            return thresholds
        if comparison.has_failed or not comparison.decided_after:
            return comparison.decided_after
        return thresholds and max(thresholds, comparison.decided_after)

    def _pair_targets(self) -> dict[int, BaselineTest]:
        run = self._run
        if run.baseline is None:  # it was deleted
            return {}
        sides = run_sides(run)
        try:
            bases = pick(run_sides(run.baseline), run.baseline_target)
            pairs = pair_sides(bases, sides, picked=bool(run.baseline_target))
            return {
                sides.index(pair[1]): self._comparison(*on_equal_terms(*pair)) for pair in pairs
            }
        except EvalsiteError:  # the summary will say why there is no comparison
            return {}

    def _comparison(self, base: Side, side: Side) -> BaselineTest:
        fields = side.fields_read or set()
        if base.fields_read != fields:
            # Their fingerprints would differ even for the very same case.
            fields = (fields | (base.fields_read or set())) & base.fields & side.fields
            self._fields = sorted(fields)
        cases, margin = base.cases(self._fields), self._run.margin
        shared = SharedRules(base.rules, side.rules, base.output_keys)
        return BaselineTest(cases, shared, margin, pair_by_content=bool(fields))

    def _add(self, trials: list[TrialRow]) -> None:
        self._read = trials[-1].position + 1
        if self._fields is not None:
            trials = _refingerprinted(trials, self._fields)
        for target, thresholds in enumerate(self._thresholds):
            for case in self._folder.fold([each for each in trials if each.target == target]):
                thresholds.add(case)
                if comparison := self._comparisons.get(target):
                    comparison.add(case)

    def _stop(self) -> None:
        run, comparisons = self._run, self._comparisons
        names, is_gated = [each.name for each in run.frozen.targets], bool(self._folder.rules.gates)
        cases = max(self._settled_after(target) or 0 for target in range(len(names)))
        early_stop = {
            "baseline": str(run.baseline_id),
            "decided_after": cases,
            "targets": {names[at]: comparison.result() for at, comparison in comparisons.items()},
            "unsettled": [
                name
                for name, thresholds in zip(names, self._thresholds, strict=True)
                if is_gated and thresholds.settled_after is None
            ],
        }
        question = "comparison" if run.margin is None else "margin question"
        message = (
            f"The {question} was settled after {cases:,} of {count(run.cases_selected, 'case')}."
        )
        run.request_stop(Run.StopReason.DECIDED, message, early_stop=early_stop)


def _refingerprinted(trials: list[TrialRow], fields: list[str]) -> list[TrialRow]:
    ids = [case_id for case_id, _ in groupby(trials, attrgetter("case_id"))]
    marks = {case.id: fingerprint(case.turn_data(), fields) for case in load_cases(ids)}
    return [trial._replace(fingerprint=marks[trial.case_id]) for trial in trials]
