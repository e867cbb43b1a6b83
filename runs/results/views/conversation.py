"""A trial's steps as the conversation that they were."""

from collections.abc import Iterator
from typing import Any

from evalsite.core.spec import BUILT_IN_COLUMNS
from evalsite.core.transcript import Message
from evalsite.core.wording import ENDINGS
from evalsite.jsontext import as_text
from runs.models import Run
from runs.records import stored_steps
from runs.results.steps import StepRecord

LONGEST_TEXT = 4000
MOST_MESSAGES = 40


def shortened(value: Any, longest: int = LONGEST_TEXT) -> str:
    text = as_text(value)
    return text if len(text) <= longest else f"{text[:longest]}… ({len(text):,} characters)"


def exchanges(run: Run, records: list[StepRecord]) -> Iterator[dict[str, Any]]:
    """For each step, what was newly said and answered. History that was sent again is left out."""
    if not records:
        return
    steps = stored_steps((each.step for each in records), run.frozen, records[0].trial.target)
    earlier: list[tuple[str, str]] = []
    replied: set[str] = set()
    for record, step in zip(records, steps, strict=True):
        messages = [
            ("request" if each.is_request else each.role, _text(each)) for each in step.messages
        ]
        carried = step.turn and earlier and messages[: len(earlier)] == earlier
        carried = carried and not any(each.is_request for each in step.messages)
        new = messages[len(earlier) :] if carried else messages
        while carried and new and new[0][0] in replied:
            new = new[1:]
        earlier, replied = messages, {"assistant", *(m.role for m in step.reply)} - {"user"}
        work, after = step.around_answer
        calls = step.answer.tool_calls if work else step.columns.get("tool_calls")
        yield {
            "step": record.step,
            "title": _title(run, record, has_turns=bool(record.case.turns or steps[-1].ended)),
            "work": work,
            "after": after,
            "has_answer": len(work) < len(step.reply) or not work,
            "ending": ENDINGS.get(step.ended or ""),
            "said": [(role, shortened(text)) for role, text in new[-MOST_MESSAGES:]],
            "answer": shortened(step.columns.get("answer") or ""),
            "reasoning": shortened(step.columns.get("reasoning") or ""),
            "tool_calls": list(map(call_text, calls[:MOST_MESSAGES]))
            if isinstance(calls, list)
            else [],
            "columns": {
                name: shortened(value, 500)
                for name, value in step.columns.items()
                if name not in (*BUILT_IN_COLUMNS, "user_goal")
                and (step.ended or not steps[-1].ended)
            },
        }


def _title(run: Run, record: StepRecord, *, has_turns: bool) -> str:
    step, requests, parts = record.step, run.frozen.requests_of(record.trial.target), []
    if len(requests) > 1:
        name = requests[step.request].name if step.request < len(requests) else ""
        parts.append(f"Request {step.request + 1}{f': {name}' if name else ''}")
    return " · ".join([*parts, f"Turn {step.turn + 1}"] if has_turns else parts)


def _text(message: Message) -> str:
    return "\n".join(filter(None, [message.text, *map(call_text, message.tool_calls)]))


def call_text(call: Any) -> str:
    if isinstance(call, dict) and "name" in call:
        return f"{call['name']}({shortened(call.get('args', {}), 500)})"
    return shortened(call, 500)
