"""Is the candidate better or worse than the base, and by how much?"""

from typing import Any

from evalsite.errors import InvalidInput, NotFound, suggest
from runs.results.analyses import remembered
from runs.results.changes import SCORING, Change, changes_between, kinds_of
from runs.results.differences import PairedCases
from runs.results.sides import RunSide, Side
from runs.results.tally import tidy, tidy_interval
from runs.results.wording import comparison_sentence, count
from runs.sequential.last_look import after_early_looks
from runs.statistics.paired import Difference, paired_difference, within_margin

Comparison = dict[str, Any]

# A candidate that lacks more of its results than this, and than its suite allows, is never better.
FEW_MISSING = 0.05
LISTS = ("broken", "fixed")


def pick(sides: list[Side], target: str | None) -> list[Side]:
    if not target:
        return sides
    if found := [side for side in sides if side.target == target]:
        return found
    names = [side.target for side in sides]
    raise NotFound(f"There is no target '{target}' among {_names(names)}.{suggest(target, names)}")


def pair_sides(
    bases: list[Side], candidates: list[Side], *, picked: bool
) -> list[tuple[Side, Side]]:
    names = pair_names([s.target for s in bases], [s.target for s in candidates], picked=picked)
    return [(b, c) for c in candidates for b in bases if (b.target, c.target) in names]


def pair_names(bases: list[str], candidates: list[str], *, picked: bool) -> list[tuple[str, str]]:
    """One target pairs with one, a picked target with all the others, and the rest by name."""
    if len(bases) == len(candidates) == 1 or (picked and 1 in (len(bases), len(candidates))):
        return [(base, candidate) for candidate in candidates for base in bases]
    if shared := [(name, name) for name in candidates if name in bases]:
        return shared
    raise InvalidInput(
        f"The base has {_names(bases)} and the candidate has {_names(candidates)}: no name is "
        "shared. Pick a target with RUN:TARGET."
    )


def _names(names: list[str]) -> str:
    return ", ".join(f"'{name}'" for name in names)


def check_margin(margin: float | None) -> None:
    if margin is not None and not 0 <= margin <= 1:
        raise InvalidInput(f"A margin is from 0 to 1 (0.02 is 2 points), not {margin:g}.")


def without_lists(comparison: Comparison) -> Comparison:
    return {key: value for key, value in comparison.items() if key not in LISTS}


def snapshot_changes(base: Side, candidate: Side) -> list[Change]:
    if not (isinstance(base, RunSide) and isinstance(candidate, RunSide)):
        return []
    return changes_between(base.snapshot, candidate.snapshot, (base.index, candidate.index))


def compare_sides(base: Side, candidate: Side, margin: float | None = None) -> Comparison:
    """The comparison, with the cases that moved most under `broken` and `fixed`."""
    check_margin(margin)
    if base.run and candidate.run:
        question = ["compare", base.target, candidate.target]
        measured = remembered(
            [base.run, candidate.run], question, lambda: _measure(base, candidate)
        )
    else:
        measured = _measure(base, candidate)
    seen, at_worst = (measured.pop(key) for key in ("seen", "at_worst"))
    difference = Difference(**seen) if seen else None
    if difference and (_looked_early(candidate, base) or _looked_early(base, candidate)):
        difference = after_early_looks(difference)
    figures = base.figures(), candidate.figures()
    comparison = _headline(difference) | measured | _context(base, candidate, difference, figures)
    _keep_sequential_result(comparison, base, candidate)
    if margin is not None:
        interval = comparison["interval"]
        comparison |= {
            "margin": margin,
            "within_margin": interval and within_margin(interval, margin),
        }
    _distrust_survivors(comparison, at_worst and Difference(**at_worst), figures[1], candidate)
    comparison |= _advice(comparison, difference)
    return comparison | {"sentence": comparison_sentence(comparison)}


def _looked_early(side: Side, other: Side) -> bool:
    """A run that could have stopped when decided, and did not, has spent part of its 5%."""
    run = side.run
    if not (run and other.run and run.until_decided):
        return False
    return not run.early_stop and run.baseline_id == other.run.id


def _measure(base: Side, candidate: Side) -> dict[str, Any]:
    cases = PairedCases(base, candidate)
    seen = paired_difference(cases.pairs, cases.weights) if cases.counts["paired"] else None
    at_worst = paired_difference(cases.at_worst, cases.weights) if cases.candidate_lost else None
    return {
        "seen": seen and vars(seen),
        "at_worst": at_worst and vars(at_worst),
        "cases": cases.counts,
        "outputs": cases.output_differences(),
        "broken": cases.listed("worse"),
        "fixed": cases.listed("better"),
    }


def _headline(difference: Difference | None) -> Comparison:
    return {
        "verdict": difference.verdict if difference else "undecided",
        "difference": difference and tidy(difference.value),
        "interval": difference and tidy_interval(difference.interval),
        "p_value": difference and difference.p_value,
    }


def _context(
    base: Side, candidate: Side, difference: Difference | None, figures: tuple[dict[str, Any], ...]
) -> Comparison:
    changes = snapshot_changes(base, candidate)
    scoring = [
        change.subject
        for change in changes
        if change.kind in SCORING and change.subject not in _ONLY_THE_VERDICT
    ]
    if base.output_keys != candidate.output_keys and not scoring:
        scoring = sorted(base.output_keys ^ candidate.output_keys)
    warnings = [_DIFFERENT_RULES.format("; ".join(scoring))] if scoring else []
    for role, each in zip(("base", "candidate"), figures, strict=True):
        if errors := each["trials"]["target_errors"] + each["trials"]["metric_errors"]:
            warnings.append(f"The {role} has {count(errors, 'error')}.")
        if pending := each["trials"]["pending"]:
            warnings.append(f"The {role} has {count(pending, 'unfinished trial')}.")
    return {
        "base": _describe(base, difference.base if difference else None),
        "candidate": _describe(candidate, difference.candidate if difference else None),
        **{name: _ratio(*(each[name] for each in figures)) for name in ("cost", "latency_ms")},
        "changes": kinds_of(changes),
        "same_rules": not scoring,
        "sequential": False,
        "withheld": False,
        "warnings": warnings,
    }


_ONLY_THE_VERDICT = ("Score: threshold", "Score: max_error_rate")
_DIFFERENT_RULES = "The runs were scored by different rules ({}), which may explain a difference."


def _describe(side: Side, score: float | None) -> dict[str, Any]:
    run = side.run and str(side.run.id)
    return {"run": run, "target": side.target, "label": side.label, "score": tidy(score)}


def _ratio(base: float | None, candidate: float | None) -> dict[str, float | None]:
    change = candidate / base - 1 if base and candidate is not None else None
    return {"base": tidy(base), "candidate": tidy(candidate), "change": tidy(change)}


def _keep_sequential_result(comparison: Comparison, base: Side, candidate: Side) -> None:
    """A run that stopped when the data looked decisive can't be judged as one of a fixed size."""
    for stopped, other, sign in ((candidate, base, 1), (base, candidate, -1)):
        stop = stopped.run.early_stop if stopped.run else None
        if not stop or stop["baseline"] != (other.run and str(other.run.id)):
            continue
        if (result := stop["targets"].get(stopped.target)) and comparison["interval"]:
            low, high = sorted(sign * end for end in result["interval"])
            comparison |= {
                "verdict": "better" if low > 0 else "worse" if high < 0 else "undecided",
                "interval": [low, high],
                "p_value": result.get("p_value"),
                "sequential": True,
            }
            comparison["warnings"].append(_STOPPED_EARLY)


_STOPPED_EARLY = "The run stopped early, so the interval is the sequential test's."


def _distrust_survivors(
    comparison: Comparison, at_worst: Difference | None, figures: dict[str, Any], candidate: Side
) -> None:
    """Good news must hold even if the candidate had scored 0 wherever it has an error."""
    trials, settings = figures["trials"], candidate.rules.settings
    missing = trials["pending"] + trials["metric_errors"]
    missing += trials["target_errors"] if settings.on_error == "exclude" else 0
    many = missing > max(FEW_MISSING, settings.max_error_rate) * (
        trials["total"] - trials["skipped"]
    )
    if comparison["verdict"] == "better" and (many or (at_worst and at_worst.verdict != "better")):
        comparison |= {"verdict": "undecided", "withheld": True}
    if comparison.get("within_margin") and (
        many or (at_worst and not within_margin(at_worst.interval, comparison["margin"]))
    ):
        comparison |= {"within_margin": None, "withheld": True}
    if missing and comparison["verdict"] != "better":
        for output in comparison["outputs"].values():
            if output["verdict"] == "better":
                output["verdict"] = "undecided"
    if comparison["withheld"]:
        comparison["warnings"].append(_WITHHELD)


_WITHHELD = "The candidate's missing results could overturn this. Retry or resume it to find out."


def _advice(comparison: Comparison, difference: Difference | None) -> Comparison:
    """For an open question: what this many cases can show, and how many would settle it."""
    asked_margin = "margin" in comparison
    undecided = comparison["verdict"] == "undecided"
    is_open = comparison["within_margin"] is None if asked_margin else undecided
    if not difference or comparison["withheld"] or comparison["sequential"]:
        return {"detectable_difference": None, "cases_needed": None}
    needed = difference.cases_needed(-comparison.get("margin", 0.0)) if is_open else None
    detectable = tidy(difference.detectable) if undecided else None
    return {"detectable_difference": detectable, "cases_needed": needed}
