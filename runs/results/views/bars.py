"""Small SVG charts for table rows. Widths are percentages, so they fit any column."""

from collections.abc import Iterable, Sequence
from typing import Any

from django.forms.utils import flatatt
from django.utils.html import format_html
from django.utils.safestring import SafeString, mark_safe

from evalsite.core.wording import count, figure, points, span


def element(name: str, css: str, content: Any = "", **attributes: Any) -> SafeString:
    spelled = {key.replace("_", "-"): value for key, value in attributes.items()}
    return format_html(
        "<{0}{1}>{2}</{0}>", name, flatatt({"class": css or None, **spelled}), content
    )


def joined(parts: Iterable[SafeString]) -> SafeString:
    return mark_safe("".join(parts))


def percent(share: float) -> str:
    return f"{min(1, max(0, share)) * 100:.2f}%"


def svg(css: str, height: int, label: str, parts: Iterable[SafeString]) -> SafeString:
    return element("svg", css, joined(parts), height=height, role="img", aria_label=label)


def _rule(css: str, share: float, top: float, bottom: float) -> SafeString:
    return element("line", css, x1=percent(share), x2=percent(share), y1=top, y2=bottom)


def _whisker(low: float, middle: float, high: float, y: float) -> list[SafeString]:
    return [
        element("line", "spread", x1=percent(low), x2=percent(high), y1=y, y2=y),
        element("circle", "estimate", cx=percent(middle), cy=y, r=4),
    ]


def interval_bar(
    value: float | None,
    interval: Sequence[float] | None,
    threshold: float | None = None,
    tone: str = "",
) -> SafeString:
    """A score and its interval on the scale from 0 to 1."""
    if value is None or not interval:
        return SafeString()
    parts = [element("line", "track", x1="0%", x2="100%", y1=10, y2=10)]
    parts += _whisker(interval[0], value, interval[1], 10)
    if threshold is not None:
        parts.insert(1, _rule("threshold", threshold, 1, 19))
    label = f"{figure(value)}, 95% interval {span(list(interval))}"
    return svg(f"bar {tone or 'accent'}", 20, label, parts)


def score_scale(
    value: float, interval: Sequence[float], threshold: float | None, tone: str
) -> SafeString:
    """The same, large, with its axis."""
    parts = [element("line", "track", x1="0%", x2="100%", y1=30, y2=30)]
    parts += [element("text", "tick", f"{n / 4:g}", x=percent(n / 4), y=58) for n in range(5)]
    if threshold is not None:
        side = "end" if threshold > 0.9 else "start" if threshold < 0.1 else ""
        parts.append(_rule("threshold", threshold, 16, 43))
        parts.append(
            element("text", f"tick {side}", f"threshold {threshold:g}", x=percent(threshold), y=10)
        )
    parts += _whisker(interval[0], value, interval[1], 30)
    return svg(
        f"bar large {tone}", 62, f"{figure(value)}, 95% interval {span(list(interval))}", parts
    )


def difference_bar(
    difference: float, interval: Sequence[float], reach: float, tone: str
) -> SafeString:
    """A difference and its interval on the scale from -reach to +reach."""
    low, middle, high = (0.5 + x / reach / 2 for x in (interval[0], difference, interval[1]))
    parts = [_rule("zero", 0.5, -10, 30), *_whisker(low, middle, high, 10)]
    return svg(f"bar {tone}", 20, f"{points(difference)} points", parts)


def difference_scale(
    difference: float, interval: Sequence[float], margin: float | None, tone: str
) -> SafeString:
    reach = 1.15 * max(*map(abs, interval), margin or 0)
    low, middle, high = (0.5 + x / reach / 2 for x in (interval[0], difference, interval[1]))
    parts = [
        element("line", "track", x1="0%", x2="100%", y1=30, y2=30),
        _rule("zero", 0.5, 16, 43),
        element("text", "tick start", "← worse", x="0%", y=58),
        element("text", "tick", "no change", x="50%", y=58),
        element("text", "tick end", "better →", x="100%", y=58),
    ]
    if margin:
        at = 0.5 - margin / reach / 2
        parts.append(_rule("threshold", at, 16, 43))
        parts.append(element("text", "tick", f"margin {points(-margin)}", x=percent(at), y=10))
    label = f"{points(difference)} points, 95% interval {' to '.join(map(points, interval))}"
    return svg(f"bar large {tone}", 62, label, [*parts, *_whisker(low, middle, high, 30)])


def sparkline(scores: Sequence[float], width: int = 120, height: int = 28) -> SafeString:
    """On a scale of at least 20 points, so that a wobble does not look like a cliff."""
    if len(scores) < 2:
        return SafeString()
    middle, reach = (max(scores) + min(scores)) / 2, max(0.2, max(scores) - min(scores))
    places = [
        (4 + at * (width - 8) / (len(scores) - 1), height / 2 + (middle - y) / reach * (height - 8))
        for at, y in enumerate(scores)
    ]
    line = element("polyline", "", points=" ".join(f"{x:.1f},{y:.1f}" for x, y in places))
    last = element("circle", "", cx=width - 4, cy=f"{places[-1][1]:.1f}", r=3)
    label = f"The last {len(scores)} runs, from {figure(scores[0])} to {figure(scores[-1])}"
    return svg("sparkline", height, label, [line, last])


def histogram(bins: Sequence[int] | None, height: int = 26) -> SafeString:
    """How many cases have a value in each tenth from 0 to 1."""
    if not bins or not any(bins):
        return SafeString()
    bars = []
    for index, cases in enumerate(bins):
        tall = max(2, round(cases / max(bins) * height)) if cases else 1
        title = element(
            "title", "", f"{index / 10:g} to {(index + 1) / 10:g}: {count(cases, 'case')}"
        )
        place = {"x": f"{index * 10}%", "width": "8.5%", "y": height - tall, "height": tall}
        bars.append(element("rect", "bin" if cases else "bin none", title, rx=1, **place))
    return svg("histogram", height, f"Cases in each tenth: {', '.join(map(str, bins))}", bars)
