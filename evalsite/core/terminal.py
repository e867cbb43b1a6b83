"""Summaries and comparisons as text for a terminal. It needs no database."""

from collections.abc import Iterator, Sequence

import click

from evalsite.core import wording
from evalsite.core.summary import (
    Comparison,
    CorrectedScore,
    FullComparison,
    OutputComparison,
    OutputSummary,
    Summary,
    TargetSummary,
)
from evalsite.core.wording import count, figure, one_line, span

LISTED_CASES = 5
_COLOURS = {
    "pass": "green",
    "better": "green",
    "fail": "red",
    "worse": "red",
    "incomplete": "yellow",
    "undecided": "yellow",
}


def summary_text(summary: Summary, corrected: Sequence[CorrectedScore] = ()) -> str:
    """In colour, which `click.echo` and `click.unstyle` take out where it doesn't belong."""
    lines = list(_heading(summary))
    for target in summary.targets:
        own = [each for each in corrected if each.target == target.name and each.corrected]
        lines += ["", *_target(target, summary.threshold, own)]
        lines += _worst_cases(target)
        if target.comparison:
            lines += ["", *(f"  {line}" for line in _comparison(target.comparison))]
        if summary.is_unpaired(target):
            lines += ["", click.style(f"  {wording.NO_PARTNER}", fg="yellow")]
    if summary.ranking:  # last, since that is what stays on the screen
        rows = [list(map(dim, wording.RANKING_HEADINGS)), *wording.ranking_rows(summary)]
        sentence = click.style(wording.ranking_sentence(summary), bold=True)
        lines += ["", f"  {sentence}", "", *table(rows)]
    return "\n".join(lines)


def comparisons_text(comparisons: Sequence[FullComparison]) -> str:
    return "\n\n".join("\n".join((*_comparison(c), *_moved(c))) for c in comparisons)


def _verdict(verdict: str | None) -> str:
    return click.style((verdict or "no verdict").upper(), fg=_COLOURS.get(verdict or ""), bold=True)


def dim(text: str) -> str:
    return click.style(text, dim=True)


def table(rows: list[list[str]], indent: str = "    ") -> Iterator[str]:
    widths = [max(len(click.unstyle(cell)) for cell in each) for each in zip(*rows, strict=True)]
    for row in rows:
        cells = (
            cell + " " * (width - len(click.unstyle(cell)))
            for cell, width in zip(row, widths, strict=True)
        )
        yield (indent + "  ".join(cells)).rstrip()


def _heading(summary: Summary) -> Iterator[str]:
    cases = summary.cases
    facts = [count(cases.selected, "case")]
    if summary.repeats > 1:
        facts.append(count(summary.repeats, "repeat"))
    left_out = {"invalid": cases.invalid, "filtered": cases.filtered}
    facts += [f"{number:,} {why}" for why, number in left_out.items() if number]
    facts += ["partial"] * bool(summary.partial)
    facts.append(f"cost {wording.money(summary.cost)}")
    name = click.style(one_line(summary.suite), bold=True)
    yield f"{name}  run {summary.id[:8]}  {summary.status}  {dim(', '.join(facts))}"
    if summary.stop_message:
        yield click.style(one_line(summary.stop_message, 500), fg="yellow")
    if summary.saved:
        saved = wording.savings_sentence(summary)
        yield f"{saved} `evalsite resume {summary.id[:8]}` plays the rest."


def _target(
    target: TargetSummary, threshold: float | None, corrected: list[CorrectedScore]
) -> Iterator[str]:
    score = click.style(figure(target.score), bold=True)
    interval = f" (95% interval {span(target.interval)})" if target.interval else ""
    yield f"  {click.style(one_line(target.name), bold=True)}  score {score}{interval}"
    verdict = _verdict("dropped" if target.dropped else target.verdict)
    yield f"  {verdict}  {wording.verdict_reason(target, threshold)}"
    yield ""
    if target.outputs:
        yield from table([_output(key, output) for key, output in target.outputs.items()])
        for each in corrected:
            value = wording.estimate(each.corrected)
            yield f"    {one_line(each.output)}  {value} once corrected"
            yield dim(f"    {wording.correction_note(each)}")
        yield ""
    yield from table(list(_facts(target)))


def _output(key: str, output: OutputSummary) -> list[str]:
    notes = [count(output.cases, "case")]
    if output.lower_is_better:
        notes.append("lower is better")
    if not output.in_score:
        notes.append("not in the score")
    if threshold := wording.own_threshold(output):
        notes.append(f"misses its {threshold}" if wording.misses_threshold(output) else threshold)
    return [one_line(key), figure(output.mean), span(output.interval), dim(", ".join(notes))]


def _facts(target: TargetSummary) -> Iterator[list[str]]:
    yield [dim("Trials"), wording.trials_line(target)]
    if activity := target.activity:
        lines = {
            "Activity": wording.activity_line(activity),
            "Tool errors": wording.tool_errors_line(activity),
            "Endings": wording.endings_line(activity),
            "User's cost": wording.money(target.costs.user) if target.costs.user else "",
        }
        yield from ([dim(name), line] for name, line in lines.items() if line)
    for rate in target.pass_rates[-1:]:
        k, flaky = rate.k, count(target.cases.flaky, "flaky case")
        rates = f"pass@{k} {figure(rate.pass_at_k)}, pass^{k} {figure(rate.pass_all_k)}"
        yield [dim("Repeats"), f"{rates}, {flaky}"]
        if earlier := target.pass_rates[:-1]:
            yield ["", ", ".join(f"pass^{e.k} {figure(e.pass_all_k)}" for e in earlier)]
    if latency := target.latency_ms:
        p50, p95, p99 = map(wording.milliseconds, (latency.p50, latency.p95, latency.p99))
        yield [dim("Latency"), f"p50 {p50}, p95 {p95}, p99 {p99}"]
    tokens = target.tokens
    if tokens.input and tokens.output is not None:
        yield [dim("Tokens"), f"{tokens.input:,} in, {tokens.output:,} out"]
    for error in target.errors:
        cause = f"{error.count:,} × {one_line(error.cause, 40)}"
        label = click.style(f"{error.kind.capitalize()} error", fg="red")
        yield [label, f"{cause}: {one_line(error.example, 160)}"]


def _worst_cases(target: TargetSummary) -> Iterator[str]:
    rows = [
        [figure(case.score), one_line(case.name, 40), dim(one_line(case.preview, 60))]
        for case in target.worst_cases
    ]
    if not rows:
        return
    yield ""
    yield f"    Worst of {count(target.cases.failing, 'failing case')}"
    yield from table(rows, indent="      ")


def _comparison(comparison: Comparison) -> Iterator[str]:
    base, candidate = (
        f"{one_line(side.label)} ({figure(side.score)})"
        for side in (comparison.base, comparison.candidate)
    )
    yield f"{candidate} against {base}, on {count(comparison.cases.paired, 'paired case')}"
    yield f"{_verdict(comparison.verdict)}  {comparison.sentence}"
    yield from (one_line(note, 400) for note in wording.comparison_notes(comparison))
    if comparison.changes:
        yield dim("Changed: " + one_line(", ".join(comparison.changes), 400))
    if comparison.outputs:
        yield ""
        yield from table([_output_change(*each) for each in comparison.outputs.items()], "  ")


def _output_change(key: str, output: OutputComparison) -> list[str]:
    means = f"{figure(output.base)} to {figure(output.candidate)}"
    verdict = click.style(output.verdict, fg=_COLOURS[output.verdict])
    return [one_line(key), means, wording.output_change(output), verdict]


def _moved(comparison: FullComparison) -> Iterator[str]:
    for kind, title in wording.MOVE_TITLES.items():
        rows = [
            [
                one_line(c.name, 60),
                f"{figure(c.base.score)} to {figure(c.candidate.score)}",
            ]
            for c in comparison.moved(kind)[:LISTED_CASES]
        ]
        if rows:
            rest = comparison.cases.moved(kind) - len(rows)
            yield from ("", f"  {title}", *table(rows))
            if rest:
                yield dim(f"    and {rest:,} more")
