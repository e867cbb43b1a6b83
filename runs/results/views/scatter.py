"""Each target's score against what it costs, in SVG."""

from django.utils.safestring import SafeString

from evalsite.core.summary import Summary
from evalsite.core.wording import figure, milliseconds, one_line, span
from runs.results.views.bars import element, joined, percent
from runs.results.views.lines import round_ticks

_HEIGHT, _TOP, _BOTTOM = 290, 12, 42
_LINE = 13
_TONES = {"best": "good", "tied": "accent", "worse": "neutral"}


def score_against_cost(summary: Summary) -> SafeString:
    """Against the latency, where the prices are not known."""
    ranking = [each for each in summary.ranking or () if each.score is not None]
    is_priced = all(each.cost is not None for each in ranking) and any(e.cost for e in ranking)
    amounts = [(each.cost or 0) * 1000 if is_priced else each.latency_ms for each in ranking]
    if len(ranking) < 2 or None in amounts:
        return SafeString()
    title = "Cost of 1,000 trials" if is_priced else "Median latency"
    spell = "${:,.4g}".format if is_priced else milliseconds
    intervals = {each.name: each.interval or [0, 1] for each in summary.targets}
    ends = [end for each in ranking for end in intervals[each.name]]
    up = round_ticks(min(ends), max(ends), 5)
    across = round_ticks(0, max(each or 0 for each in amounts) * 1.05, 5)

    def y(score: float) -> float:
        return round(_TOP + (up[-1] - score) / (up[-1] - up[0]) * (_HEIGHT - _TOP - _BOTTOM), 1)

    parts = [element("text", "tick", title, x="50%", y=_HEIGHT - 2)]
    for tick in up:
        parts.append(element("line", "gridline", x1="0%", x2="100%", y1=y(tick), y2=y(tick)))
        parts.append(element("text", "tick end", f"{tick:g}", x=-8, y=y(tick) + 4))
    for tick in across:
        css = "tick end" if tick == across[-1] else "tick"
        parts.append(
            element("text", css, spell(tick), x=percent(tick / across[-1]), y=_HEIGHT - 24)
        )
    names = []  # drawn last, so that no point covers one
    labelled: list[tuple[float, float]] = []
    for each, amount in sorted(
        zip(ranking, amounts, strict=True), key=lambda p: -(p[0].score or 0)
    ):
        share, height = (amount or 0) / across[-1], y(each.score or 0)
        x, (low, high), line = percent(share), intervals[each.name], height + 4
        for other_share, other_line in labelled:  # One that would cover another goes below it.
            if abs(share - other_share) < 0.2 and abs(line - other_line) < _LINE:
                line = other_line + _LINE
        labelled.append((share, line))
        side, gap = ("end", -9) if share > 0.8 else ("start", 9)
        note = f"{each.name}: {figure(each.score)} ({span([low, high])}), {spell(amount)}"
        point = [
            element("title", "", note),
            element("line", "spread", x1=x, x2=x, y1=y(low), y2=y(high)),
            element("circle", "estimate", cx=x, cy=height, r=5),
        ]
        name = one_line(each.name, 30)
        names.append(element("text", f"tick name {side}", name, x=x, dx=gap, y=line))
        parts.append(element("g", _TONES[each.standing], joined(point)))
    label = f"Score against {title.lower()}"
    chart = element("svg", "", joined(parts + names), height=_HEIGHT, role="img", aria_label=label)
    return element("div", "line-chart scatter", chart)
