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
from runs.records import TrialKey, stored_results, trial_keys

# After this many crashes of its holders, a slice's trials are tried one at a time.
SUSPICIOUS_CRASHES = 3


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


def claim_to_score(run: Run, lease_id: UUID, most: int) -> tuple[list[Claim], list[ScoreJob]]:
    claims, jobs = [], []
    for each in claim_slices(lease_id, run.id, Slice.Stage.SCORE, most):
        claim = _claim(each, Slice.Stage.DONE)
        claims.append(claim)
        unscored = _trials(run, each.first, _end(each)).filter(status=Trial.Status.PLAYED)
        trials = list(unscored.order_by("number").values_list("id", "number", "position"))
        if each.only is not None:
            only = set(each.only)
            trials = [(pk, number, position) for pk, number, position in trials if number in only]
        claim.left = len(trials)
        steps, kept = stored_results(run, [trial_id for trial_id, _, _ in trials])
        cases = load_cases(each.case_ids)
        jobs += [
            ScoreJob(claim, number, cases[position - each.first], pk, steps[pk], kept[pk])
            for pk, number, position in trials
        ]
    return claims, jobs


def load_to_score(run: Run, job: PlayJob) -> ScoreJob | None:
    """None if the trial is not waiting for scores."""
    waiting = Trial.objects.filter(run_id=run.id, number=job.number, status=Trial.Status.PLAYED)
    if (pk := waiting.values_list("id", flat=True).first()) is None:
        return None
    steps, kept = stored_results(run, [pk])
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
