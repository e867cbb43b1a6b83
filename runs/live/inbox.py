"""A project's rules for conversations: how long they are kept, and what is masked."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from django.db import transaction

from evalsite.accounts import audit
from evalsite.accounts.models import Project
from evalsite.core.metrics.interface import NotScorable
from evalsite.core.metrics.patterns import check_pattern
from evalsite.core.transcript import Message
from evalsite.errors import InvalidInput, Problem
from evalsite.jsontext import as_text, cleaned
from runs.live.models import Inbox

MASKED = "[masked]"
MOST_MASKS = 20
MOST_DAYS = 36_500
MASK_TIMEOUT_S = 1


def inbox_of(project: Project) -> Inbox:
    return Inbox.objects.filter(project=project).first() or Inbox(project=project)


@contextmanager
def locked_inbox(project_id: Any) -> Iterator[Inbox]:
    with transaction.atomic():
        inbox, _ = Inbox.objects.select_for_update().get_or_create(project_id=project_id)
        yield inbox
        inbox.save()


def change_inbox(
    project: Project,
    *,
    actor: str,
    keep_days: int | None = None,
    masks: Sequence[str] | None = None,
) -> Inbox:
    """Masks apply to what comes in from now on."""
    if keep_days is not None and not 0 <= keep_days <= MOST_DAYS:
        raise InvalidInput(Problem(f"Give 0 to {MOST_DAYS:,} days.", ("keep_days",)))
    if masks is not None and len(masks) > MOST_MASKS:
        raise InvalidInput(Problem(f"Give at most {MOST_MASKS} patterns.", ("masks",)))
    for index, pattern in enumerate(masks or ()):
        try:
            compiled = check_pattern(pattern)
        except NotScorable as error:
            raise InvalidInput(Problem(f"{pattern[:80]}: {error}", ("masks", index))) from None
        if compiled is None or compiled.fullmatch("", timeout=MASK_TIMEOUT_S):
            message = f"{pattern[:80]}: it is too large, or matches where there is no text."
            raise InvalidInput(Problem(message, ("masks", index)))
    with locked_inbox(project.pk) as inbox:
        inbox.keep_days = inbox.keep_days if keep_days is None else keep_days
        inbox.masks = inbox.masks if masks is None else cleaned(list(masks))
        audit.record(actor, "update", inbox, keep_days=inbox.keep_days, masks=len(inbox.masks))
    return inbox


class Masks:
    def __init__(self, project: Project) -> None:
        import regex

        self.patterns = [regex.compile(each) for each in inbox_of(project).masks]

    def __call__(self, value: Any) -> Any:
        """The JSON value, with each match in its texts and numbers replaced."""
        if isinstance(value, dict):
            return {key: self(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self, value))
        if value is None or isinstance(value, bool):
            return value
        text = before = as_text(value)
        for pattern in self.patterns:
            try:
                text = pattern.sub(MASKED, text, timeout=MASK_TIMEOUT_S)
            except TimeoutError:
                message = f"The mask {pattern.pattern[:80]} takes too long, so nothing was stored."
                raise InvalidInput(message) from None
        return value if text == before else text

    def apply(self, messages: Sequence[Message]) -> None:
        for message in messages:
            message.content, message.reasoning = self(message.content), self(message.reasoning)
            if message.role != "tool":  # a person's name, and not a tool's
                message.name = self(message.name)
            for call in message.tool_calls:
                call["args"] = self(call["args"])
                if "raw_args" in call:
                    call["raw_args"] = self(call["raw_args"])
