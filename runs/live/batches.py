"""Cuts conversations into runs for the ordinary engine, and takes the scores back out."""

import uuid
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone

from datasets.models import Case
from datasets.services import Selection, read_file
from evalsite.core.agents.recorded import steps_of
from evalsite.core.cases.filters import compile_filter
from evalsite.core.cases.values import CaseValue
from evalsite.core.playing import Player
from evalsite.core.snapshot import Snapshot
from evalsite.core.targets.spec import FrozenTarget, TargetSpec
from evalsite.core.transcript import PlayedStep
from evalsite.core.wording import count, money
from evalsite.errors import Conflict, EvalsiteError, InvalidInput
from evalsite.jsontext import storable
from runs.engine import store
from runs.live import monitors
from runs.live.conversations import scorable
from runs.live.deleting import blank_trials
from runs.live.inbox import locked_inbox
from runs.live.models import Batch, Conversation, Monitor, Rating
from runs.live.watching import take_scores
from runs.models import Run, Score, Slice, Trial
from runs.models.run import MONITOR
from runs.records import played_trial, trial_keys
from runs.results.rules import Rules
from runs.results.trials import standing
from runs.review.judges import ReviewedOutput
from runs.review.queues import create_queue
from runs.services.creating import RunOptions, check_budget, new_run, save_planned, wake_workers

BATCH_SIZE = 500
LOOKED_AT_ONCE = 20_000
# One that came in earlier may be committed later, so the last moments are looked at again.
OVERLAP = timedelta(seconds=30)
RETRY_AFTER_S = (60, 600, 3600, 6 * 3600)
PAUSE = timedelta(seconds=60)


def waiting(monitor: Monitor, now: datetime) -> QuerySet[Conversation]:
    """Those in its sample that have settled, and that it has not scored."""
    rated = Rating.objects.filter(conversation=OuterRef("pk"), monitor=monitor, sampled=True)
    settled = now - timedelta(seconds=monitor.settle_seconds)
    since = monitor.cursor - OVERLAP if monitor.cursor > monitor.created_at else monitor.cursor
    rows = Conversation.objects.filter(project=monitor.project_id, lot__lt=monitor.sample)
    return rows.filter(~Exists(rated), problem="", received_at__range=(since, settled))


@transaction.atomic
def look(monitor: Monitor, *, local: bool = False) -> Run | None:
    """Takes the scores of the runs that have ended, and starts the next, if anything waits."""
    close_batches(monitor)
    now, run = timezone.now(), None
    if monitor.look_at <= now and not monitor.batches.filter(purpose="sample").exists():
        try:
            with transaction.atomic():
                run = _next_run(monitor, now, local)
        except EvalsiteError as error:
            monitor.problem, monitor.look_at = storable(str(error)), now + PAUSE
    _save_state(monitor)
    return run


@transaction.atomic
def close_batches(monitor: Monitor) -> None:
    monitors.locked(monitor).look_at = timezone.now()
    for batch in monitor.batches.exclude(run__status__in=Run.ACTIVE).select_related("run"):
        _close(monitor, batch)
    _save_state(monitor)


def _save_state(monitor: Monitor) -> None:
    """Looking is no edit, so it leaves `updated_at`, which forms and `If-Match` compare."""
    names = {field.name for field in monitor._meta.concrete_fields}
    monitor.save(update_fields=names - {"id", "updated_at"})


def _next_run(monitor: Monitor, now: datetime, local: bool) -> Run | None:
    settled = max(monitor.cursor, now - timedelta(seconds=monitor.settle_seconds))
    left = monitor.daily_budget and monitor.daily_budget - monitor.spent_today
    if not monitor.sample or (left is not None and left <= 0):
        monitor.cursor = settled  # What is passed over now is not scored later.
        return None
    snapshot = monitors.freeze(monitor)
    monitors.follow_rules(monitor, snapshot)
    if left is not None:
        check_budget(snapshot, left, plays=False)
    # Without a run, one that still waits was in a run that someone deleted.
    again = list(monitor.ratings.filter(retry_at__lte=now, run=None)[: BATCH_SIZE // 2])
    matches, keys = compile_filter(snapshot.filter, snapshot.fields), []
    rows = (
        waiting(monitor, now).order_by("received_at").values_list("pk", "received_at", "metadata")
    )
    for seen, (key, received_at, metadata) in enumerate(rows.iterator(BATCH_SIZE), start=1):
        if matches(CaseValue(0, "", metadata, None)):
            keys.append(key)
        if len(keys) + len(again) >= BATCH_SIZE or (seen >= LOOKED_AT_ONCE and keys):
            settled = max(monitor.cursor, received_at)
            break
    monitor.cursor = settled
    new = [Rating(monitor=monitor, conversation_id=key, sampled=True) for key in keys]
    if not (ratings := [*again, *new]):
        return None
    options = RunOptions(name=f"Sample of {monitor.name}", budget=left)
    return _start(monitor, snapshot, ratings, Batch.Purpose.SAMPLE, options, MONITOR, local)


@transaction.atomic
def score_now(
    monitor: Monitor,
    chosen: QuerySet[Conversation],
    *,
    actor: str,
    review: bool = False,
    budget: float | None = None,
    local: bool = False,
) -> Run:
    """An ordinary run, which stays. With `review`, a review queue of it follows when it ends."""
    snapshot = monitors.freeze(monitors.locked(monitor))
    if budget is not None:
        check_budget(snapshot, budget, plays=False)
    ratings = [Rating(monitor=monitor, conversation=c, sampled=False) for c in scorable(chosen)]
    options = RunOptions(name=count(len(ratings), "conversation"), budget=budget)
    purpose = Batch.Purpose.REVIEW if review else Batch.Purpose.SCORE
    if run := _start(monitor, snapshot, ratings, purpose, options, actor, local):
        return run
    raise Conflict("These conversations have just been deleted.")


def _start(
    monitor: Monitor,
    snapshot: Snapshot,
    ratings: list[Rating],
    purpose: Batch.Purpose,
    options: RunOptions,
    actor: str,
    local: bool,
) -> Run | None:
    spec = TargetSpec(name="live traffic")
    snapshot.targets = [FrozenTarget(str(uuid.uuid4()), spec.name, spec, str(monitor.project_id))]
    with locked_inbox(monitor.project_id):  # so that none is deleted while it is copied
        by_key = Conversation.objects.filter(problem="").in_bulk(r.conversation_id for r in ratings)
        Rating.objects.filter(
            pk__in=[r.pk for r in ratings if r.pk and r.conversation_id not in by_key]
        ).delete()
        if not (ratings := [each for each in ratings if each.conversation_id in by_key]):
            return None
        conversations = [by_key[each.conversation_id] for each in ratings]
        cases = _cases_for(snapshot, conversations)
        selection = Selection([case.pk for case in cases], 0, 0)
        run = new_run(monitor.suite, snapshot, selection, options, actor=actor, local=local)
        run.origin = Run.Origin.IMPORTED
        save_planned(run, selection.ids, Slice.Stage.SCORE, audited=purpose != "sample")
        _store_transcripts(run, cases, conversations)
        for position, (rating, each) in enumerate(zip(ratings, conversations, strict=True)):
            rating.run, rating.position, rating.turns = run, position, each.turns
            rating.retry_at = timezone.now() if rating.sampled else None
        fields = ["run", "position", "turns", "retry_at"]
        Rating.objects.bulk_update([each for each in ratings if each.pk], fields)
        Rating.objects.bulk_create([each for each in ratings if not each.pk])
    Batch.objects.create(run=run, monitor=monitor, purpose=purpose, edition=monitor.edition)
    if not local:
        wake_workers()
    run.refresh_from_db()
    return run


def _cases_for(snapshot: Snapshot, conversations: Sequence[Conversation]) -> list[Case]:
    """They are in no version of their dataset, and hold only the metadata that metrics read."""
    place = {"number": 0, "position": 0, "added_in": 0, "removed_in": 0, "turn_count": 0}
    return Case.objects.bulk_create(
        Case(
            dataset_id=snapshot.dataset_id,
            name=each.conversation_id,
            data={
                key: value for key, value in each.metadata.items() if key in snapshot.fields_read
            },
            change=Case.Change.ADDED,
            suits_schema=True,
            **place,
        )
        for each in conversations
    )


def _store_transcripts(run: Run, cases: list[Case], conversations: list[Conversation]) -> None:
    player, batch = Player(run.frozen, read_file), store.Batch()
    for position, (case, each) in enumerate(zip(cases, conversations, strict=True)):
        figures = PlayedStep(input_tokens=each.input_tokens, output_tokens=each.output_tokens)
        steps = player.reread(steps_of(each.messages, figures))
        key = trial_keys(run, position, value := case.value)[0]
        batch.played.append(played_trial(run, key, value, steps, None))
    store.store_batch(run.id, batch, paid=False)


def _close(monitor: Monitor, batch: Batch) -> None:
    run = batch.run
    with locked_inbox(monitor.project_id):
        ratings = list(
            Rating.objects.filter(run=run)
            .select_related("conversation")
            .defer("conversation__transcript")
            .order_by("position")
        )
        _read_scores(run, ratings)
        if batch.purpose == Batch.Purpose.SAMPLE:
            ratings = _close_sample(monitor, batch, ratings)
        else:
            # A judge may have written about one after it was deleted.
            gone = set(range(run.trials_total)) - {each.position for each in ratings}
            blank_trials((run.pk, position) for position in gone)
            batch.delete()
        fields = ["run", "number", "score", "outputs", "reasons", "error", "tries", "retry_at"]
        Rating.objects.bulk_create(
            ratings, update_conflicts=True, update_fields=fields, unique_fields=["id"]
        )
    if batch.purpose == Batch.Purpose.REVIEW and any(r.score is not None for r in ratings):
        output = ReviewedOutput.all(run)[0].key
        try:
            create_queue(run, output=output, size=len(ratings), actor=run.created_by)
        except (Conflict, InvalidInput):  # Someone has drawn one already.
            return


def _read_scores(run: Run, ratings: list[Rating]) -> None:
    rules, reasons = Rules(run.frozen), defaultdict[int, dict[str, str]](dict)
    trials = {trial.position: trial for trial in run.trials.all()}
    for trial_id, metric, details in Score.objects.filter(trial__run=run).values_list(
        "trial", "metric", "details"
    ):
        if reason := _reason_in(details):
            reasons[trial_id][metric] = reason[:2000]
    for rating in ratings:
        trial = trials[rating.position]
        rating.error, rating.retry_at = "", None
        if trial.status == Trial.Status.SCORED:
            rating.score, rating.outputs = standing(trial, rules)[0], trial.outputs
            rating.reasons = reasons[trial.pk]
        else:  # Half of its metrics would give another score than all of them.
            rating.error = trial.error or run.stop_message or "It was not scored."


def _reason_in(details: object) -> str:
    if not isinstance(details, dict):
        return ""
    own = details.get("reason")
    return (
        own if isinstance(own, str) else next(filter(None, map(_reason_in, details.values())), "")
    )


def _close_sample(monitor: Monitor, batch: Batch, ratings: list[Rating]) -> list[Rating]:
    run, now = batch.run, timezone.now()
    monitor.spent, monitor.day = monitor.spent_today + run.spent, timezone.localdate()
    failed = [each for each in ratings if each.error]
    monitor.problem = ""
    if run.stop_reason == Run.StopReason.BUDGET and monitor.daily_budget:
        monitor.spent = max(monitor.spent, monitor.daily_budget)
        monitor.problem = f"Today's budget of {money(monitor.daily_budget)} is spent."
        Rating.objects.filter(pk__in=[each.pk for each in failed]).delete()
        ratings, failed = [each for each in ratings if not each.error], []
    elif failed and (run.stop_reason or len(failed) == len(ratings)):
        # Not the judge's own words, which may quote a conversation.
        monitor.problem = "Its last conversations could not be scored. They will be tried again."
        monitor.look_at = now + PAUSE * bool(run.stop_reason)
    for rating in failed:
        if rating.tries < len(RETRY_AFTER_S):
            rating.retry_at = now + timedelta(seconds=RETRY_AFTER_S[rating.tries])
        rating.tries += 1
    take_scores(monitor, batch.edition, [each for each in ratings if each.score is not None])
    for rating in ratings:
        rating.run = None
    cases = list(run.trials.values_list("case_id", flat=True))
    run.delete()
    Case.objects.filter(pk__in=cases).delete()
    return ratings
