"""A monitor's score over time, and between two values of its conversations' metadata."""

from collections import defaultdict
from datetime import datetime, timedelta
from typing import Annotated

from django.db.models import Max, Min, Sum
from django.utils import timezone
from msgspec import Meta, Struct

from evalsite.core.statistics.drops import unpaired_difference
from evalsite.core.statistics.scores import Moments
from evalsite.core.summary import ComparisonVerdict
from evalsite.core.wording import count, figure, points
from evalsite.errors import InvalidInput, Problem, suggest
from runs.live.models import Monitor
from runs.live.watching import MOST_VALUES

MOST_STOPS = 48
MOST_SERIES = 6
HOURS_A_STOP = (1, 3, 6, 12, 24, 48, 168, 720)
_SUMS = (Sum("count"), Sum("total"), Sum("squares"))


class GroupScore(Struct):
    value: Annotated[str, Meta(description="Of the metadata key, or empty for all.")]
    conversations: int
    score: float
    interval: list[float]


class TimeScore(GroupScore):
    at: datetime
    edition: Annotated[int, Meta(description="It rises when the metrics or the judge change.")]


class MonitorTrend(Struct):
    keys: Annotated[list[str], Meta(description="The metadata that it can be split by.")]
    groups: Annotated[list[GroupScore], Meta(description="Oldest first, by today's rules.")]
    hours: Annotated[int, Meta(description="That each point covers.")]
    points: list[TimeScore]


class GroupComparison(Struct):
    by: str
    base: GroupScore
    candidate: GroupScore
    difference: float
    interval: list[float]
    verdict: ComparisonVerdict
    sentence: str


def _figures(moments: Moments) -> tuple[int, float, list[float]]:
    return moments.count, moments.mean or 0.0, list(moments.interval() or ())


def keys_of(monitor: Monitor) -> list[str]:
    keys = monitor.tallies.exclude(key="").values_list("key", flat=True).distinct()
    return sorted(keys)


def _check_key(monitor: Monitor, by: str, keys: list[str]) -> None:
    if by in monitor.wide_keys:
        message = f"'{by}' has had more than {MOST_VALUES} values in an hour, too many to split by."
        raise InvalidInput(Problem(message, ("by",)))
    if by and by not in keys:
        message = f"No scored conversation has the metadata '{by}'.{suggest(by, keys)}"
        raise InvalidInput(Problem(message, ("by",)))


def _groups(monitor: Monitor, by: str) -> dict[str, Moments]:
    rows = monitor.tallies.filter(key=by, edition=monitor.edition).values_list("value")
    ordered = rows.annotate(*_SUMS, first=Min("hour"), id_=Min("id")).order_by("first", "id_")
    return {value: Moments(n, total, squares) for value, n, total, squares, *_ in ordered}


def trend(monitor: Monitor, by: str = "", days: int = 30) -> MonitorTrend:
    """Over the `days` up to its latest score, for the most recent values of `by`."""
    _check_key(monitor, by, keys := keys_of(monitor))
    groups = dict(list(_groups(monitor, by).items())[-MOST_VALUES:])
    tallies = monitor.tallies.filter(key=by)
    last = tallies.aggregate(last=Max("hour"))["last"] or timezone.now()
    shown = tallies.filter(hour__gt=last - timedelta(days=days))
    if by:
        shown = shown.filter(value__in=list(groups)[-MOST_SERIES:])
    rows = list(shown.values_list("hour", "edition", "value", "count", "total", "squares"))
    length = (last - min((row[0] for row in rows), default=last)) / timedelta(hours=1)
    hours = next((each for each in HOURS_A_STOP if length / each < MOST_STOPS), HOURS_A_STOP[-1])
    offset = (timezone.localtime(last).utcoffset() or timedelta()).total_seconds()
    sums: dict[tuple[float, int, str], list[float]] = defaultdict(lambda: [0, 0.0, 0.0])
    for hour, edition, value, *own in rows:
        start = (hour.timestamp() + offset) // (hours * 3600) * hours * 3600 - offset
        sums[start, edition, value] = [
            a + b for a, b in zip(sums[start, edition, value], own, strict=True)
        ]
    zone = timezone.get_current_timezone()
    return MonitorTrend(
        keys,
        [GroupScore(value, *_figures(moments)) for value, moments in groups.items()],
        hours,
        [
            TimeScore(
                value, *_figures(Moments(int(n), *rest)), datetime.fromtimestamp(at, zone), edition
            )
            for (at, edition, value), (n, *rest) in sorted(sums.items())
        ],
    )


def compare_groups(monitor: Monitor, by: str, base: str, candidate: str) -> GroupComparison:
    _check_key(monitor, by, keys_of(monitor))
    groups = _groups(monitor, by)
    for side, value in (("base", base), ("candidate", candidate)):
        if value not in groups:
            message = f"By today's metrics, no conversation with {by} '{value}' has been scored."
            raise InvalidInput(Problem(message + suggest(value, groups), (side,)))
    old, new = (GroupScore(value, *_figures(groups[value])) for value in (base, candidate))
    found = unpaired_difference(groups[base], groups[candidate])
    assert found
    difference, (low, high) = found
    verdict: ComparisonVerdict = "worse" if high < 0 else "better" if low > 0 else "undecided"
    claim = "can't be told from" if verdict == "undecided" else f"is {verdict} than"
    sentence = (
        f"{candidate} {claim} {base}: {figure(new.score)} over "
        f"{count(new.conversations, 'conversation')} against {figure(old.score)} over "
        f"{old.conversations:,}, {points(difference)} points (95% interval {points(low)} to "
        f"{points(high)}). These are different conversations, so the traffic may differ too."
    )
    return GroupComparison(by, old, new, difference, [low, high], verdict, sentence)
