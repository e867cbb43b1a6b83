"""Numbers and verdicts in words, the same in the terminal, the pages and the reports."""

from typing import Any

NO_VALUE = "—"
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


def output_change(output: dict[str, Any]) -> str:
    """An output's difference and its interval: in points, or in its own unit if it is unbounded."""
    spell = points if output["bounded"] else "{:+,.3g}".format
    low, high = map(spell, output["interval"])
    return f"{spell(output['difference'])} ({low} to {high})"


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


def trial_notes(target: dict[str, Any]) -> list[str]:
    """What became of the trials that were not plainly scored."""
    trials = target["trials"]
    errors = {f"{kind} error": trials[f"{kind}_errors"] for kind in ("target", "metric")}
    others = {state: trials[state] for state in ("pending", "skipped")}
    others |= {"refused": target["refused"], "cut off": target["cut_off"]}
    return [count(number, noun) for noun, number in errors.items() if number] + [
        f"{number:,} {state}" for state, number in others.items() if number
    ]


def trials_line(target: dict[str, Any]) -> str:
    trials = target["trials"]
    return ", ".join([f"{trials['scored']:,} of {trials['total']:,} scored", *trial_notes(target)])


def verdict_reason(target: dict[str, Any], threshold: float | None) -> str:
    """Why a target of a summary has the verdict that it has."""
    trials, score = target["trials"], target["score"]
    if trials["pending"]:
        return f"{trials['pending']:,} of {count(trials['total'], 'trial')} not finished."
    if target["verdict"] == "incomplete":
        if errors := trials["target_errors"] + trials["metric_errors"]:
            return f"{errors:,} of {count(trials['total'], 'trial')} ended in an error."
        return "There is a threshold, but no score to hold against it."
    if threshold is None:
        return "No threshold is set." if score is not None else "No metric gave a score."
    low, high = target["interval"]
    place = "meets" if target["verdict"] == "pass" else "is below"
    doubt = ", which is inside its interval" if low < threshold < high else ""
    return f"The score {place} the threshold of {threshold:g}{doubt}."


def comparison_sentence(comparison: dict[str, Any]) -> str:
    difference, cases = comparison["difference"], comparison["cases"]
    if difference is None:
        return "No case has a score in both runs, so there is nothing to compare."
    low, high = map(points, comparison["interval"])
    size = f"{points(abs(difference), '')} points {'higher' if difference > 0 else 'lower'}"
    fixed = f"{cases['better']:,} {'was' if cases['better'] == 1 else 'were'} fixed"
    clauses = [
        f"{size if difference else 'No difference'} (95% interval {low} to {high})"
        f"{_standing(comparison)}",
        f"{count(cases['worse'], 'case')} broke, {fixed}",
        _cost_clause(comparison["cost"]["change"]),
    ]
    return "; ".join(filter(None, clauses)) + "."


def _standing(comparison: dict[str, Any]) -> str:
    if "within_margin" in comparison:
        return {
            True: ", inside your margin",
            False: ", outside your margin",
            None: ", not shown to be inside your margin",
        }[comparison["within_margin"]]
    if comparison["withheld"]:
        return " on the cases that have a result"
    undecided = comparison["verdict"] == "undecided" and comparison["difference"]
    return ", too close to call" if undecided else ""


def _cost_clause(change: float | None) -> str:
    if change is None or abs(change) < 0.005:
        return ""
    return f"{-change:.0%} cheaper" if change < 0 else f"{change:.0%} more expensive"


def comparison_notes(comparison: dict[str, Any]) -> list[str]:
    """What a reader should know beside the sentence."""
    cases, notes = comparison["cases"], list(comparison["warnings"])
    if cases["unpaired"]:
        why = " changed or in one run only"
        if comparison["sequential"]:
            why = ", which the early stop skipped or which changed"
        notes.append(f"Left out: {count(cases['unpaired'], 'case')}{why}.")
    if cases["unscored"]:
        notes.append(f"Left out: {count(cases['unscored'], 'case')} with no score in one run.")
    advice = []
    if (smallest := comparison["detectable_difference"]) is not None:
        size = f"about {points(smallest, '')} points or more" if smallest < 1 else "no size"
        advice.append(f"{count(cases['paired'], 'case')} can show a difference of {size}.")
    if needed := comparison["cases_needed"]:
        advice.append(f"About {needed:,} cases would settle it.")
    return [" ".join(advice), *notes] if advice else notes
