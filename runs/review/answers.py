"""A run's answers, and the identity that they keep from run to run."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from itertools import groupby
from operator import attrgetter
from typing import Any, TypeVar

import msgspec
from django.db.models import QuerySet

from evalsite.core.cases.values import CaseValue, Values
from evalsite.core.metrics.spec import SEPARATOR
from evalsite.core.spec import BODY_KINDS
from evalsite.errors import Conflict, NotFound, suggest
from evalsite.jsontext import as_text, cleaned, storable
from runs.models import Run, Step, Trial
from runs.records import fingerprint
from runs.results.steps import StepRecord, records_of

Item = TypeVar("Item")

AT_A_TIME = 500


@dataclass
class Answer:
    """All that a target said in one trial."""

    run: Run
    records: list[StepRecord]

    @property
    def trial(self) -> Trial:
        return self.records[0].trial

    @property
    def case(self) -> CaseValue:
        return self.records[0].case

    @cached_property
    def id(self) -> str:
        """The same for the same reply to the same question, however either is scored."""
        fields = self.run.frozen.request_fields
        asked = fingerprint(self.case, fields) if fields else self.case.name
        return _digest([asked, [_said(record.step) for record in self.records]])

    @property
    def question(self) -> str:
        fields = self.run.frozen.request_fields
        turns = [{k: turn[k] for k in fields if k in turn} for turn in self.case.turn_data()]
        return "\n".join(
            f"{name}: {as_text(value)}" if len(fields) > 1 else as_text(value)
            for turn in turns
            for name, value in turn.items()
        )

    @property
    def text(self) -> str:
        return "\n".join(as_text(part) for each in self.records for part in _said(each.step))


def subject_of(
    answer_id: str, turns: list[Values], snapshot: dict[str, Any], output: str, instructions: str
) -> str:
    """A hash of all that a reviewer is shown and asked: the answer and its question, the prompts
    around that, the references that the metric reads, and the queue's own question."""
    metric = next(m for m in snapshot["metrics"] if m["name"] == output.rpartition(SEPARATOR)[0])
    bound = {each["source"].get("data") for each in metric.get("inputs", {}).values()}
    fields = bound - set(snapshot.get("request_fields", ()))
    references = [{name: turn[name] for name in fields if name in turn} for turn in turns]
    prompts = [
        {part: request[part] for part in ("system", *BODY_KINDS) if part in request}
        for request in snapshot["requests"]
    ]
    return _digest([answer_id, prompts, references, instructions.split()])


def _digest(content: Any) -> str:
    encoded = msgspec.json.encode(cleaned(content), order="sorted")
    return blake2b(encoded, digest_size=16).hexdigest()


def _is_in_the_body(step: Step) -> bool:
    """As with a service whose replies have no built-in columns."""
    return step.columns.get("answer") is None and not step.columns.get("tool_calls")


def _said(step: Step) -> list[Any]:
    parts = [step.columns.get(name) for name in ("answer", "tool_calls")]
    if _is_in_the_body(step):
        reply = (step.unsent or {}).get("reply", []) if step.body is None else []
        return [reply[-1].get("content") if reply else step.body]
    return parts if parts[1] else parts[:1]


def batches(items: Sequence[Item]) -> Iterator[Sequence[Item]]:
    return (items[start : start + AT_A_TIME] for start in range(0, len(items), AT_A_TIME))


def answered_trials(run: Run) -> QuerySet[Trial]:
    return run.trials.exclude(status__in=Trial.UNANSWERED)


def answers_of(run: Run, trials: Iterable[Trial], *, payloads: bool = False) -> Iterator[Answer]:
    for batch in batches(list(trials)):
        records = list(records_of(run, list(batch), payloads=payloads))
        if not payloads and any(_is_in_the_body(each.step) for each in records):
            records = list(records_of(run, list(batch), payloads=True))
        for _, steps in groupby(records, attrgetter("trial.id")):
            yield Answer(run, list(steps))


def answers_by_number(run: Run, numbers: Sequence[int]) -> dict[int, Answer]:
    trials = (each for batch in batches(numbers) for each in run.trials.filter(number__in=batch))
    return {answer.trial.number: answer for answer in answers_of(run, trials)}


def find_answer(run: Run, number: int) -> Answer:
    """By its trial's number, with all that was sent and received."""
    trial = run.trials.filter(number=min(number, run.trials_total)).first()
    if trial is None:
        raise NotFound(f"Run {run.short_id} has no trial {number}.")
    if trial.status in Trial.UNANSWERED:
        raise Conflict(f"The case '{trial.case_name}' ended in an error, so it has no answer.")
    return next(answers_of(run, [trial], payloads=True))


def answer_to_case(run: Run, case: str, target: int = 0, repeat: int = 0) -> Answer:
    trials = run.trials.filter(target=target, case_name=storable(case))
    numbers = list(trials.order_by("number").values_list("number", flat=True))
    if not numbers:
        names = run.trials.values_list("case_name", flat=True)[:2000]
        raise NotFound(f"Run {run.short_id} has no case '{case}'.{suggest(case, names)}")
    if repeat >= len(numbers):
        raise NotFound(f"The case '{case}' has no repeat {repeat}: they are counted from 0.")
    return find_answer(run, numbers[repeat])
