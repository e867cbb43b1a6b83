"""A judge names the causes of a run's failures, and then gives each failure one."""

import asyncio
import random
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Annotated, Any

import msgspec
from django.db import transaction
from django.db.models import F
from django.utils import timezone

from evalsite.accounts import audit
from evalsite.core import explaining
from evalsite.core.metrics.interface import NotScorable
from evalsite.core.metrics.judging.judge import Judge, JudgeUsage
from evalsite.core.protocols import CHAT_PROTOCOLS
from evalsite.core.runner.pacing import TargetPacer
from evalsite.core.summary import Document, about
from evalsite.core.targets.calls import Usage
from evalsite.core.targets.client import open_client
from evalsite.core.targets.endpoint import Endpoint
from evalsite.core.targets.prices import cost_of, has_price
from evalsite.core.targets.spec import FrozenTarget
from evalsite.core.wording import money, one_line
from evalsite.errors import Conflict, EvalsiteError, InvalidInput, Problem
from evalsite.jsontext import as_text, storable
from evalsite.targets.opening import open_endpoint
from evalsite.targets.services import find_target
from runs.models import Run
from runs.results.answers import Answer, answers, reference_of
from runs.results.cases import case_results, is_stored
from runs.results.models import CaseCause, Cause, Explanation

SAMPLE = 40
BATCH = 32
AT_ONCE = 8
MOST_CAUSES = 25  # of a suite: more would only confuse a judge
_LONGEST_SAMPLE = 24_000  # characters
_CHARACTERS_A_TOKEN = 3.5


class Quote(Document):
    """What explaining would take."""

    judge: str
    cases: Annotated[int, about("Failing, and with no cause yet.")]
    calls: int
    cost: Annotated[float | None, about("A rough estimate, in US dollars. Null is unknown.")]


def usual_judge(run: Run) -> FrozenTarget | None:
    judges = [run.suite.judge and run.suite.judge.freeze(), *(m.judge for m in run.frozen.metrics)]
    return next((each for each in judges if each and each.spec.protocol in CHAT_PROTOCOLS), None)


def _judge_for(run: Run, name: str | None) -> FrozenTarget:
    judge = find_target(run.project, name).freeze() if name else usual_judge(run)
    if judge is None:
        raise InvalidInput(Problem("The suite has no judge. Name a stored model.", ("judge",)))
    if judge.spec.protocol not in CHAT_PROTOCOLS:
        raise InvalidInput(Problem(f"'{judge.name}' is not a chat model.", ("judge",)))
    return judge


def quote(run: Run, target: int, judge: str | None = None) -> Quote:
    model, waiting = _judge_for(run, judge), _waiting(run, target, unfitted_too=True)
    if not waiting:
        return Quote(model.name, 0, 0, 0.0)
    sample = _sample(run, target, waiting)
    known = _known(run).values()
    listed = sum(len(each.name + each.description) for each in known) + 600
    each = len(explaining.ASSIGNING) + listed + sum(map(len, sample)) / len(sample)
    asked = len(waiting) * each + len(explaining.NAMING) + sum(map(len, sample))
    calls = len(waiting) + 1
    usage = Usage(round(asked / _CHARACTERS_A_TOKEN / calls), round(15 + 300 / calls))
    cost = cost_of(model.spec, usage)
    return Quote(model.name, len(waiting), calls, None if cost is None else cost * calls)


def start_explaining(
    run: Run,
    target: int,
    *,
    judge: str | None = None,
    budget: float | None = None,
    actor: str,
    local: bool = False,
) -> Explanation:
    """Of the failures that have no cause yet. With `local`, the caller then calls `go_on`."""
    model = _judge_for(run, judge)
    if budget is not None and not (budget > 0 and has_price(model.spec)):
        why = "A budget is more than 0, and needs a judge whose price is known."
        raise InvalidInput(Problem(why, ("budget",)))
    open_endpoint(model, local=local)
    if not _waiting(run, target, unfitted_too=True):
        raise Conflict(f"Run {run.short_id} has no failing case that lacks a cause.")
    with transaction.atomic():
        frozen = msgspec.to_builtins(model)
        Explanation.objects.get_or_create(run=run, target=target, defaults={"judge": frozen})
        found = Explanation.objects.select_for_update().get(run=run, target=target)
        if found.is_active:
            raise Conflict(f"Run {run.short_id} is being explained already.")
        found.assigned.filter(cause=None).delete()
        found.judge, found.budget, found.spent = frozen, budget, 0.0
        found.error, found.has_named, found.worked_at = "", False, timezone.now()
        found.turn += 1
        found.save()
        audit.record(actor, "explain", run, judge=model.name)
        if not local:
            transaction.on_commit(partial(_queue, found.pk, found.turn))
    return found


def work(explanation_id: int, turn: int) -> None:
    """A worker's task. Each batch is one, so that runs get their turns between."""
    if go_on(explanation_id, turn):
        _queue(explanation_id, turn + 1)


def _queue(explanation_id: int, turn: int) -> None:
    from runs.tasks import queue_explaining  # a command has no queue

    queue_explaining(explanation_id, turn)


def go_on(explanation_id: int, turn: int, *, local: bool = False) -> bool:
    """One batch, and whether there is more. A turn is taken once, so a doubled task is free."""
    own = Explanation.objects.filter(pk=explanation_id)
    if not own.filter(turn=turn).update(turn=turn + 1, worked_at=timezone.now()):
        return False
    has_more, error = False, "It was interrupted."
    try:
        has_more, error = _Batch(own.get(), local).work(), ""
    except (EvalsiteError, NotScorable) as fault:
        error = storable(str(fault))
    finally:
        own.update(worked_at=timezone.now() if has_more else None, error=error)
    return has_more


class _Batch:
    def __init__(self, explanation: Explanation, local: bool) -> None:
        self._own, self._run, self._target = explanation, explanation.run, explanation.target
        self._judge = msgspec.convert(explanation.judge, FrozenTarget)
        self._endpoint = open_endpoint(self._judge, local=local)

    def work(self) -> bool:
        if not (waiting := _waiting(self._run, self._target)):
            return False
        if self._own.budget is not None and self._own.spent >= self._own.budget:
            raise Conflict(f"The budget of {money(self._own.budget)} is spent.")
        if not self._own.has_named:
            self._name(waiting)
            return True
        # With a budget, few calls are under way when it runs out.
        size = BATCH if self._own.budget is None else AT_ONCE
        self._assign(waiting[:size])
        return len(waiting) > size

    def _name(self, waiting: list[int]) -> None:
        known = _descriptions(_known(self._run))
        if len(known) < MOST_CAUSES:
            named = self._new_causes(_sample(self._run, self._target, waiting), known)
            new = [Cause(suite=self._run.suite, name=k, description=v) for k, v in named.items()]
            Cause.objects.bulk_create(new[: MOST_CAUSES - len(known)], ignore_conflicts=True)
        if not _known(self._run):
            raise Conflict("The judge named no cause.")
        Explanation.objects.filter(pk=self._own.pk).update(has_named=True)

    def _new_causes(self, sample: list[str], known: dict[str, str]) -> dict[str, str]:
        ((named, usage),) = self._ask([partial(explaining.name_causes, sample=sample, known=known)])
        if not isinstance(named, NotScorable):
            return named
        # The sample may be more than a small model can read.
        if len(sample) > 5 and usage.failure in (None, "bad_request", "context_length"):
            return self._new_causes(sample[: len(sample) // 2], known)
        raise named

    def _assign(self, positions: list[int]) -> None:
        known = _known(self._run)
        causes = _descriptions(known)
        read = list(answers(self._run, self._target, "failing", only=set(positions)))
        texts = (_failure_text(self._run, each) for each in read)
        replies = self._ask(
            [partial(explaining.assign_cause, failure=t, causes=causes) for t in texts]
        )
        with transaction.atomic():
            # One may have been merged into another meanwhile. Its cases are then asked again.
            standing = set(self._run.suite.causes.select_for_update().values_list("pk", flat=True))
            chosen = [
                (answer.case.position, known[name].pk if name in known else None)
                for answer, (name, usage) in zip(read, replies, strict=True)
                if not usage.failure
            ]
            CaseCause.objects.bulk_create(
                (
                    CaseCause(explanation=self._own, position=position, cause_id=cause_id)
                    for position, cause_id in chosen
                    if cause_id is None or cause_id in standing
                ),
                ignore_conflicts=True,
            )
        if faults := [reply for reply, usage in replies if usage.failure]:
            raise faults[0]
        if not read:
            raise Conflict("The run's failures can't be read.")

    def _ask(self, questions: Sequence["_Question"]) -> list[tuple[Any, JudgeUsage]]:
        replies = asyncio.run(_ask_all(self._endpoint, self._judge, questions))
        costs = [usage.cost for _, usage in replies]
        spent = sum(filter(None, costs))
        Explanation.objects.filter(pk=self._own.pk).update(
            spent=F("spent") + spent, cost=None if None in costs else F("cost") + spent
        )
        return replies


_Question = Callable[[Judge], Awaitable[Any]]


async def _ask_all(
    endpoint: Endpoint, model: FrozenTarget, questions: Sequence[_Question]
) -> list[tuple[Any, JudgeUsage]]:
    """Each one's answer, or why it has none."""
    pacer, lanes = TargetPacer(model.spec.limits), asyncio.Semaphore(AT_ONCE)
    async with open_client(endpoint, connections=AT_ONCE, pacer=pacer) as client:

        async def ask(question: _Question) -> tuple[Any, JudgeUsage]:
            judge = Judge(client)
            try:
                async with lanes:
                    return await question(judge), judge.usage
            except NotScorable as fault:
                return fault, judge.usage

        return await asyncio.gather(*map(ask, questions))


def _known(run: Run) -> dict[str, Cause]:
    return {each.name: each for each in run.suite.causes.all()}


def _descriptions(causes: dict[str, Cause]) -> dict[str, str]:
    return {name: each.description for name, each in causes.items()}


def _waiting(run: Run, target: int, *, unfitted_too: bool = False) -> list[int]:
    if not is_stored(run):
        raise Conflict(f"Run {run.short_id} has not ended.")
    read = CaseCause.objects.filter(explanation__run=run, explanation__target=target)
    done = set(
        (read.exclude(cause=None) if unfitted_too else read).values_list("position", flat=True)
    )
    return [
        each.position for each in case_results(run, target, "failing") if each.position not in done
    ]


def _sample(run: Run, target: int, waiting: list[int]) -> list[str]:
    draw = random.Random(0)
    chosen = set(draw.sample(waiting, min(SAMPLE, len(waiting))))
    texts = [_failure_text(run, each) for each in answers(run, target, "failing", only=chosen)]
    draw.shuffle(texts)
    while sum(map(len, texts)) > _LONGEST_SAMPLE:
        texts.pop()
    return texts


def _failure_text(run: Run, answer: Answer) -> str:
    record = answer.shown
    asked = (record.data.get(name) for name in run.frozen.request_fields or record.data)
    parts = {"Asked": "\n".join(as_text(each) for each in asked if each is not None)}
    scored = [each for each in run.frozen.metrics if each.name in record.scores]
    references = (reference_of(record, each) for each in scored)
    if expected := dict.fromkeys(as_text(each) for each in references if each is not None):
        parts["Expected"] = "\n".join(expected)
    parts["Answered"] = answer.text
    reasons = (score.details.get("reason") for score in record.scores.values())
    if said := [as_text(each) for each in reasons if each]:
        parts["The metrics say"] = "\n".join(said)
    return explaining.failure_text(parts)


def rename_cause(cause: Cause, name: str, *, actor: str) -> Cause | None:
    """The name of another of the suite's causes merges the two, and `other` drops this one."""
    name, old = one_line(name, 1000), cause.name
    if not 0 < len(name) <= explaining.LONGEST_NAME:
        message = f"A name has 1 to {explaining.LONGEST_NAME} characters."
        raise InvalidInput(Problem(message, ("name",)))
    with transaction.atomic():
        causes = list(cause.suite.causes.select_for_update())
        if cause not in causes:
            raise Conflict(f"'{old}' has been merged into another cause.")
        kept = {each.name.casefold(): each for each in causes}.get(name.casefold(), cause)
        audit.record(actor, "rename cause", cause.suite, before=old, after=name)
        if name.casefold() == explaining.NONE:
            CaseCause.objects.filter(cause=cause).update(cause=None)
            cause.delete()
            return None
        if kept == cause:
            kept.name = name
        else:
            CaseCause.objects.filter(cause=cause).update(cause=kept)
            kept.description = f"{kept.description} {cause.description}".strip()[:600]
            cause.delete()
        kept.save()
    return kept
