"""A trial's steps as the conversation that they were."""

from collections.abc import Iterator
from typing import Any

from evalsite.core.spec import BUILT_IN_COLUMNS
from evalsite.jsontext import as_text
from runs.models import Run, Step
from runs.results.exports.steps import StepRecord

LONGEST_TEXT = 4000
MOST_MESSAGES = 40


def shortened(value: Any, longest: int = LONGEST_TEXT) -> str:
    text = as_text(value)
    return text if len(text) <= longest else f"{text[:longest]}… ({len(text):,} characters)"


def exchanges(run: Run, records: list[StepRecord]) -> Iterator[dict[str, Any]]:
    """For each step, what was newly said and answered. History that was sent again is left out."""
    earlier: list[tuple[str, str]] = []
    for record in records:
        step = record.step
        body = (step.sent or {}).get("body")
        messages = list(_messages(body))
        carried = step.turn and earlier and messages[: len(earlier)] == earlier
        new = messages[len(earlier) :] if carried else messages
        while carried and new and new[0][0] == "assistant":
            new = new[1:]
        earlier = messages
        if not messages and step.sent:
            new = [("request", as_text(body if body is not None else step.sent))]
        calls = step.columns.get("tool_calls")
        yield {
            "step": step,
            "title": _title(run, step, has_turns=bool(record.case.turns)),
            "said": [(role, shortened(text)) for role, text in new[-MOST_MESSAGES:]],
            "answer": shortened(step.columns.get("answer") or ""),
            "reasoning": shortened(step.columns.get("reasoning") or ""),
            "tool_calls": list(map(_call, calls[:MOST_MESSAGES]))
            if isinstance(calls, list)
            else [],
            "columns": {
                name: shortened(value, 500)
                for name, value in step.columns.items()
                if name not in BUILT_IN_COLUMNS
            },
        }


def _title(run: Run, step: Step, *, has_turns: bool) -> str:
    requests, parts = run.frozen.requests, []
    if len(requests) > 1:
        name = requests[step.request].name if step.request < len(requests) else ""
        parts.append(f"Request {step.request + 1}{f': {name}' if name else ''}")
    return " · ".join([*parts, f"Turn {step.turn + 1}"] if has_turns else parts)


def _messages(body: Any) -> Iterator[tuple[str, str]]:
    if not isinstance(body, dict):
        return
    if system := body.get("system") or body.get("instructions"):
        yield "system", _content(system)
    items = body.get("messages") or body.get("input")
    if isinstance(items, str):
        yield "user", items
    for item in items if isinstance(items, list) else ():
        if isinstance(item, dict):
            yield str(item.get("role", "assistant")), _content(item.get("content") or item)


def _content(content: Any) -> str:
    if not isinstance(content, list):
        return as_text(content)
    return "\n".join(map(_part, content))


def _part(part: Any) -> str:
    if not isinstance(part, dict):
        return as_text(part)
    return as_text(part["text"]) if "text" in part else f"[{part.get('type', 'attachment')}]"


def _call(call: Any) -> str:
    if isinstance(call, dict) and "name" in call:
        return f"{call['name']}({shortened(call.get('args', {}), 500)})"
    return shortened(call, 500)
