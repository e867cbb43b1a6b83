"""A line chart of runs, in SVG, with interval bands, a threshold and marks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import ceil, floor, log10

from django.utils.safestring import SafeString

from evalsite.core.summary import PassRate
from evalsite.core.wording import figure, span
from runs.results.views.bars import element, joined, percent

SERIES_COLOURS = 6
_TOP, _BOTTOM = 22, 24
_DATES_SHOWN = 6


@dataclass(frozen=True)
class Stop:
    """A run's place along the chart."""

    date: str
    title: str
    url: str
    changes: Sequence[str] = ()
    hollow: str = ""  # why its score is not a whole run's
    pinned: bool = False


@dataclass(frozen=True)
class Point:
    stop: int
    value: float
    interval: Sequence[float]


class LineChart:
    def __init__(
        self,
        label: str,
        stops: list[Stop],
        series: dict[str, list[Point]],
        *,
        threshold: float | None = None,
        small: bool = False,
        dates: int = 0,
    ) -> None:
        self.label, self.stops, self.series = label, stops, series
        self.threshold, self.small = threshold, small
        self.dates = dates or _DATES_SHOWN // (2 if small else 1)
        self.height = 150 if small else 280
        ends = [end for points in series.values() for point in points for end in point.interval]
        ends += [] if threshold is None else [threshold]
        self.ticks = round_ticks(min(ends, default=0), max(ends, default=1), 3 if small else 5)

    def __html__(self) -> SafeString:
        parts = [*self._axes(), *self._marks(), *self._threshold()]
        for index, (name, points) in enumerate(self.series.items()):
            drawn = joined([self._band_and_line(points), *self._dots(name, points)])
            parts.append(element("g", f"series series-{index % SERIES_COLOURS + 1}", drawn))
        chart = element(
            "svg", "", joined(parts), height=self.height, role="group", aria_label=self.label
        )
        return element("div", "line-chart", chart)

    __str__ = __html__

    def _x(self, stop: float) -> float:
        return (stop + 0.5) / len(self.stops)

    def _y(self, value: float) -> float:
        low, high = self.ticks[0], self.ticks[-1]
        return round(_TOP + (high - value) / (high - low) * (self.height - _TOP - _BOTTOM), 1)

    def _across(self, css: str, value: float) -> SafeString:
        return element("line", css, x1="0%", x2="100%", y1=self._y(value), y2=self._y(value))

    def _axes(self) -> Iterator[SafeString]:
        for tick in self.ticks:
            yield self._across("gridline", tick)
            yield element("text", "tick end", f"{tick:,g}", x=-8, y=self._y(tick) + 4)
        every = ceil(len(self.stops) / self.dates)
        for index in range(len(self.stops) - 1, -1, -every):
            place = {"x": percent(self._x(index)), "y": self.height - 4}
            yield element("text", "tick", self.stops[index].date, **place)

    def _threshold(self) -> Iterator[SafeString]:
        if self.threshold is not None:
            yield self._across("threshold", self.threshold)

    def _marks(self) -> Iterator[SafeString]:
        room = 0.0  # where the last label ended
        for index, stop in enumerate(self.stops):
            if not stop.changes:
                continue
            share, text = self._x(index - 0.5), ", ".join(stop.changes)
            x = percent(share)
            parts = [
                element("title", "", f"Changed: {text}"),
                element("line", "", x1=x, x2=x, y1=10, y2=self.height - _BOTTOM),
                element("circle", "", cx=x, cy=9, r=3),
            ]
            width = 0.02 + 0.009 * len(text)
            if not self.small and share >= room and share + width <= 1.02:
                parts.append(element("text", "tick start", text, x=x, dx=7, y=13))
                room = share + width
            yield element("g", "change", joined(parts))

    def _band_and_line(self, points: list[Point]) -> SafeString:
        """Shapes can't take percentages, so these are drawn 1,000 wide and stretched."""

        def path(values: Iterator[tuple[Point, float]]) -> str:
            return " ".join(f"{self._x(p.stop) * 1000:.1f},{self._y(value)}" for p, value in values)

        upper = path((point, point.interval[1]) for point in points)
        lower = path((point, point.interval[0]) for point in reversed(points))
        shapes = [
            element("polygon", "band", points=f"{upper} {lower}"),
            element("polyline", "line", points=path((point, point.value) for point in points)),
        ]
        box = {"viewBox": f"0 0 1000 {self.height}", "preserveAspectRatio": "none"}
        return element("svg", "", joined(shapes), width="100%", height=self.height, **box)

    def _dots(self, name: str, points: list[Point]) -> Iterator[SafeString]:
        radius = 2.5 if self.small or len(self.stops) > 60 else 4
        for point in points:
            stop = self.stops[point.stop]
            spread = f" ({span(list(point.interval))})" * (point.interval[0] < point.interval[1])
            notes = [f"{name}: {figure(point.value)}{spread}", stop.title]
            notes += filter(None, (stop.hollow, "Baseline" * stop.pinned))
            place = {"cx": percent(self._x(point.stop)), "cy": self._y(point.value)}
            parts = [element("title", "", "\n".join(notes))]
            if stop.pinned:
                parts.append(element("circle", "ring", r=radius + 4, **place))
            parts.append(
                element("circle", "dot hollow" if stop.hollow else "dot", r=radius, **place)
            )
            # The same runs are linked from the large chart, so the keyboard passes small ones by.
            yield element(
                "a", "", joined(parts), href=stop.url or None, tabindex=-1 if self.small else None
            )


def pass_curve(rates: Sequence[PassRate]) -> LineChart:
    """How the chance to pass every time falls with the number of tries."""
    stops = [
        Stop(f"pass^{each.k} {figure(each.pass_all_k)}", f"{each.k} tries", "") for each in rates
    ]
    points = [Point(at, each.pass_all_k, [each.pass_all_k] * 2) for at, each in enumerate(rates)]
    return LineChart("pass^k", stops, {"pass^k": points}, small=True, dates=5)


def round_ticks(low: float, high: float, most: int) -> list[float]:
    """Round numbers that enclose the range, in about `most` steps or fewer."""
    rough = (high - low or abs(high) or 1) / most
    unit = 10 ** floor(log10(rough))
    step = next(unit * size for size in (1, 2, 2.5, 5, 10) if unit * size >= rough)
    first = floor(low / step + 1e-9)
    last = max(first + 1, ceil(high / step - 1e-9))
    return [round(n * step, 12) for n in range(first, last + 1)]
