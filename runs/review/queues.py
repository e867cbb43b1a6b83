"""Drawing a random sample of a run's answers into a queue."""

from collections import defaultdict
from collections.abc import Iterable
from copy import copy
from hashlib import blake2b
from heapq import nsmallest
from typing import Any
from uuid import uuid4

from django.db import IntegrityError, transaction
from django.db.models import F, Q

from evalsite.accounts import audit
from evalsite.accounts.models import Project
from evalsite.core.metrics.spec import Against
from evalsite.errors import Conflict, InvalidInput, NotFound, Problem, TooLarge
from evalsite.jsontext import storable
from runs.models import Run, Trial
from runs.results.cases import case_results
from runs.results.listing import target_index
from runs.results.rules import Rules
from runs.review.answers import Answer, answers_by_number, answers_of, batches, subject_of
from runs.review.judges import ReviewedOutput, choose_judge, judge_of, same_replies
from runs.review.models import Label, ReviewItem, ReviewQueue

DEFAULT_SIZE = 100
MOST_ANSWERS = 5000
MOST_SEED = 2**31 - 1
LONGEST_TEXT = 10_000


def create_queue(
    run: Run,
    *,
    actor: str,
    target: str | None = None,
    output: str = "",
    size: int = DEFAULT_SIZE,
    seed: int = 0,
    pass_mark: float | None = None,
    instructions: str = "",
) -> ReviewQueue:
    """Draw `size` answers, or all that the metric scored if there are fewer."""
    judge, index = choose_judge(run, output), target_index(run, target)
    if judge.metric.against == Against(index):
        if target:
            message = f"The others are compared with '{target}'. Choose one of them."
            raise InvalidInput(Problem(message, ("target",)))
        index = min(1, len(run.frozen.targets) - 1)
    queue = ReviewQueue(
        project=run.project,
        created_by=actor,
        run=run,
        target=index,
        output=judge.key,
        size=size,
        seed=seed,
        pass_mark=(1.0 if judge.output.binary else 0.5) if pass_mark is None else pass_mark,
        instructions=storable(instructions),
    )
    _check(queue)
    drawn = _draw(queue, judge)
    try:
        with transaction.atomic():
            queue.save()
            _enter(queue, drawn)
            audit.record(actor, "create", queue)
    except IntegrityError:
        other = run.review_queues.get(target=queue.target, output=queue.output)
        raise Conflict(
            f"This run has a queue for {judge.key} already, {other.short_id}. "
            "Give that one a larger size to draw more answers."
        ) from None
    return queue


@transaction.atomic
def update_queue(queue: ReviewQueue, *, actor: str, **changes: Any) -> ReviewQueue:
    """Takes `instructions`, `pass_mark` and `size`. A larger size goes on with the same draw."""
    queue = locked(queue)
    drawn, question = queue.size, queue.instructions
    for name, value in changes.items():
        setattr(queue, name, storable(value) if isinstance(value, str) else value)
    _check(queue)
    if queue.size < drawn:
        message = f"{drawn:,} answers are drawn already. Nobody has to label them all."
        raise InvalidInput(Problem(message, ("size",)))
    if queue.instructions != question:
        _reword(queue)
    if queue.size > drawn:
        _enter(queue, _draw(queue, judge_of(queue)))
    queue.save()
    audit.record(actor, "update", queue, fields=list(changes))
    return queue


@transaction.atomic
def delete_queue(queue: ReviewQueue, *, actor: str) -> None:
    """Its labels stay, for any queue that shows and asks the same."""
    audit.record(actor, "delete", queue)
    queue.delete()


def locked(queue: ReviewQueue) -> ReviewQueue:
    return ReviewQueue.objects.select_for_update(no_key=True).get(pk=queue.pk)


def find_queue(project: Project, reference: str) -> ReviewQueue:
    """By its id, the start of that, or `latest`."""
    queues = ReviewQueue.objects.filter(project=project)
    ids = list(queues.values_list("id", flat=True))
    start = reference.strip().lower()
    found = ids[:1] if start == "latest" else [each for each in ids if str(each).startswith(start)]
    if len(found) > 1:
        raise InvalidInput(f"More than one queue's id begins with '{reference}': give more of it.")
    if not found:
        raise NotFound(f"There is no review queue '{reference}'. See `evalsite review list`.")
    return queues.get(id=found[0])


def queues_for(run: Run) -> list[ReviewQueue]:
    """Those drawn from this run's replies, by it or by another. Its own come first."""
    if not ReviewQueue.objects.filter(project=run.project_id).exists():
        return []
    queues = ReviewQueue.objects.filter(run__in=same_replies(run)).select_related("run")
    return sorted(queues, key=lambda queue: queue.run_id != run.id)


def add_answers(queue: ReviewQueue, answers: Iterable[Answer]) -> dict[int, ReviewItem]:
    """Put any that are new at the end. Gives all the items, by trial. Lock the queue first."""
    items = {item.trial_number: item for item in queue.items.all()}
    known, judge = len(items), judge_of(queue)
    for answer in answers:
        trial = answer.trial
        if trial.number not in items:
            items[trial.number] = ReviewItem(
                queue=queue,
                number=len(items) + 1,
                trial_number=trial.number,
                case_name=trial.case_name,
                answer_id=answer.id,
                subject=_subject(queue, judge, answer),
                # Not seeded: a case that was once tuned on must never be held out later.
                held_out=_lot("held out", trial.case_name) % 2 == 1,
            )
    if len(items) > MOST_ANSWERS:
        raise TooLarge(f"A queue holds at most {MOST_ANSWERS:,} answers.")
    added = ReviewItem.objects.bulk_create(list(items.values())[known:])
    # Version 1.0 kept only the answer of a label, so one whose queue is gone has no other subject.
    orphans = Label.objects.filter(
        project=queue.project_id,
        output=queue.output,
        subject=F("answer_id"),
        judge_version=judge.metric.version,
    )
    _copy_labels(queue, orphans, [(item.answer_id, item.subject) for item in added])
    return items


def _subject(queue: ReviewQueue, judge: ReviewedOutput, answer: Answer) -> str:
    snapshot, other = queue.run.snapshot, judge.other_than(answer)
    if variant := queue.run.frozen.targets[queue.target].variant:
        snapshot = snapshot | {"requests": snapshot["variants"][variant]}
    shown = answer.id + other.id if other else answer.id
    return subject_of(shown, answer.case.turn_data(), snapshot, queue.output, queue.instructions)


def _reword(queue: ReviewQueue) -> None:
    """The labels that were given here go with the new wording. Other queues' stay with the old."""
    own = list(queue.labels.filter(Q(queue=queue) | Q(queue=None)))
    items, moves, judge = list(queue.items.all()), [], judge_of(queue)
    answers = answers_by_number(queue.run, [item.trial_number for item in items])
    for item in (each for each in items if each.trial_number in answers):
        moves.append((item.subject, _subject(queue, judge, answers[item.trial_number])))
        item.subject = moves[-1][1]
    ReviewItem.objects.bulk_update(items, ["subject"], batch_size=200)
    _copy_labels(queue, own, moves)


def _copy_labels(queue: ReviewQueue, labels: Iterable[Label], moves: list[tuple[str, str]]) -> None:
    """Each move is from one subject to another."""
    by_subject = defaultdict(list)
    for label in labels:
        by_subject[label.subject].append(label)
    copies = []
    for old, new in moves:
        for label in map(copy, by_subject[old]):
            label.pk, label.subject, label.queue = uuid4(), new, queue
            copies.append(label)
    Label.objects.bulk_create(copies, batch_size=500, ignore_conflicts=True)


def _check(queue: ReviewQueue) -> None:
    rules = {
        "size": (1 <= queue.size <= MOST_ANSWERS, f"Draw from 1 to {MOST_ANSWERS:,} answers."),
        "seed": (0 <= queue.seed <= MOST_SEED, f"A seed is from 0 to {MOST_SEED:,}."),
        "pass_mark": (0 < queue.pass_mark <= 1, "A pass mark is above 0, and at most 1."),
        "instructions": (
            len(queue.instructions) <= LONGEST_TEXT,
            f"Use at most {LONGEST_TEXT:,} characters.",
        ),
    }
    if problems := [Problem(text, (name,)) for name, (holds, text) in rules.items() if not holds]:
        raise InvalidInput(*problems)


def _lot(*parts: object) -> int:
    return int.from_bytes(blake2b(repr(parts).encode(), digest_size=8).digest())


def _draw(queue: ReviewQueue, judge: ReviewedOutput) -> list[Answer]:
    """The cases with the lowest lots, so that every start of the draw is a random sample too."""
    run = queue.run
    if run.is_active:
        raise Conflict(f"Run {run.short_id} is {run.status}: let it end first.")
    column = Rules(run.frozen).keys.index(judge.key)
    lots = (
        (_lot(queue.seed, case.name), case.position)
        for case in case_results(run, queue.target)
        if case.values[column] is not None
    )
    positions = [position for _, position in nsmallest(queue.size, lots)]
    scored = _scored_repeats(queue, judge, positions)
    trials = [
        min(scored[position], key=lambda trial: _lot(queue.seed, trial.case_name, trial.repeat))
        for position in positions
        if scored[position]
    ]
    if not trials:
        raise Conflict(f"No answer in run {run.short_id} has a score from {judge.key}.")
    answers = {answer.trial.id: answer for answer in answers_of(run, trials)}
    return [answers[trial.id] for trial in trials]


def _scored_repeats(
    queue: ReviewQueue, judge: ReviewedOutput, positions: list[int]
) -> dict[int, list[Trial]]:
    run, scored = queue.run, defaultdict(list)
    numbers = [
        run.trial_number(at, queue.target, n) for at in positions for n in range(run.repeats)
    ]
    for batch in batches(numbers):
        for trial in run.trials.filter(number__in=batch):
            if judge.score(trial) is not None:
                scored[trial.position].append(trial)
    return scored


def _enter(queue: ReviewQueue, drawn: list[Answer]) -> None:
    items = add_answers(queue, drawn)
    ranks = {answer.trial.number: rank for rank, answer in enumerate(drawn)}
    for number, item in items.items():
        item.rank = ranks.get(number)
    ReviewItem.objects.bulk_update(items.values(), ["rank"], batch_size=200)
    queue.size = len(drawn)
    queue.save(update_fields=["size"])
