"""Adds a monitor's new scores to its sums, and rings when they have dropped."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime

import msgspec
from django.utils import timezone

from evalsite.accounts import audit
from evalsite.core.wording import count, figure
from evalsite.jsontext import as_text
from runs.live.models import Monitor, Rating, Tally
from runs.live.receiving import LONGEST_TAG
from runs.live.webhooks import notify

RECENT = 200
MOST_VALUES = 20  # of one key in one hour
MOST_KEYS = 50


def take_scores(monitor: Monitor, edition: int, ratings: Sequence[Rating]) -> None:
    """In the order in which their conversations came."""
    watch = monitor.watch
    for rating in ratings:
        assert rating.score is not None
        monitor.scored += 1
        rating.number = monitor.scored
        if edition != monitor.edition:  # Its rules changed while the run was going.
            continue
        had_dropped = watch.has_dropped
        watch.add(rating.score)
        monitor.recent.append(rating.score)
        if watch.recent_count == 1:
            monitor.low_from, monitor.low_since = rating.number, rating.conversation.started_at
        if watch.has_dropped != had_dropped:
            monitor.watch_state = msgspec.to_builtins(watch)
            _tell(monitor)
    monitor.watch_state, monitor.recent = msgspec.to_builtins(watch), monitor.recent[-RECENT:]
    _add_to_tallies(monitor, edition, ratings)


def alarm_sentence(monitor: Monitor) -> str:
    if not (alarm := monitor.alarm):
        return ""
    began = timezone.localtime(alarm["began_at"])
    return (
        f"The score has dropped from {figure(alarm['reference'])} to {figure(alarm['score'])}, "
        f"over {count(alarm['conversations'], 'conversation')} "
        f"since about {began.day} {began:%b %H:%M}."
    )


def _tell(monitor: Monitor) -> None:
    has_dropped = monitor.watch.has_dropped
    monitor.rang_at = timezone.now() if has_dropped else None
    event, text = "dropped", alarm_sentence(monitor)
    if not has_dropped:
        event, text = "recovered", "The score is back at its reference."
    audit.record("monitor", event, monitor, **monitor.alarm or {})
    facts = {"monitor": {"id": monitor.pk, "name": monitor.name}, "alarm": monitor.alarm}
    notify(
        monitor,
        f"monitor.{event}",
        f"{monitor.name}: {text}",
        f"live/monitors/{monitor.pk}/",
        facts,
    )


def _add_to_tallies(monitor: Monitor, edition: int, ratings: Sequence[Rating]) -> None:
    scores: dict[tuple[str, datetime, str], list[float]] = defaultdict(list)
    for rating in ratings:
        conversation = rating.conversation
        hour = conversation.started_at.astimezone(UTC).replace(minute=0, second=0, microsecond=0)
        scores["", hour, ""].append(rating.score or 0.0)
        for key, value in conversation.metadata.items():
            is_plain = isinstance(value, str | int | float) and 0 < len(key) <= LONGEST_TAG
            if is_plain and key not in monitor.wide_keys:
                scores[key, hour, as_text(value)[:LONGEST_TAG]].append(rating.score or 0.0)
    stored = monitor.tallies.filter(
        edition=edition, key__in={at[0] for at in scores}, hour__in={at[1] for at in scores}
    )
    tallies = {(each.key, each.hour, each.value): each for each in stored}
    values = Counter(at[:2] for at in {*tallies, *scores})
    if wide := {key for (key, _), number in values.items() if number > MOST_VALUES}:
        monitor.wide_keys = [*monitor.wide_keys, *sorted(wide)][-MOST_KEYS:]
        monitor.tallies.filter(key__in=wide).delete()
    changed = []
    for (key, hour, value), own in scores.items():
        if key not in wide:
            old = tallies.get((key, hour, value)) or Tally()
            new = Tally(monitor=monitor, edition=edition, key=key, hour=hour, value=value)
            new.count, new.total = old.count + len(own), old.total + sum(own)
            new.squares = old.squares + sum(each * each for each in own)
            changed.append(new)
    Tally.objects.bulk_create(
        changed,
        update_conflicts=True,
        update_fields=["count", "total", "squares"],
        unique_fields=["monitor", "key", "hour", "edition", "value"],
    )
