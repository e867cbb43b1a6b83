"""Numbers and verdicts in words, the same in the terminal, the pages and the reports."""

from msgspec import UNSET

from evalsite.core.statistics.scores import reaches
from evalsite.core.summary import (
    Activity,
    Comparison,
    CorrectedScore,
    Measure,
    Move,
    OutputComparison,
    OutputSummary,
    Slice,
    Summary,
    TargetSummary,
)

NO_VALUE = "—"
MOVE_TITLES: dict[Move, str] = {
    "broken": "Broken",
    "fixed": "Fixed",
    "lower": "Scored lower",
    "higher": "Scored higher",
}
NO_PARTNER = "There is no comparison: the baseline was deleted, or has no target of this name."


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def figure(value: float | None) -> str:
    """A score or an output."""
    if value is None:
        return NO_VALUE
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3f}"


def span(interval: list[float] | None) -> str:
    return f"{figure(interval[0])} to {figure(interval[1])}" if interval else NO_VALUE


def points(difference: float, sign: str = "+") -> str:
    """A difference of scores in hundredths, with the decimals that it takes not to look like 0."""
    size = abs(difference) * 100
    if size < 1e-9:
        return "0.0"
    return f"{difference * 100:{sign}.{1 if size >= 0.1 else 2 if size >= 0.01 else 4}f}"


def output_change(output: OutputComparison) -> str:
    """An output's difference and its interval: in points, or in its own unit if it is unbounded."""
    spell = points if output.bounded else "{:+,.3g}".format
    low, high = map(spell, output.interval)
    return f"{spell(output.difference)} ({low} to {high})"


def money(dollars: float | None) -> str:
    if dollars is None:
        return "unknown"
    digits = 2 if dollars >= 1 or not dollars else 4 if dollars >= 0.001 else 6
    return f"${dollars:,.{digits}f}"


def milliseconds(duration: float | None) -> str:
    if duration is None:
        return NO_VALUE
    return f"{duration:.0f} ms" if duration < 1000 else f"{duration / 1000:,.1f} s"


def one_line(text: str, width: int = 100) -> str:
    """Users' text, made safe for a terminal or a table: no control characters, and not long."""
    line = " ".join("".join(c if c.isprintable() else " " for c in text[: width * 4]).split())
    return line if len(line) <= width else f"{line[: width - 1]}…"


def trial_notes(target: TargetSummary) -> list[str]:
    """What became of the trials that were not plainly scored."""
    trials = target.trials
    errors = {"target error": trials.target_errors, "metric error": trials.metric_errors}
    errors["harness error"] = trials.harness_errors
    others = {"pending": trials.pending, "skipped": trials.skipped}
    others |= {"refused": target.refused, "cut off": target.cut_off}
    return [count(number, noun) for noun, number in errors.items() if number] + [
        f"{number:,} {state}" for state, number in others.items() if number
    ]


ENDINGS = {
    "done": "ended by the user",
    "gave_up": "given up by the user",
    "max_turns": "out of turns",
    "max_steps": "out of steps",
}


def activity_line(activity: Activity) -> str:
    means = {"turns": activity.turns, "steps": activity.steps, "tool calls": activity.tool_calls}
    return f"{', '.join(f'{mean:.1f} {name}' for name, mean in means.items())} a trial"


def endings_line(activity: Activity) -> str:
    return ", ".join(
        f"{n:,} {ENDINGS[why]}" for why, n in activity.endings.items() if why in ENDINGS
    )


def tool_errors_line(activity: Activity) -> str:
    return ", ".join(f"{n:,} {why.replace('_', ' ')}" for why, n in activity.tool_errors.items())


def trials_line(target: TargetSummary) -> str:
    trials = target.trials
    return ", ".join([f"{trials.scored:,} of {trials.total:,} scored", *trial_notes(target)])


def verdict_reason(target: TargetSummary, threshold: float | None) -> str:
    """Why a target of a summary has the verdict that it has."""
    trials, score, verdict = target.trials, target.score, target.verdict
    if dropped := target.dropped:
        return (
            f"Dropped after {count(dropped.after, 'case')}, as worse than {one_line(dropped.by)}."
        )
    if trials.pending:
        return f"{trials.pending:,} of {count(trials.total, 'trial')} not finished."
    if verdict == "incomplete":
        return _why_incomplete(target)
    own = {key: each for key, each in target.outputs.items() if own_threshold(each)}
    if threshold is None and not own:
        return "No threshold is set." if score is not None else "No metric gave a score."
    if verdict is None:
        return "The run stopped before it was clear whether it meets its threshold."
    reasons = [
        f"{one_line(key)} is {figure(each.mean)}, which misses its {own_threshold(each)}."
        for key, each in own.items()
        if misses_threshold(each)
    ]
    if own and not reasons:
        reasons.append("Each metric with a threshold of its own meets it.")
    if threshold is not None and score is not None and target.interval:
        low, high = target.interval
        place = "meets" if reaches(score, threshold) else "is below"
        doubt = ", which is inside its interval" if low < threshold < high else ""
        overall = f"The score {place} the threshold of {threshold:g}{doubt}."
        is_cause = verdict == "pass" or place == "is below"
        reasons.insert(0 if is_cause else len(reasons), overall)
    return " ".join(reasons)


def _why_incomplete(target: TargetSummary) -> str:
    trials, reasons = target.trials, []
    if errors := trials.errors:
        reasons.append(f"{errors:,} of {count(trials.total, 'trial')} ended in an error.")
    for name in target.unapplied_metrics or ():
        reasons.append(f"The metric '{one_line(name)}' applied to no case.")
    return " ".join(reasons) or "There is a threshold, but no score to hold against it."


def what_passes(target: TargetSummary, pass_mark: float) -> str:
    mark = f"a score of {pass_mark:g}{' or more' if pass_mark < 1 else ''}"
    if not any(map(own_threshold, target.outputs.values())):
        return f"A case passes with {mark}."
    return (
        f"A case passes if it meets each metric's threshold{f', with {mark}' if pass_mark else ''}."
    )


def own_threshold(output: OutputSummary) -> str:
    """An output's own threshold in words, or nothing."""
    if (least := output.threshold) is None or least is UNSET:
        return ""
    return f"threshold of {least:g}" + (
        f" (at most {1 - least:g})" if output.lower_is_better else ""
    )


def misses_threshold(output: OutputSummary) -> bool:
    least, mean = output.threshold, output.mean
    if least is None or least is UNSET or mean is None:
        return False
    return not reaches(1 - mean if output.lower_is_better else mean, least)


def comparison_sentence(comparison: Comparison) -> str:
    difference, cases = comparison.difference, comparison.cases
    if difference is None or comparison.interval is None:
        return "No case has a score in both runs, so there is nothing to compare."
    low, high = map(points, comparison.interval)
    size = f"{points(abs(difference), '')} points {'higher' if difference > 0 else 'lower'}"
    fixed = f"{cases.fixed:,} {'was' if cases.fixed == 1 else 'were'} fixed"
    moves = [f"{count(cases.moved('broken'), 'case')} broke", fixed]
    shifted = {"lower": cases.lower, "higher": cases.higher}
    moves += [f"{number:,} scored {way}" for way, number in shifted.items() if number]
    clauses = [
        f"{size if difference else 'No difference'} (95% interval {low} to {high})"
        f"{_caveat(comparison)}",
        ", ".join(moves),
        _cost_clause(comparison.cost.change),
    ]
    return "; ".join(filter(None, clauses)) + "." + _slices_sentence(comparison.slices or [])


def _slices_sentence(slices: list[Slice]) -> str:
    worse = [each for each in slices if each.difference < 0]
    named = [
        f"{slice_name(each)} ({points(each.difference)} points in {count(each.cases, 'case')})"
        for each in (worse or slices[::-1])[:2]
    ]
    return f" {'Worse' if worse else 'Better'} where {', and where '.join(named)}." if named else ""


def slice_name(found: Slice) -> str:
    value = one_line(found.value, 40)
    return f"{one_line(found.field, 40)} is " + (f"'{value}'" if value else "empty")


def slice_change(found: Slice) -> str:
    return f"{points(found.difference)} ({' to '.join(map(points, found.interval))})"


def _caveat(comparison: Comparison) -> str:
    if comparison.within_margin is not UNSET:
        return {
            True: ", inside your margin",
            False: ", outside your margin",
            None: ", not shown to be inside your margin",
        }[comparison.within_margin]
    if comparison.withheld or comparison.incomplete:
        return " on the cases that have a result"
    undecided = comparison.verdict == "undecided" and comparison.difference
    return ", too close to call" if undecided else ""


def _cost_clause(change: float | None) -> str:
    if change is None or abs(change) < 0.005:
        return ""
    return f"{-change:.0%} cheaper" if change < 0 else f"{change:.0%} more expensive"


def comparison_notes(comparison: Comparison) -> list[str]:
    """What a reader should know beside the sentence."""
    cases, notes = comparison.cases, list(comparison.warnings)
    if cases.unpaired:
        why = " changed or in one run only"
        if comparison.sequential:
            why = ", which the early stop skipped or which changed"
        notes.append(f"Left out: {count(cases.unpaired, 'case')}{why}.")
    if cases.unscored:
        notes.append(f"Left out: {count(cases.unscored, 'case')} with no score in one run.")
    advice = []
    if (smallest := comparison.detectable_difference) is not None:
        paired, size = count(cases.paired, "case"), f"about {points(smallest, '')} points or more"
        shown = f"can show a difference of {size}" if smallest < 1 else "can't show any difference"
        advice.append(f"{paired} {shown}.")
    if needed := comparison.cases_needed:
        advice.append(f"About {needed:,} cases would settle it.")
    return [" ".join(advice), *notes] if advice else notes


def savings_sentence(summary: Summary) -> str:
    if not (saved := summary.saved):
        return ""
    dollars = f" and about {money(saved.cost)}" if saved.cost else ""
    if summary.early_stop and summary.early_stop.baseline:
        return f"Stopping there saved {count(saved.cases, 'case')}{dollars}."
    return f"The race saved {saved.trials:,} of {count(summary.trials.total, 'trial')}{dollars}."


def ranking_sentence(summary: Summary) -> str:
    """Who is best, who can't be told from it, and which of those is cheapest."""
    assert summary.ranking
    best, *others = summary.ranking
    tied = [one_line(each.name) for each in others if each.standing == "tied"]
    if not tied:
        rest = "the other is" if len(others) == 1 else "all others are"
        return f"{one_line(best.name)} is best: {rest} shown to be worse."
    names = f"{', '.join(tied[:-1])} and {tied[-1]}" if tied[1:] else tied[0]
    names = names if len(tied) < 5 else count(len(tied), "other")
    sentence = f"{one_line(best.name)} scores highest, but {names} can't be told from it."
    cheapest = cheapest_of_several(summary)
    return sentence + (f" The cheapest of these is {one_line(cheapest)}." if cheapest else "")


def cheapest_of_several(summary: Summary) -> str | None:
    costs = {each.cost for each in summary.ranking or () if each.standing != "worse"}
    return summary.cheapest if len(costs) > 1 else None


RANKING_HEADINGS = ("Target", "Score", "Standing", "From the best", "Cost a trial", "Latency")


def ranking_rows(summary: Summary) -> list[list[str]]:
    rows = []
    for each in summary.ranking or ():
        gap = ""
        if each.difference is not None and each.interval:
            gap = f"{points(each.difference)} ({' to '.join(map(points, each.interval))})"
        cost = NO_VALUE if each.cost is None else money(each.cost)
        latency = milliseconds(each.latency_ms)
        rows.append([one_line(each.name), figure(each.score), each.standing, gap, cost, latency])
    return rows


def estimate(measure: Measure | None) -> str:
    """A value and its interval."""
    if not measure or measure.value is None:
        return NO_VALUE
    return f"{figure(measure.value)} ({span(measure.interval)})"


def correction_note(score: CorrectedScore) -> str:
    """What a corrected score rests on, or what it waits for."""
    kind = "held-out label" if score.held_out_only else "label"
    if not score.corrected:
        return f"It needs {count(score.labels_needed, f'more {kind}')}, in the queue's order."
    gap = (score.raw.value or 0.0) - (score.corrected.value or 0.0)
    lean = f"{points(abs(gap), '')} points {'higher' if gap > 0 else 'lower'}"
    by_model = score.model_labelled
    how_many = "all" if by_model == score.labels else f"{by_model:,}"
    made = f", {how_many} model-labelled" if by_model else ""
    basis = f"From {count(score.labels, kind)}{made}."
    return f"{basis} The judge's own score is {lean}." if abs(gap) >= 0.0005 else basis
