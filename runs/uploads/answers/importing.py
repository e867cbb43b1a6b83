"""Makes a run from a file or a list of answers, ready for its scores."""

import asyncio
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec
from django.utils import timezone

from datasets.reading import Row, RowSource
from datasets.revisions import by_id, ids_of
from datasets.services import load_cases, read_file
from evalsite.core.agents.recorded import steps_of
from evalsite.core.cases.values import CaseValue
from evalsite.core.grading import judges_of
from evalsite.core.playing import Player
from evalsite.core.protocols import get_protocol, protocol_for
from evalsite.core.protocols.reasoning import has_reasoning_mark
from evalsite.core.snapshot import Snapshot
from evalsite.core.targets.calls import Call, CallError, Reply, Usage
from evalsite.core.targets.endpoint import Endpoint
from evalsite.core.targets.spec import FrozenTarget, TargetSpec
from evalsite.core.transcript import PlayedStep
from evalsite.core.wording import count
from evalsite.errors import Conflict
from evalsite.jsontext import storable
from evalsite.targets.services import open_endpoint
from runs.engine.store import Batch, store_batch
from runs.models import Run, Slice
from runs.records import played_trial, trial_keys
from runs.results.comparisons import check_margin
from runs.services import RunOptions
from runs.services.creating import (
    check_budget,
    finish_receiving,
    freeze_for,
    new_run,
    save_planned,
    select_for,
    stand_in_target,
)
from runs.services.options import with_baseline
from runs.uploads.answers.layout import Layout, read_layout
from runs.uploads.answers.matching import Matcher
from runs.uploads.answers.rows import Answer, RowReader
from runs.uploads.answers.sheet import AnswerSheet
from suites.models import Suite
from suites.services.functions import with_current_functions

DEFAULT_TARGET = "imported"
TRIALS_AT_ONCE = 200


@dataclass(frozen=True, kw_only=True)
class AnswerOptions:
    name: str = ""
    target: str = ""  # who answered, where no column says it
    answer_column: str = ""
    only_answered: bool = False
    baseline: str | None = None
    margin: float | None = None
    budget: float | None = None


class ListedAnswers(RowSource):
    """Rows that came in a request's body. A row's line is its place in the list, from 1."""

    def __init__(self, rows: Sequence[dict[str, Any]]) -> None:
        super().__init__("answers")
        self._rows = rows

    def __iter__(self) -> Iterator[Row]:
        return (Row(line, values) for line, values in enumerate(self._rows, start=1))


def import_answers(
    suite: Suite, source: RowSource, options: AnswerOptions, *, actor: str, local: bool = False
) -> tuple[Run, list[str]]:
    """The run, and notes on how the rows were read. A `local` caller scores it with `play_here`."""
    snapshot = freeze_for_answers(with_current_functions(suite, local=local, plays=False))
    if options.budget is not None:  # only judges are paid
        check_budget(msgspec.structs.replace(snapshot, targets=[]), options.budget)
    for judge in judges_of(snapshot) if local else ():
        open_endpoint(judge)
    selection = select_for(suite, snapshot)
    selected = set(selection.ids)
    layout = read_layout(source, snapshot, options.answer_column)
    matcher = Matcher(source, layout, snapshot, _every_case(suite, snapshot), selected)
    reader = RowReader(source, layout, snapshot.requests[0].column_specs)
    with tempfile.TemporaryFile() as spool:
        sheet = AnswerSheet(source, spool, selected)
        sheet.read(reader, matcher, options.target or DEFAULT_TARGET)
        unanswered = len(selected) - len(sheet.answered)
        if options.only_answered:
            answered = [each for each in selection.ids if each in sheet.answered]
            selection = replace(selection, ids=answered, filtered=selection.filtered + unanswered)
        snapshot.targets = [_stand_in(name, snapshot) for name in sheet.targets]
        snapshot.run = msgspec.structs.replace(snapshot.run, repeats=sheet.repeats)
        run = new_run(suite, snapshot, selection, _run_options(suite, options, sheet), actor=actor)
        run.origin, run.local, run.is_receiving = Run.Origin.IMPORTED, local, True
        save_planned(run, selection.ids, Slice.Stage.SCORE)
        try:
            _store_replies(run, selection.ids, sheet)
        except BaseException:
            run.delete()
            raise
    notes = [*source.closing_notes(), *_notes(layout, matcher, sheet, unanswered, options)]
    return finish_receiving(run), list(map(storable, notes))


def freeze_for_answers(suite: Suite) -> Snapshot:
    """The suite's first target tells what a request looks like. A suite needs none for this."""
    snapshot = freeze_for(suite, RunOptions(targets=suite.targets[:1] or [stand_in_target(suite)]))
    snapshot.targets, snapshot.variants = snapshot.targets[:1], {}
    snapshot.tools, snapshot.user, snapshot.helpers = {}, None, {}
    if len(snapshot.requests) > 1:
        raise Conflict(
            f"Suite '{suite.name}' sends a chain of {len(snapshot.requests)} requests, and a row "
            "holds the answer to one. Score the answers with a suite of one request."
        )
    return snapshot


def _run_options(suite: Suite, options: AnswerOptions, sheet: AnswerSheet) -> RunOptions:
    check_margin(options.margin)
    wanted = RunOptions(name=options.name, margin=options.margin, budget=options.budget)
    return with_baseline(suite, wanted, options.baseline, list(sheet.targets))


def _every_case(suite: Suite, snapshot: Snapshot) -> Iterator[CaseValue]:
    """Also those that the run leaves out, whose rows are no mistake."""
    assert suite.dataset
    ids = ids_of(suite.dataset.cases_at(snapshot.dataset_version))
    return (revision.value() for revision in by_id(ids))


def _stand_in(name: str, snapshot: Snapshot) -> FrozenTarget:
    """No address and no model: the suite's own target gave none of these answers."""
    like = snapshot.targets[0]
    protocol: Any = protocol_for(like.spec, snapshot.requests[0].path).name
    spec = TargetSpec(name=name, protocol=protocol, signature=like.spec.signature)
    return FrozenTarget(str(uuid.uuid4()), name, spec, like.project_id)


def _store_replies(run: Run, case_ids: Sequence[int], sheet: AnswerSheet) -> None:
    player = Player(run.frozen, read_file)
    size = max(1, TRIALS_AT_ONCE // run.trials_per_case)

    async def replay_all(first: int, cases: list[CaseValue]) -> Batch:
        batch = Batch()
        for position, case in enumerate(cases, first):
            for place in trial_keys(run, position, case):
                answers = sheet.answers(case.id, place.target, place.repeat)
                steps = await replay(player, case, run.frozen.targets[place.target].spec, answers)
                batch.played.append(played_trial(run, place, case, steps, None))
        return batch

    with asyncio.Runner() as runner:
        for first in range(0, len(case_ids), size):
            batch = runner.run(replay_all(first, load_cases(case_ids[first : first + size])))
            store_batch(run.id, batch, paid=False)
            Run.objects.filter(id=run.id).update(updated_at=timezone.now())  # not abandoned


def _notes(
    layout: Layout, matcher: Matcher, sheet: AnswerSheet, unanswered: int, options: AnswerOptions
) -> Iterator[str]:
    column = layout.answer or layout.messages
    read_from = [column] if column else layout.columns.values()
    yield (
        f"Read {count(sheet.count, 'answer')} from {_quoted(read_from)}, "
        f"matched to cases by {_quoted(matcher.matched_by)}."
    )
    if unanswered:
        fate = "Left out" if options.only_answered else "Counted as errors"
        yield f"{fate}: {count(unanswered, 'case')} with no answer."
    if sheet.empty:
        yield f"Scored as empty text: {count(sheet.empty, 'empty answer')}."
    if sheet.indented == sheet.count:
        yield "Every answer begins with a space, which is kept. Is there one after each separator?"
    if sheet.passed_over:
        yield f"Passed over: {count(sheet.passed_over, 'row')} for invalid or filtered cases."
    if layout.unread:
        yield f"Not read: {_quoted(layout.unread[:10])}{' and more' * (len(layout.unread) > 10)}."


def _quoted(names: Iterable[str]) -> str:
    return ", ".join(f"'{name}'" for name in names)


class _Recording:
    """Stands where a target's client would."""

    def __init__(self, spec: TargetSpec, answers: list[Answer]) -> None:
        self.endpoint = Endpoint(spec)
        self._answers = iter(answers)

    async def send(self, call: Call) -> Reply:
        sent: dict[str, Any] = (
            {"tool": call.tool, "arguments": call.arguments}
            if call.tool
            else {"body": call.form or call.json}
        )
        answer = next(self._answers, None)
        if answer is None:
            raise CallError("no_answer", "No answer was imported.", sent=sent)
        if answer.error:
            raise CallError("imported_error", answer.error, sent=sent)
        figure = answer.figures.get
        reply = Reply(
            sent=sent,
            text=answer.text,
            columns=answer.columns,
            usage=Usage(figure("input_tokens"), figure("output_tokens")),
            cost=figure("cost"),
            latency_ms=figure("latency_ms"),
        )
        if has_reasoning_mark(answer.text):  # Otherwise JSON keeps its spelling.
            protocol = get_protocol(self.endpoint.spec.protocol)
            read = protocol.read(protocol.body_saying(answer.text))
            reply.text, reply.reasoning = read.text, read.reasoning
        return reply


async def replay(
    player: Player, case: CaseValue, spec: TargetSpec, answers: list[Answer]
) -> list[PlayedStep]:
    if answers and (whole := answers[0]).messages:
        return player.reread(
            steps_of(whole.messages, PlayedStep(reply_columns=whole.columns, **whole.figures))
        )
    steps = await player.play(case, _Recording(spec, answers))
    if steps[-1].error and len(steps) <= len(answers):
        steps[-1].latency_ms = answers[len(steps) - 1].figures.get("latency_ms")
    return steps
