"""What a metric and its condition can read of one step."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from evalsite.core.cases.values import CaseValue
from evalsite.core.metrics.attachments import has_attachment
from evalsite.core.metrics.inputs import (
    STEP_COLUMNS,
    as_written,
    input_value,
    is_from_the_case,
    messages_in,
    obvious_source,
    origin_of,
    parameter_source,
)
from evalsite.core.metrics.interface import NotScorable
from evalsite.core.metrics.spec import (
    VARIABLE,
    FrozenMetric,
    Input,
    MetricSpec,
    Scope,
    Source,
)
from evalsite.core.protocols import get_protocol
from evalsite.core.spec import STATE, RequestSpec, column_origins
from evalsite.core.templating.expressions import compile_expression
from evalsite.core.templating.values import Attachment, Spelled
from evalsite.core.transcript import Message, PlayedStep, whole_transcript
from evalsite.errors import InvalidInput

CONTEXT = "context"
_SUMMED = ("latency_ms", "cost", "input_tokens", "output_tokens")


class StepView:
    def __init__(
        self,
        case: CaseValue,
        steps: list[PlayedStep],
        index: int,
        requests: list[RequestSpec],
        *,
        is_whole: bool = False,
    ) -> None:
        """With `is_whole`, the last step stands for the conversation that it ends."""
        self.step = _as_one(steps) if is_whole else steps[index]
        # A simulated user goes on after the case's own turns.
        self.data = (
            case.turn_data()[min(self.step.turn, len(case.turns) - 1)] if case.turns else case.data
        )
        self.is_whole, self._index = is_whole, index
        self.case = case
        self._steps = steps
        self.requests = requests

    def for_scope(self, scope: Scope | None) -> "StepView | None":
        """What a metric reads here, or None if it waits for the end of the conversation."""
        if scope == "turn" or not (scope or self._steps[-1].ended):
            return self
        if self.is_whole or self._index < len(self._steps) - 1:
            return self if self.is_whole else None
        return StepView(self.case, self._steps, self._index, self.requests, is_whole=True)

    def inputs_for(
        self,
        metric: FrozenMetric,
        files: Mapping[str, Attachment] | None = None,
        evaluated: Mapping[str, Any] | None = None,
    ) -> dict[str, Any]:
        """Raises NotScorable for a value that is missing, or can't stand for its input.

        `files` has, by input, the content of the file fields that a judge is to see, and
        `evaluated` the values of the expressions.
        """
        inputs: dict[str, Any] = {}
        for name, bound in metric.inputs.items():
            value = self._read(bound)
            if bound.source.expression is not UNSET:
                value = (evaluated or {}).get(name, UNSET)
            if name.startswith(VARIABLE) and not metric.python:
                text = self._spelling(bound.source, value) if value is not UNSET else None
                variables = inputs.setdefault("variables", {})
                variables[name[1:]] = (
                    None if value is UNSET else Spelled(value, text) if text else value
                )
                continue
            if value is UNSET or (value is None and bound.kind != "any"):
                if bound.required:
                    raise NotScorable(
                        f"The input '{name}' has no value: {origin_of(bound.source)} is empty."
                    )
                continue
            if metric.python and bound.kind == "any" and self._is_json_answer(bound.source):
                value = self.step.body
            if self.case.spellings or bound.source.written is not UNSET:
                value = as_written(metric, bound, value, self._spelling(bound.source, value))
            if metric.judged and not metric.python:
                value = self._for_judge(metric, name, value, (files or {}).get(name))
            inputs[name] = input_value(metric.type, name, bound, value)
        return inputs

    def _is_json_answer(self, source: Source) -> bool:
        """One function gets what another returned, and not its text."""
        step = self.step
        is_answer = source.response == "answer" and step.columns["answer"] == step.answer.content
        return is_answer and step.body is not None and not get_protocol(step.protocol).has_bodies

    def _spelling(self, source: Source, value: Any) -> Any:
        if source.data is not UNSET:
            return self.case.spelling_of(source.data, value)
        return None if source.written is UNSET else source.written

    def _for_judge(
        self, metric: FrozenMetric, name: str, value: Any, file: Attachment | None
    ) -> Any:
        """The value with its images and files. A verdict without them would be a guess."""
        bound = metric.inputs[name]
        column = UNSET if bound.source.response in self.step.columns else bound.source.response
        if column in ("prompt", "conversation") and _has_upload(self.step.sent or {}):
            raise NotScorable(
                "The judge can't be shown the file that the request uploads. Bind the input "
                f"'{name}' to the case's field that holds the file, or to its text."
            )
        if file:
            part = file.as_part()
            value = part["text"] if part["type"] == "text" else [part]
        elif column == "prompt" and has_attachment(asked := [m.as_chat() for m in self._asked()]):
            value = asked
        if bound.kind in ("text", "texts") and has_attachment((messages_in(value) or [value])[-1]):
            raise NotScorable(
                f"{metric.type} reads only text, but its input '{name}' has an image or a file. "
                "Use llm_judge, which is shown them, or bind the input to a field of text."
            )
        return value

    def _asked(self) -> list[Message]:
        """The last user message, if there is one."""
        return [m for m in self.step.messages if m.role == "user"][-1:]

    def condition_data(self) -> dict[str, Any]:
        step, total = self.step, len(self.requests)
        turns = sum(each.request == step.request for each in self._steps)
        facts = {name: self._fact(name) for name in STEP_COLUMNS if name not in step.columns}
        columns = facts | step.columns
        return {
            "data": self.data,
            # A column that matched nothing is absent, so that `$exists` tells.
            "response": {name: value for name, value in columns.items() if value is not None},
            "turn": {"index": step.turn, "total": turns, "last": step.turn == turns - 1},
            "request": {
                "index": step.request,
                "total": total,
                "last": step.request == total - 1,
                "name": self.requests[step.request].name,
            },
        }

    def _read(self, bound: Input) -> Any:
        source = bound.source
        if source.response is not UNSET:
            if source.response in self.step.columns:
                return self.step.columns[source.response]
            return self._fact(source.response)
        return source.constant if source.data is UNSET else self.data.get(source.data, UNSET)

    def _fact(self, name: str) -> Any:
        if (
            name == "cost"
            and self.step.sent
            and self.step.latency_ms is None
            and not self.step.attempts
        ):
            return None  # It was reused, and what a call would cost is not known.
        if name in ("latency_ms", "first_token_ms", "cost", "input_tokens", "output_tokens"):
            return getattr(self.step, name)
        if name == "reasoning":
            return ""
        if name in (STATE, "ended"):
            return self.data.get(STATE) if name == STATE else self._steps[-1].ended
        if name == "conversation":
            return [message.as_chat() for message in self.step.messages]
        if name == "transcript":
            return [message.as_chat() for message in self.step.transcript]
        if name == "prompt":
            # An uploaded step need not say what was asked.
            return next((m.text for m in self._asked()), None) if self.step.messages else ""
        # A function's reply may have its context under any of the usual names.
        alike = obvious_source(name, (), self.step.reply_columns) if name == CONTEXT else None
        return self.step.reply_columns[alike.response] if alike and alike.response else UNSET


def _as_one(steps: list[PlayedStep]) -> PlayedStep:
    """The last answer, after all that led to it, with all the calls and the sums of the figures."""
    last, messages = steps[-1], whole_transcript(steps)
    answer = max((at for at, each in enumerate(messages) if each.role == "assistant"), default=0)
    made = (each.columns.get("tool_calls") for each in steps)
    calls = [
        call
        for each in made
        for call in (each if isinstance(each, list) else [each] if each else [])
    ]
    figures = {name: [getattr(each, name) for each in steps] for name in _SUMMED}
    return replace(
        last,
        messages=messages[:answer],
        reply=messages[answer:],
        columns=last.columns | {"tool_calls": calls},
        **{name: None if None in parts else sum(parts) for name, parts in figures.items()},
    )


def checks_in(
    case: CaseValue, data: dict[str, Any], metric: FrozenMetric
) -> tuple[Any, str | None]:
    source = metric.inputs["checks"].source
    if source.data is UNSET:
        return source.constant or None, None
    return data.get(source.data), case.spelling_of(source.data, data.get(source.data))


def _has_upload(sent: dict[str, Any]) -> bool:
    """Of a multipart request's files, only the names are kept."""
    is_multipart = str(sent.get("headers", {}).get("content-type")).startswith("multipart/")
    parts = sent["body"].values() if is_multipart and isinstance(sent.get("body"), dict) else ()
    return any(isinstance(part, dict) and "filename" in part for part in parts)


def reply_columns(metrics: list[MetricSpec], fields: Collection[str]) -> list[str]:
    """The names that the metrics read and that nothing else has, which a `Reply` may bring."""
    names = [] if obvious_source(CONTEXT, fields, ()) else [CONTEXT]
    for metric in metrics:
        names += [each.response for each in metric.inputs.values() if each.response is not UNSET]
        texts = [metric.condition, *(each.expression for each in metric.inputs.values())]
        for text in (*texts, metric.type == "expression" and metric.config.get("value")):
            with suppress(InvalidInput):
                reads = compile_expression(text).reads if isinstance(text, str) else ()
                names += [path[1] for path in sorted(reads) if path[0] == "response" and path[1:]]
        names += [
            name
            for name in (metric.signature.names if metric.signature else ())
            if not parameter_source(name, fields, ()) and not is_from_the_case(name, fields)
        ]
    return [name for name in dict.fromkeys(names) if name not in STEP_COLUMNS]


def reads_of(source: Source) -> frozenset[tuple[str, ...]]:
    """The first two names of each path that it reads, such as `("data", "expected")`."""
    if source.expression is not UNSET:
        return compile_expression(source.expression).reads
    names = {"data": source.data, "response": source.response}
    return frozenset((root, name) for root, name in names.items() if name is not UNSET)


def fields_read_by(metric: FrozenMetric, fields: Collection[str]) -> set[str]:
    """The case fields that a metric's inputs and its condition read."""
    reads = compile_expression(metric.condition).reads if metric.condition else frozenset()
    reads = reads.union(*(reads_of(each.source) for each in metric.inputs.values()))
    # A case's checks may read any of its fields.
    is_all = ("data",) in reads or metric.is_checks
    return {name for name in fields if is_all or ("data", name) in reads}


def first_request_for(metric: FrozenMetric, requests: list[RequestSpec]) -> int:
    """The first whose steps have all the columns that the metric's inputs read."""
    origins = column_origins(requests)
    reads = (path for each in metric.inputs.values() for path in reads_of(each.source))
    return max((origins.get(path[-1], 0) for path in reads if path[0] == "response"), default=0)
