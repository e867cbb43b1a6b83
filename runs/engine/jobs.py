"""Claims slices, and loads from them the trials that still have to be played or scored."""

import asyncio
from dataclasses import dataclass, field
from typing import NamedTuple
from uuid import UUID

from django.db.models import QuerySet

from datasets.services import load_cases
from evalsite.core.cases.values import CaseValue
from evalsite.core.grading import Graded
from evalsite.core.transcript import PlayedStep
from runs.engine.leases import claim_slices
from runs.models import Run, Slice, Trial
from runs.records import TrialKey, steps_by_trial, stored_grades, trial_keys

# After this many crashes of its holders, a slice's trials are tried one at a time.
SUSPICIOUS_CRASHES = 3
MOST_FRESH_BYTES = 24_000_000
_BYTES_A_STEP = 4000


@dataclass
class Partner:
    """A trial that others of its slice are compared with, perhaps before it is stored."""

    is_played: asyncio.Event = field(default_factory=asyncio.Event)
    steps: list[PlayedStep] | None = None


@dataclass
class Claim:
    """A slice in this process's hands."""

    slice_id: int
    next_stage: Slice.Stage
    suspicious: bool
    left: int = 0
    partners: dict[int, Partner] = field(default_factory=dict)  # by their numbers


class PlayJob(NamedTuple):
    claim: Claim
    number: int
    case: CaseValue
    key: TrialKey
    is_played: bool = False  # its replies are stored, and it only needs its scores


class ScoreJob(NamedTuple):
    claim: Claim
    number: int
    case: CaseValue
    trial_id: int
    steps: list[PlayedStep]
    kept: list[Graded]  # from before a retry


class FreshSteps:
    """The steps that this process has just played, so that scoring need not read them back.

    The event loop keeps them, and the database's thread takes them.
    """

    def __init__(self) -> None:
        self._kept: dict[int, tuple[list[PlayedStep], int]] = {}
        self._added = self._taken = 0  # sizes, each counted by one thread

    def keep(self, number: int, steps: list[PlayedStep], size: int) -> None:
        size += _BYTES_A_STEP * len(steps)
        if self._added - self._taken + size <= MOST_FRESH_BYTES:
            self._kept[number] = steps, size
            self._added += size

    def pop(self, number: int) -> list[PlayedStep]:
        steps, size = self._kept.pop(number, ([], 0))
        self._taken += size
        return steps

    def take(self, run: Run, numbers: dict[int, int]) -> dict[int, list[PlayedStep]]:
        """By trials' ids, as `numbers` is. Those that it lacks are read."""
        found = {pk: steps for pk, number in numbers.items() if (steps := self.pop(number))}
        missing = numbers.keys() - found.keys()
        return found | steps_by_trial(run, missing) if missing else found


def claim_to_play(
    run: Run, lease_id: UUID, scored_later: bool, most: int
) -> tuple[list[Claim], list[PlayJob]]:
    slices = claim_slices(lease_id, run.id, Slice.Stage.PLAY, most)
    if not slices:
        return [], []
    stored = {
        number: status
        for first, end in _spans(slices)
        for number, status in _trials(run, first, end).values_list("number", "status")
    }
    cases = iter(load_cases([case_id for each in slices for case_id in each.case_ids]))
    against = {m.against.target for m in run.frozen.metrics if m.against and not m.against.run}
    claims, jobs = [], []
    for each in slices:
        claim = _claim(each, Slice.Stage.SCORE if scored_later else Slice.Stage.DONE)
        only = None if each.only is None else set(each.only)
        claims.append(claim)
        for position, case in zip(range(each.first, _end(each)), cases, strict=False):
            keys = trial_keys(run, position, case)
            # Those that others wait for go first, or all lanes could be waiting.
            for key in (
                sorted(keys, key=lambda each: each.target not in against) if against else keys
            ):
                if only is not None and key.number not in only:
                    continue
                if key.number not in stored:
                    claim.left += 1
                    jobs.append(PlayJob(claim, key.number, case, key))
                    if key.target in against:
                        claim.partners[key.number] = Partner()
                elif stored[key.number] == Trial.Status.PLAYED and run.budget is not None:
                    claim.left += 1
                    jobs.append(PlayJob(claim, key.number, case, key, is_played=True))
                elif stored[key.number] == Trial.Status.PLAYED:
                    claim.next_stage = Slice.Stage.SCORE
    return claims, jobs


def claim_to_score(
    run: Run, lease_id: UUID, most: int, fresh: FreshSteps
) -> tuple[list[Claim], list[ScoreJob]]:
    if not (slices := claim_slices(lease_id, run.id, Slice.Stage.SCORE, most)):
        return [], []
    unscored = {
        number: (pk, case_id)
        for first, end in _spans(slices)
        for number, pk, case_id in _trials(run, first, end)
        .filter(status=Trial.Status.PLAYED)
        .values_list("number", "id", "case_id")
    }
    claims, waiting = [], []
    for each in slices:
        claims.append(claim := _claim(each, Slice.Stage.DONE))
        numbers = range(run.trial_number(each.first, 0, 0), run.trial_number(_end(each), 0, 0))
        own = sorted(unscored.keys() & (numbers if each.only is None else each.only))
        claim.left = len(own)
        waiting += [(claim, number, *unscored[number]) for number in own]
    steps = fresh.take(run, {pk: number for _, number, pk, _ in waiting})
    kept = stored_grades(list(steps))
    cases = {each.id: each for each in load_cases(list({case_id for *_, case_id in waiting}))}
    return claims, [
        ScoreJob(claim, number, cases[case_id], pk, steps[pk], kept[pk])
        for claim, number, pk, case_id in waiting
    ]


def load_to_score(run: Run, job: PlayJob, fresh: FreshSteps) -> ScoreJob | None:
    """None if the trial is not waiting for scores."""
    waiting = Trial.objects.filter(run_id=run.id, number=job.number, status=Trial.Status.PLAYED)
    if (pk := waiting.values_list("id", flat=True).first()) is None:
        return None
    steps, kept = fresh.take(run, {pk: job.number}), stored_grades([pk])
    return ScoreJob(job.claim, job.number, job.case, pk, steps[pk], kept[pk])


def _claim(claimed: Slice, next_stage: Slice.Stage) -> Claim:
    return Claim(claimed.id, next_stage, claimed.crashes >= SUSPICIOUS_CRASHES)


def _end(claimed: Slice) -> int:
    return claimed.first + len(claimed.case_ids)


def _spans(slices: list[Slice]) -> list[list[int]]:
    """The slices' positions, with neighbours joined so that one query serves them."""
    spans: list[list[int]] = []
    for each in slices:
        if spans and spans[-1][1] == each.first:
            spans[-1][1] = _end(each)
        else:
            spans.append([each.first, _end(each)])
    return spans


def _trials(run: Run, first: int, end: int) -> QuerySet[Trial]:
    low, high = run.trial_number(first, 0, 0), run.trial_number(end, 0, 0)
    return Trial.objects.filter(run_id=run.id, number__gte=low, number__lt=high)
