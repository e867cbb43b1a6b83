"""A summary to post on a pull request."""

import re
from collections.abc import Iterable, Iterator

from evalsite.core import wording
from evalsite.core.summary import (
    COULD_NOT_TELL,
    FAILED,
    PASSED,
    Comparison,
    FullComparison,
    OutputComparison,
    OutputSummary,
    Summary,
    TargetSummary,
)
from evalsite.core.wording import figure, span
from runs.models import Run
from runs.results.summaries import summary_of

_OUTCOMES = {PASSED: "✅ passed", FAILED: "❌ failed", COULD_NOT_TELL: "⚠️ could not tell"}
_MARKUP = re.compile(r"[\\`*_\[\]<>|&~#@$!]|:(?=//)")
LISTED_CASES = 10


def stream(run: Run) -> Iterator[str]:
    yield markdown_summary(summary_of(run))


def markdown_summary(summary: Summary) -> str:
    code = summary.exit_code
    gated = summary.verdict or any(each.comparison for each in summary.targets)
    outcome = _OUTCOMES[code] if gated or code != PASSED else "no threshold or baseline"
    blocks = [f"### {_text(summary.suite)}: {outcome}"]
    if summary.stop_message:
        blocks.append(_text(summary.stop_message, 500))
    if summary.ranking:
        rows = ([_text(name), *rest] for name, *rest in wording.ranking_rows(summary))
        blocks += [
            _text(wording.ranking_sentence(summary), 1000),
            _table(wording.RANKING_HEADINGS, *rows),
        ]
    for target in summary.targets:
        blocks += _target(target, summary)
    cases = wording.count(summary.cases.selected, "case") + ", partial" * bool(summary.partial)
    cost = wording.money(summary.cost)
    blocks.append(f"<sub>evalsite run {summary.id[:8]}, {cases}, cost {cost}</sub>")
    return "\n\n".join(blocks) + "\n"


def markdown_comparison(comparison: FullComparison) -> str:
    candidate, base = _text(comparison.candidate.label), _text(comparison.base.label)
    blocks = [f"### {candidate} against {base}", *_comparison(comparison)]
    for kind, title in wording.MOVE_TITLES.items():
        if names := [_text(case.name, 60) for case in comparison.moved(kind)[:LISTED_CASES]]:
            blocks.append(f"{title}, largest changes first: {', '.join(names)}")
    return "\n\n".join(blocks) + "\n"


def _text(text: str, width: int = 100) -> str:
    """Users' text as entities, so that it makes no link, image, mention or table cell."""
    line = _MARKUP.sub(lambda found: f"&#{ord(found[0])};", wording.one_line(text, width))
    # An underscore inside a word is never markup, and names are easier to read with it.
    return re.sub(r"(?<=[^\W_])&#95;(?=[^\W_])", "_", line).replace("&#64;", "&#64;&#8203;")


def _table(*rows: Iterable[str]) -> str:
    head, *body = (list(row) for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *body))


def _target(target: TargetSummary, summary: Summary) -> Iterator[str]:
    interval = f" (95% interval {span(target.interval)})" if target.interval else ""
    yield (
        f"**{_text(target.name)}** scored **{figure(target.score)}**{interval}. "
        f"{_text(wording.verdict_reason(target, summary.threshold), 1000)} "
        f"Trials: {wording.trials_line(target)}."
    )
    if target.comparison:
        yield from _comparison(target.comparison)
    elif target.outputs:
        rows = (
            (
                _output_name(key, each),
                figure(each.mean),
                span(each.interval),
                str(each.cases),
            )
            for key, each in target.outputs.items()
        )
        yield _table(("Output", "Mean", "95% interval", "Cases"), *rows)
    if summary.is_unpaired(target):
        yield wording.NO_PARTNER
    if target.errors:
        yield "\n".join(
            f"- {error.count:,} × {error.kind} error, {_text(error.cause)}"
            for error in target.errors
        )
    if worst := target.worst_cases:
        cases = (f"{_text(case.name, 60)} ({figure(case.score)})" for case in worst)
        yield f"Worst cases: {', '.join(cases)}"


def _output_name(key: str, output: OutputSummary | OutputComparison) -> str:
    return _text(key) + " (lower is better)" * output.lower_is_better


def _comparison(comparison: Comparison) -> Iterator[str]:
    yield f"> **{comparison.verdict.capitalize()}.** {_text(comparison.sentence, 1000)}"
    if comparison.slices:
        slices = (
            (_text(wording.slice_name(each)), wording.slice_change(each), f"{each.cases:,}")
            for each in comparison.slices
        )
        yield _table(("Where it moved", "Change (95% interval)", "Cases"), *slices)
    if comparison.outputs:
        rows = (
            (
                _output_name(key, each),
                figure(each.base),
                figure(each.candidate),
                wording.output_change(each),
                each.verdict,
            )
            for key, each in comparison.outputs.items()
        )
        yield _table(("Output", "Base", "Candidate", "Change (95% interval)", "Verdict"), *rows)
    notes = wording.comparison_notes(comparison)
    notes += [f"Changed: {', '.join(comparison.changes)}."] * bool(comparison.changes)
    if notes:
        yield "\n".join(f"- {_text(note, 400)}" for note in notes)
