"""Joins the parts of traces into conversations. The order in which they came doesn't matter."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import groupby, islice
from typing import Any

from msgspec.structs import replace

from evalsite.core.traces.parts import Part
from evalsite.core.transcript import Message

MAX_DEPTH = 200
NO_CONTENT = (
    "Its traces hold no text of the messages, so it is not scored. With OpenTelemetry's own "
    "instrumentations, set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=span_only and "
    "OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental, or send the logs too."
)
CUT_OFF = (
    "Its messages were cut off on the way, so it is not scored. Raise "
    "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT."
)


@dataclass
class Recorded:
    """A conversation, however it came."""

    conversation_id: str
    messages: list[Message]
    metadata: dict[str, Any] = field(default_factory=dict)
    started_at: float | None = None  # seconds since 1970
    input_tokens: int | None = None
    output_tokens: int | None = None
    model_calls: int | None = None
    problem: str = ""  # why it can't be scored


class Trace:
    def __init__(self, trace_id: str, parts: Iterable[Part]) -> None:
        self.id = trace_id
        ordered = sorted(parts, key=lambda part: (part.start, part.place, part.span))
        self.spans = {part.span: replace(part) for part in ordered if part.kind != "event"}
        events = defaultdict(list)
        for part in (each for each in ordered if each.kind == "event"):
            events[part.span].append(part)
        for span_id, own in events.items():
            self._add_events(span_id, own)
        self.calls = self._innermost_calls()
        named = (each.conversation for each in (*self.calls, *self.spans.values()))
        self._usual = next(filter(None, named), trace_id)

    def conversation_of(self, span_id: str) -> str:
        span = self.spans[span_id]
        named = (each.conversation for each in (span, *self.above(span)))
        return next(filter(None, named), self._usual)

    def above(self, span: Part) -> Iterator[Part]:
        def parents() -> Iterator[Part]:
            current = span
            while parent := self.spans.get(current.parent):
                yield (current := parent)

        return islice(parents(), MAX_DEPTH)  # Parents may form a circle.

    def _add_events(self, span_id: str, events: list[Part]) -> None:
        span = self.spans.get(span_id)
        if span is None or span.kind != "model":
            # The model's own span is still to come, or its library makes none.
            for index, group in enumerate(_calls_in(events)):
                call = Part("model", f"{span_id}-{index}", group[0].start, parent=span_id)
                self.spans[call.span] = _filled(call, group)
            self.spans.setdefault(span_id, Part("other", span_id, events[0].start))
        else:
            _filled(span, events)

    def _innermost_calls(self) -> list[Part]:
        """Two instrumentations at once record each call twice, one inside the other."""
        calls = [each for each in self.spans.values() if each.kind == "model"]
        inside = defaultdict(list)
        for call in calls:
            outer = next((each for each in self.above(call) if each.kind != "other"), None)
            if outer and outer.kind == "model":
                inside[outer.span].append(call)
        for outer in (each for each in calls if len(inside.get(each.span, ())) == 1):
            _filled(inside[outer.span][0], [outer])
        found = (each for each in calls if each.span not in inside)
        return sorted(found, key=lambda call: (call.start, len(call.inputs), call.span))


def _calls_in(events: list[Part]) -> list[list[Part]]:
    groups: list[list[Part]] = [[]]
    for event in events:
        groups[-1].append(event)
        if event.outputs:
            groups.append([])
    return [each for each in groups if each]


def _filled(call: Part, others: list[Part]) -> Part:
    """The call, with what it lacks taken from other records of it."""
    if not _has_content(call):
        call.inputs = [message for each in others for message in each.inputs] or call.inputs
        call.outputs = [message for each in others for message in each.outputs] or call.outputs
    for each in others:
        call.conversation, call.model = (
            call.conversation or each.conversation,
            call.model or each.model,
        )
        call.metadata = each.metadata | call.metadata
        if call.input_tokens is None:
            call.input_tokens, call.output_tokens = each.input_tokens, each.output_tokens
    return call


def _has_content(call: Part) -> bool:
    is_asked = any(each.content for each in call.inputs if each.role != "assistant")
    return is_asked and bool(call.outputs or call.error is not None)


def conversations_in(traces: Iterable[Trace]) -> Iterator[Recorded]:
    found: Mapping[str, list[tuple[Trace, Part]]] = defaultdict(list)
    for trace in traces:
        for call in trace.calls:
            found[trace.conversation_of(call.span)].append((trace, call))
    for conversation_id, calls in found.items():
        calls.sort(key=lambda each: (each[1].start, len(each[1].inputs), each[1].span))
        yield _recorded(conversation_id, calls)


def _recorded(conversation_id: str, calls: list[tuple[Trace, Part]]) -> Recorded:
    messages: list[Message] = []
    metadata: dict[str, Any] = {}
    for trace, pairs in groupby(calls, key=lambda each: each[0]):
        own = [call for _, call in pairs]
        thread = _main_thread(trace, own)
        for call in filter(_has_content, thread):
            messages = _continued(messages, call.inputs)
            messages += call.outputs if call.error is None else []
        last = thread[-1]
        for span in (*reversed([*trace.above(last)]), last):
            metadata |= span.metadata
    traces = dict.fromkeys(trace for trace, _ in calls)
    tools = [s for trace in traces for s in trace.spans.values() if s.kind == "tool" and s.outputs]
    recorded = Recorded(
        conversation_id,
        _with_results(messages, [span.outputs[0] for span in tools]),
        ({"model": last.model} if last.model else {}) | metadata,
        started_at=calls[0][1].start / 1e9 or None,
        input_tokens=_total(call.input_tokens for _, call in calls),
        output_tokens=_total(call.output_tokens for _, call in calls),
        model_calls=len(calls),
    )
    if last.error is not None:
        recorded.problem = f"Its last call to the model failed, so it is not scored: {last.error}"
    elif not _has_content(last):
        recorded.problem = CUT_OFF if last.is_cut_off else NO_CONTENT
    return recorded


def _total(counts: Iterable[int | None]) -> int | None:
    known = [each for each in counts if each is not None]
    return sum(known) if known else None


def _main_thread(trace: Trace, calls: list[Part]) -> list[Part]:
    """Without calls on the side: a tool's own, a guard's, or one that writes a title."""
    outer = [c for c in calls if not any(each.kind == "tool" for each in trace.above(c))] or calls
    threads: list[list[Part]] = []
    for call in outer:
        said = set(map(_key, call.inputs))
        joined = (
            thread
            for thread in reversed(threads)
            if _system(thread[-1].inputs) == _system(call.inputs)
            or any(_key(each) in said for each in thread[-1].outputs)
        )
        if thread := next(joined, None):
            thread.append(call)
        else:
            threads.append([call])

    def size(thread: list[Part]) -> tuple[int, int]:
        last = thread[-1]
        history = sum(each.role != "system" for each in last.inputs)
        written = sum(len(each.text) for each in last.outputs)
        return history + len(thread), 10**9 if last.error is not None else written

    return max(threads, key=size)


def _system(messages: list[Message]) -> list[str]:
    return [each.text for each in messages if each.role == "system"]


def _key(message: Message) -> tuple[Any, ...]:
    """Libraries spell a result, and a call's arguments, anew in each call's history."""
    if message.role == "tool":
        return ("tool",)
    return message.role, message.text.strip(), *(call["name"] for call in message.tool_calls)


def _continued(known: list[Message], sent: list[Message]) -> list[Message]:
    """What is known so far, and what is new in a call, which may repeat any part of it."""
    system = [each for each in sent if each.role == "system"] or known[:1]
    system = [each for each in system if each.role == "system"]
    known, sent = ([m for m in each if m.role != "system"] for each in (known, sent))
    old, new = list(map(_key, known)), list(map(_key, sent))
    has_history = any(each.role == "assistant" for each in sent)
    if has_history and old[:2] == new[:2]:
        return system + sent  # the whole history, which also tells of edits and second tries
    sizes = range(min(len(old), len(new)), 0, -1)
    overlap = next((n for n in sizes if old[-n] == new[0] and old[-n:] == new[:n]), 0)
    if not overlap and old and old[-1] in new:  # after a summary of the earlier turns
        overlap = len(new) - new[::-1].index(old[-1])
    return system + known + sent[overlap:]


def _with_results(messages: list[Message], results: list[Message]) -> list[Message]:
    """A tool's own span has the result of a last call, and JSON where history has Python's text."""
    by_id = {each.tool_call_id: each for each in results if each.tool_call_id}
    by_name = defaultdict(list)
    for result in reversed([each for each in results if not each.tool_call_id]):
        by_name[result.name].append(result)
    whole, spare = [], dict[Any, Message]()
    for message in messages:
        own = spare.pop(message.tool_call_id, None) if message.role == "tool" else None
        if own and message.text.startswith(("{'", "[{'", "['")):
            message = replace(message, content=own.content)
        if message.role != "tool":
            spare = {}
        for call in message.tool_calls:
            waiting = by_name[call["name"]]
            if found := by_id.get(call["id"]) or (waiting.pop() if waiting else None):
                spare[call["id"]] = replace(found, tool_call_id=call["id"])
        whole.append(message)
    return whole + list(spare.values())
