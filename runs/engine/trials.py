"""What a lane does with one trial: play it or score it, and hand the result to the writer."""

import asyncio
import weakref
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, AsyncExitStack, nullcontext
from typing import Any, TypeVar

from django.conf import settings

from datasets.services import read_file
from evalsite.targets.client import open_client
from evalsite.targets.endpoint import Endpoint
from evalsite.targets.services import open_endpoint
from metrics.spec import Outcome
from runs.engine.breaker import Breaker
from runs.engine.database import Database
from runs.engine.jobs import Claim, PlayJob, ScoreJob
from runs.engine.leases import mark_suspect
from runs.engine.limits import Limits
from runs.engine.records import Place, PlayedTrial, played_trial, scored_trial
from runs.engine.writer import Writer
from runs.models import Run, Slice, Trial
from suites.grading import Graded, Grader
from suites.playing import Player
from suites.steps import PlayedStep, StepError

Job = TypeVar("Job", PlayJob, ScoreJob)

MOST_STRIKES = 2
KILLER = "The process died each time that it took this trial alone."
NO_USAGE = "A reply did not report its usage, so the budget can't be kept."

# One suspect at a time in a whole process, whichever runs it works on.
_suspect_locks: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock]
_suspect_locks = weakref.WeakKeyDictionary()


class TrialWork:
    def __init__(
        self,
        run: Run,
        database: Database,
        writer: Writer,
        limits: Limits,
        stop: Callable[[Run.StopReason, str], None],
    ) -> None:
        self._run = run
        self._database = database
        self._writer = writer
        self._limits = limits
        self._stop = stop
        self._endpoints: list[Endpoint] = []
        self._clients: list[Any] = []
        self._in_span: Callable[[Place], AbstractContextManager[object]] = nullcontext
        self._breakers: list[Breaker[tuple[Claim, PlayedTrial]]] = []
        # A lane that waits for its commit knows, before its next call, whether the run must stop.
        self._in_step = run.budget is not None or run.until_decided

    @property
    def scores_later(self) -> bool:
        return self._grader.has_slow

    def prepare(self) -> None:
        """Reads the database."""
        snapshot = self._run.frozen
        self._grader = Grader(snapshot, self._limits.pacer_for)
        # Scoring stored replies needs no target, nor its key.
        if not self._run.slices.filter(stage=Slice.Stage.PLAY).exists():
            return
        self._player = Player(snapshot, read_file)
        self._endpoints = [open_endpoint(target) for target in snapshot.targets]
        answered = self._run.trials.exclude(status=Trial.Status.TARGET_ERROR)
        self._breakers = [
            Breaker(has_answered=answered.filter(target=index).exists())
            for index in range(len(snapshot.targets))
        ]
        for target in snapshot.targets:
            self._limits.pacer_for(target)

    async def connect(self, stack: AsyncExitStack) -> None:
        limits = self._run.frozen.run
        for target, endpoint in zip(self._run.frozen.targets, self._endpoints, strict=False):
            client = open_client(
                endpoint,
                timeout=limits.timeout,
                retries=limits.retries,
                connections=limits.concurrency,
                pacer=self._limits.pacer_for(target),
            )
            self._clients.append(await stack.enter_async_context(client))
        await stack.enter_async_context(self._grader)
        if settings.TRACING:
            from runs.engine.tracing import Tracing

            tracing = Tracing(self._run)
            stack.push_async_callback(tracing.aclose)
            self._clients, self._in_span = list(map(tracing.traced, self._clients)), tracing.trial

    async def play(self, job: PlayJob) -> None:
        await self._do(job, self._play, self._give_up_playing)

    async def score(self, job: ScoreJob) -> None:
        await self._do(job, self._score, self._give_up_scoring)

    def finish_playing(self) -> None:
        for target, breaker in enumerate(self._breakers):
            self._keep_played(target, breaker.close())

    async def _do(
        self, job: Job, attempt: Callable[[Job], Awaitable[None]], give_up: Callable[[Job], None]
    ) -> None:
        if not job.claim.suspicious:
            await attempt(job)
            if self._in_step or self._writer.is_full:
                await self._writer.flush()
            return
        async with _suspect_locks.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
            strikes = await self._database.call(mark_suspect, job.claim.slice_id, job.number)
            if strikes < MOST_STRIKES:
                await attempt(job)
            else:
                give_up(job)
            await self._writer.flush()

    async def _play(self, job: PlayJob) -> None:
        with self._in_span(job.place):
            steps = await self._player.play(job.case, self._client_for(job))
        graded_now = not (steps[-1].error or self._grader.has_slow)
        grades = self._grader.grade_instant(job.case, steps) if graded_now else None
        self._played(job, steps, grades)

    def _give_up_playing(self, job: PlayJob) -> None:
        self._played(job, [PlayedStep(error=StepError("crash", KILLER))], None)

    def _client_for(self, job: PlayJob) -> Any:
        client = self._clients[job.place.target]
        if not self._run.use_cache:
            return client
        from runs.engine.cache import CachingClient

        return CachingClient(client, self._run, job.place.repeat, self._database, self._writer)

    def _played(self, job: PlayJob, steps: list[PlayedStep], grades: list[Graded] | None) -> None:
        trial, target = played_trial(job.place, steps, grades), job.place.target
        self._keep_played(target, self._breakers[target].admit((job.claim, trial), steps[-1].error))
        self._mind_cost(trial.totals.cost)

    def _keep_played(self, target: int, results: list[tuple[Claim, PlayedTrial]]) -> None:
        for claim, trial in results:
            self._writer.add_played(trial)
            self._count_down(claim)
        if error := self._breakers[target].tripped_by:
            name = self._run.frozen.targets[target].name
            self._stop(Run.StopReason.TARGET, f"Target '{name}': {error.message}")

    async def _score(self, job: ScoreJob) -> None:
        # What a judge has said already is not paid for again.
        settled = {grade.metric for grade in job.kept} & self._judged
        settled -= {grade.metric for grade in job.kept if grade.outcome.error}
        rest = {metric.name for metric in self._run.frozen.metrics} - settled
        new = self._grader.grade_instant(job.case, job.steps)
        if self._grader.has_slow:
            new += await self._grader.grade_slow(job.case, job.steps, rest)
        if fatal := next((grade for grade in new if grade.outcome.fatal), None):
            self._stop(Run.StopReason.TARGET, f"Metric '{fatal.metric}': {fatal.outcome.error}")
        else:
            self._scored(job, [grade for grade in job.kept if grade.metric in settled], new)

    def _give_up_scoring(self, job: ScoreJob) -> None:
        last, outcome = len(job.steps) - 1, Outcome(error=KILLER)
        names = (metric.name for metric in self._run.frozen.metrics)
        self._scored(job, [], [Graded(step=last, metric=name, outcome=outcome) for name in names])

    def _scored(self, job: ScoreJob, kept: list[Graded], new: list[Graded]) -> None:
        trial = scored_trial(job.trial_id, kept, new)
        self._writer.add_scored(trial)
        self._count_down(job.claim)
        self._mind_cost(trial.new_cost)

    @property
    def _judged(self) -> set[str]:
        return {metric.name for metric in self._run.frozen.metrics if metric.judged}

    def _count_down(self, claim: Claim) -> None:
        claim.left -= 1
        if not claim.left:
            self._writer.pass_on(claim.slice_id, claim.next_stage)

    def _mind_cost(self, cost: float | None) -> None:
        if cost is None and self._run.budget is not None:
            self._stop(Run.StopReason.BUDGET, NO_USAGE)
