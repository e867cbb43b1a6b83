"""What a lane does with one trial: play it or score it, and hand the result to the writer."""

import asyncio
import math
import weakref
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, AsyncExitStack, nullcontext
from functools import partial
from typing import Any, NamedTuple, TypeVar

from django.conf import settings
from msgspec import to_builtins

from datasets.services import read_file
from evalsite.core.grading import Graded, learn_outputs
from evalsite.core.metrics.spec import Outcome
from evalsite.core.runner.breaker import HEAD_START, JUDGE_IS_AWAY, Breaker
from evalsite.core.runner.budget import Budget, Cost
from evalsite.core.runner.pacing import Pacers
from evalsite.core.runner.runner import Runner
from evalsite.core.transcript import PlayedStep, StepError
from evalsite.targets.opening import check_in_reach
from evalsite.targets.services import open_endpoint
from runs.engine.cache import CachingClient, reads_timing
from runs.engine.database import Database
from runs.engine.jobs import Claim, FreshSteps, PlayJob, ScoreJob, load_to_score
from runs.engine.leases import mark_suspect
from runs.engine.partners import Partners
from runs.engine.store import Writer
from runs.models import Run, Score, Slice, Trial
from runs.records import (
    PlayedTrial,
    TrialKey,
    judge_failure,
    partly_scored_trial,
    played_trial,
    scored_trial,
)
from suites.services.grading import open_grader

Job = TypeVar("Job", PlayJob, ScoreJob)

MOST_STRIKES = 2
CRASHED_ALONE = "The process died each time that it took this trial alone."

# One suspect at a time in a whole process, whichever runs it works on.
_suspect_locks: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock]
_suspect_locks = weakref.WeakKeyDictionary()


class _Verdicts(NamedTuple):
    job: ScoreJob
    kept: list[Graded]
    new: list[Graded]


class TrialWork:
    """Scoring usually follows behind, in lanes of its own. But a lane scores the trial that it has
    played where playing must not outrun that: under a budget, and while a judge is in doubt."""

    def __init__(
        self,
        run: Run,
        database: Database,
        writer: Writer,
        pacers: Pacers,
        stop: Callable[[Run.StopReason, str], None],
        *,
        local: bool,
    ) -> None:
        self._run = run
        self._database = database
        self._writer = writer
        self._pacers = pacers
        self._local = local
        self._stop = stop
        self._clients: list[Any] = []
        self._in_span: Callable[[TrialKey], AbstractContextManager[object]] = nullcontext
        self._judges: dict[str, Breaker[_Verdicts]] = {}
        self._budget: Budget | None = None
        self._reuses = run.use_cache and not reads_timing(run.frozen)
        self._unscored = run.trials_played - run.trials_finished
        self._scored_in_doubt = 0
        # A lane that waits for its commit knows, before its next call, whether the run must stop.
        self._in_step = run.until_decided or run.race
        self.fresh = FreshSteps()
        self._partners = Partners(run, database)
        # By target, the cases after which a race dropped it.
        self.dropped = {
            index: (run.dropped or {})[each.name]["after"]
            for index, each in enumerate(run.frozen.targets)
            if each.name in (run.dropped or ())
        }

    @property
    def scores_later(self) -> bool:
        return self._grader.has_slow and self._budget is None

    def prepare(self) -> None:
        """Reads the database."""
        snapshot = self._run.frozen
        self._grader = open_grader(snapshot, self._pacers)
        if self._run.budget is not None:
            spent = Run.objects.values_list("spent", flat=True).get(id=self._run.id)
            self._budget = Budget(self._run.budget, spent)
        given = Score.objects.filter(trial__run=self._run, error="")
        self._judges = {
            each.name: Breaker(
                has_answered=given.filter(metric=each.name).exists(), also=JUDGE_IS_AWAY
            )
            for each in snapshot.metrics
            if each.judged
        }
        # Scoring stored replies needs no target, nor its key.
        plays = self._run.slices.filter(stage=Slice.Stage.PLAY).exists()
        targets = snapshot.targets if plays else []
        for tool in (each for each in snapshot.all_tools if each.python and plays):
            check_in_reach(f"Tool '{tool.name}'", tool.signature)
        answered = self._run.trials.exclude(status__in=Trial.UNANSWERED)
        self._runner: Runner[tuple[Claim, PlayedTrial]] = Runner(
            snapshot,
            [
                open_endpoint(target, local=self._local)
                for target in (snapshot.called if plays else ())
            ],
            read_file,
            self,
            pacers=self._pacers,
            budget=self._budget,
            answered=[at for at in range(len(targets)) if answered.filter(target=at).exists()],
        )

    async def connect(self, stack: AsyncExitStack) -> None:
        self._clients = (await stack.enter_async_context(self._runner)).clients
        await stack.enter_async_context(self._grader)
        if settings.TRACING:
            from runs.engine.tracing import Tracing

            tracing = Tracing(self._run)
            stack.push_async_callback(tracing.aclose)
            self._clients, self._in_span = list(map(tracing.traced, self._clients)), tracing.trial

    async def play(self, job: PlayJob) -> None:
        if not job.is_played and job.key.position >= self.dropped.get(job.key.target, math.inf):
            self._count_down(job.claim)
        elif not job.is_played:
            work = partial(self._do, job, self._play, self._give_up_playing)
            try:
                await self._runner.within_budget(job.key.target, len(job.case.turn_data()), work)
            finally:
                if partner := job.claim.partners.get(job.number):
                    partner.is_played.set()
        elif waiting := await self._database.call(load_to_score, self._run, job, self.fresh):
            await self.score(waiting)
        else:
            self._count_down(job.claim)

    async def score(self, job: ScoreJob) -> None:
        work = partial(self._do, job, self._score, self._give_up_scoring)
        if self._judges:
            await self._runner.within_budget("scoring", len(job.steps), work)
        else:
            await work()

    def keep(self, result: tuple[Claim, PlayedTrial]) -> None:
        claim, trial = result
        self._writer.add_played(trial)
        self._count_down(claim)

    def stop(self, reason: str, message: str) -> None:
        self._stop(Run.StopReason(reason), message)

    def start_no_more(self) -> None:
        if self._budget:
            self._budget.close()

    def finish_playing(self) -> None:
        self._runner.finish()

    def finish_scoring(self) -> None:
        for metric, breaker in self._judges.items():
            self._keep_scored(metric, breaker.close())

    async def _do(
        self, job: Job, attempt: Callable[[Job], Awaitable[Cost]], give_up: Callable[[Job], Cost]
    ) -> Cost:
        if not job.claim.suspicious:
            cost = await attempt(job)
            if self._in_step or self._writer.is_full:
                await self._writer.flush()
            return cost
        async with _suspect_locks.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
            strikes = await self._database.call(mark_suspect, job.claim.slice_id, job.number)
            cost = await attempt(job) if strikes < MOST_STRIKES else give_up(job)
            await self._writer.flush()
            return cost

    async def _play(self, job: PlayJob) -> Cost:
        client = self._client_for(job)
        with self._in_span(job.key):
            steps = await self._runner.play(job.case, job.key.target, client)
        if partner := job.claim.partners.get(job.number):
            partner.steps = steps
            partner.is_played.set()
        is_answered = not steps[-1].error
        saved = client.saved if self._run.use_cache else 0.0
        if not (is_answered and self._grader.has_slow):
            grades = await self._grade(job, steps) if is_answered else None
            return Cost(self._played(job, steps, grades), saved, is_answered)
        self._unscored += 1
        if not (self._budget or self._judge_is_in_doubt):
            return Cost(self._played(job, steps, None))
        job.claim.left += 1  # the slice stays ours until this trial is scored too
        paid = self._played(job, steps, None)
        await self._writer.flush()
        if not (waiting := await self._database.call(load_to_score, self._run, job, self.fresh)):
            self._count_down(job.claim)
            return Cost(paid)
        scoring = await self._score(waiting)
        return Cost(paid + scoring.paid, saved, scoring.is_typical)

    async def _grade(
        self, job: PlayJob | ScoreJob, steps: list[PlayedStep], only: set[str] | None = None
    ) -> list[Graded]:
        _, target, _ = self._run.trial_place(job.number)
        others = await self._partners.steps_for(job, only) if only else None
        grades = await self._grader.grade(job.case, steps, target, only, others)
        if learn_outputs(self._run.frozen, grades):
            self._run.snapshot = to_builtins(self._run.frozen)
            self._writer.set_snapshot(self._run.snapshot)
        return grades

    @property
    def _judge_is_in_doubt(self) -> bool:
        if any(breaker.is_holding for breaker in self._judges.values()):
            return True
        is_untried = bool(self._judges) and self._scored_in_doubt < HEAD_START
        return is_untried and self._unscored > HEAD_START

    def _give_up_playing(self, job: PlayJob) -> Cost:
        return Cost(self._played(job, [PlayedStep(error=StepError("crash", CRASHED_ALONE))], None))

    def _client_for(self, job: PlayJob) -> Any:
        client = self._clients[job.key.target]
        if not self._run.use_cache:
            return client
        repeat = job.key.repeat
        return CachingClient(
            client, self._run, repeat, self._database, self._writer, reuses=self._reuses
        )

    def _played(self, job: PlayJob, steps: list[PlayedStep], grades: list[Graded] | None) -> float:
        """Returns what was paid."""
        trial = played_trial(self._run, job.key, job.case, steps, grades)
        if grades is None and not steps[-1].error:
            self.fresh.keep(job.number, steps, trial.size)
        self._runner.hand_in(job.key.target, (job.claim, trial), steps[-1].error)
        return sum(map(self._runner.known, (trial.totals.cost, trial.totals.user_cost)))

    async def _score(self, job: ScoreJob) -> Cost:
        # What a judge has said already is not paid for again.
        settled = {grade.metric for grade in job.kept} & self._judges.keys()
        settled -= {grade.metric for grade in job.kept if grade.outcome.error}
        settled |= {metric.name for metric in self._run.frozen.metrics if metric.is_uploaded}
        rest = {metric.name for metric in self._run.frozen.metrics} - settled
        new = await self._grade(job, job.steps, rest)
        kept = [grade for grade in job.kept if grade.metric in settled]
        answered = self._admit(_Verdicts(job, kept, new))
        paid = sum(self._runner.known(grade.outcome.cost) for grade in new)
        return Cost(paid, is_typical=answered == self._judges.keys())

    def _admit(self, verdicts: _Verdicts) -> set[str]:
        """Stores the trial's scores, unless a failed judge's breaker holds them back.

        Returns the metrics whose judges answered.
        """
        judged = [grade for grade in verdicts.new if grade.metric in self._judges]
        answered = {grade.metric for grade in judged if not grade.outcome.error}
        for metric in answered:
            self._keep_scored(metric, self._judges[metric].answered())
        if failed := judge_failure(judged):
            breaker = self._judges[failed.metric]
            self._keep_scored(failed.metric, breaker.admit(verdicts, failed.error))
        else:
            self._scored_in_doubt += HEAD_START if answered else 1
            self._scored(verdicts)
        return answered

    def _keep_scored(self, metric: str, results: list[_Verdicts]) -> None:
        breaker = self._judges[metric]
        for verdicts in results:
            self._scored(verdicts)
        while breaker.dropped:
            job, kept, new = breaker.dropped.pop()
            self._writer.add_scored(partly_scored_trial(job.trial_id, kept, new))
        if error := breaker.tripped_by:
            self._stop(Run.StopReason.TARGET, f"Metric '{metric}': {error.message}")

    def _give_up_scoring(self, job: ScoreJob) -> Cost:
        last, outcome = len(job.steps) - 1, Outcome(error=CRASHED_ALONE)
        names = (metric.name for metric in self._run.frozen.metrics)
        grades = [Graded(step=last, metric=name, outcome=outcome) for name in names]
        self._scored(_Verdicts(job, [], grades))
        return Cost()

    def _scored(self, verdicts: _Verdicts) -> None:
        job, kept, new = verdicts
        self._writer.add_scored(scored_trial(job.trial_id, kept, new))
        self._count_down(job.claim)
        self._unscored -= 1

    def _count_down(self, claim: Claim) -> None:
        claim.left -= 1
        if not claim.left:
            self._writer.pass_on(claim.slice_id, claim.next_stage)
