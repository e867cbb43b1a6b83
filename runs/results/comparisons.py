"""Is the candidate better or worse than the base, and by how much?"""

from typing import Any

from evalsite.core.statistics.paired import Difference, paired_difference, within_margin
from evalsite.core.statistics.scores import reaches
from evalsite.core.statistics.sequential import last_look_difference, stopped_difference
from evalsite.errors import Conflict, InvalidInput, NotFound, suggest
from runs.results.analyses import remembered
from runs.results.changes import SCORING, Change, changes_between, kinds_of
from runs.results.differences import COUNTS, MOVES, PairedCases, Test
from runs.results.sides import RunSide, Side, on_equal_terms
from runs.results.tally import left_out, tidy, tidy_interval
from runs.results.wording import comparison_sentence, count

Comparison = dict[str, Any]

# Where a run lacks more of its results than this, and than its suite allows, no news is good news.
FEW_MISSING = 0.05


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
    pairs = [(b, c) for c in candidates for b in bases if (b.target, c.target) in names]
    # One target of a run against all of them means against the others.
    return [(b, c) for b, c in pairs if (b.run, b.target) != (c.run, c.target)] or pairs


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
    return {key: value for key, value in comparison.items() if key not in MOVES}


def snapshot_changes(base: Side, candidate: Side) -> list[Change]:
    if not (isinstance(base, RunSide) and isinstance(candidate, RunSide)):
        return []
    return changes_between(base.snapshot, candidate.snapshot, (base.index, candidate.index))


def compare_sides(base: Side, candidate: Side, margin: float | None = None) -> Comparison:
    """The comparison, with the cases that moved most under each of `MOVES`."""
    check_margin(margin)
    base, candidate = on_equal_terms(base, candidate)
    test = _test_for(base, candidate)
    if base.run and candidate.run:
        question = ["compare", base.target, candidate.target, test.__name__]
        measured = remembered(
            [base.run, candidate.run], question, lambda: _measure(base, candidate, test)
        )
    else:
        measured = _measure(base, candidate, test)
    seen, at_worst, refusal = (measured.pop(key, None) for key in ("seen", "at_worst", "refusal"))
    difference = Difference(**seen) if seen else None
    comparison = _headline(difference) | measured | _context(base, candidate, difference)
    if test is stopped_difference:
        _stopped_early(comparison, base, candidate)
    if margin is not None:
        interval = comparison["interval"]
        comparison |= {
            "margin": margin,
            "within_margin": interval and within_margin(interval, margin),
        }
    _distrust_survivors(comparison, at_worst and Difference(**at_worst), base, candidate)
    comparison |= _advice(comparison, difference)
    return comparison | {"sentence": refusal or comparison_sentence(comparison)}


def _test_for(base: Side, candidate: Side) -> Test:
    if any(side.run and side.run.early_stop for side in (base, candidate)):
        return stopped_difference
    if _looked_early(candidate, base) or _looked_early(base, candidate):
        return last_look_difference
    return paired_difference


def _looked_early(side: Side, other: Side) -> bool:
    """A run that could have stopped when decided, and did not, has spent part of its 5%."""
    run = side.run
    return bool(run and other.run and run.until_decided and run.baseline_id == other.run.id)


def _measure(base: Side, candidate: Side, test: Test) -> dict[str, Any]:
    try:
        cases = PairedCases(base, candidate)
    except Conflict as refusal:  # a judge's verdicts rest on older rules
        empty: dict[str, Any] = {move: [] for move in MOVES}
        return empty | {"cases": dict.fromkeys(COUNTS, 0), "outputs": {}, "refusal": str(refusal)}
    return {
        "seen": vars(test(cases.scores)) if cases.scores else None,
        "at_worst": vars(test(cases.at_worst)) if cases.at_worst != cases.scores else None,
        "cases": cases.counts,
        "outputs": cases.output_differences(test),
        **{move: cases.listed(move) for move in MOVES},
    }


def _headline(difference: Difference | None) -> Comparison:
    return {
        "verdict": difference.verdict if difference else "undecided",
        "difference": difference and tidy(difference.value),
        "interval": difference and tidy_interval(difference.interval),
        "p_value": difference and difference.p_value,
    }


def _context(base: Side, candidate: Side, difference: Difference | None) -> Comparison:
    changes, figures = snapshot_changes(base, candidate), (base.figures(), candidate.figures())
    scoring = [
        change.subject
        for change in changes
        if change.kind in SCORING and not change.subject.endswith(_ONLY_THE_VERDICT)
    ]
    if base.output_keys and candidate.output_keys and not scoring:
        scoring = sorted(base.output_keys ^ candidate.output_keys)
    warnings = [_DIFFERENT_RULES.format("; ".join(scoring))] if scoring else []
    for role, each in zip(("base", "candidate"), figures, strict=True):
        if errors := each["trials"]["target_errors"] + each["trials"]["metric_errors"]:
            warnings.append(f"The {role} has {count(errors, 'error')}.")
        if pending := each["trials"]["pending"]:
            warnings.append(f"The {role} has {count(pending, 'unfinished trial')}.")
        for name in each["unapplied_metrics"]:
            warnings.append(f"In the {role}, the metric '{name}' applied to no case.")
    return {
        "base": _describe(base, difference.base if difference else None),
        "candidate": _describe(candidate, difference.candidate if difference else None),
        **{name: _ratio(*(each[name] for each in figures)) for name in ("cost", "latency_ms")},
        "changes": kinds_of(changes),
        "same_rules": not scoring,
        "sequential": False,
        "withheld": False,
        "incomplete": False,
        "warnings": warnings,
    }


_ONLY_THE_VERDICT = (": threshold", ": max_error_rate")
_DIFFERENT_RULES = "The runs were scored by different rules ({}), which may explain a difference."


def _describe(side: Side, score: float | None) -> dict[str, Any]:
    run = side.run and str(side.run.id)
    return {"run": run, "target": side.target, "label": side.label, "score": tidy(score)}


def _ratio(base: float | None, candidate: float | None) -> dict[str, float | None]:
    change = candidate / base - 1 if base and candidate is not None else None
    return {"base": tidy(base), "candidate": tidy(candidate), "change": tidy(change)}


def _stopped_early(comparison: Comparison, base: Side, candidate: Side) -> None:
    """The test that stopped a run saw its cases in order, so it knows more than can be seen now."""
    comparison["sequential"] = True
    comparison["warnings"].append("A run stopped early, so the intervals are a sequential test's.")
    for stopped, other, sign in ((candidate, base, 1), (base, candidate, -1)):
        if (result := _result_of_stop(stopped, other)) and comparison["interval"]:
            low, high = sorted(sign * end for end in result["interval"])
            comparison |= {
                "verdict": "better" if low > 0 else "worse" if high < 0 else "undecided",
                "interval": [low, high],
                "p_value": result.get("p_value"),
            }
            return
    # It stopped on the answer to another question, and its other cases might settle this one.
    if candidate.run and candidate.run.early_stop and comparison["verdict"] == "undecided":
        comparison["incomplete"] = True


def _result_of_stop(stopped: Side, other: Side) -> dict[str, Any] | None:
    """What the run's test found, if it was against the other side as that stands today."""
    run, baseline = stopped.run, other.run
    if not (run and baseline and run.early_stop and run.early_stop["baseline"] == str(baseline.id)):
        return None
    began = run.going_since or run.finished_at
    is_unchanged = began and baseline.finished_at and baseline.finished_at <= began
    is_its_partner = run.baseline_target in ("", other.target) and (
        other.target == stopped.target or run.baseline_target or len(baseline.frozen.targets) == 1
    )
    return (
        run.early_stop["targets"].get(stopped.target) if is_unchanged and is_its_partner else None
    )


def _distrust_survivors(
    comparison: Comparison, at_worst: Difference | None, base: Side, candidate: Side
) -> None:
    """Good news must hold even if the candidate had scored 0 wherever it has an error."""
    missing, allowed = _share_missing(candidate), candidate.rules.settings.max_error_rate
    many = bool(candidate.figures()["unapplied_metrics"]) or any(
        not reaches(
            max(FEW_MISSING, allowed, side.rules.settings.max_error_rate), _share_missing(side)
        )
        for side in (base, candidate)
    )
    if comparison["verdict"] == "better" and (many or (at_worst and at_worst.verdict != "better")):
        comparison |= {"verdict": "undecided", "withheld": True}
    if comparison.get("within_margin") and (
        many or (at_worst and not within_margin(at_worst.interval, comparison["margin"]))
    ):
        comparison |= {"within_margin": None, "withheld": True}
    if (missing or many) and comparison["verdict"] != "better":
        for output in comparison["outputs"].values():
            if output["verdict"] == "better":
                output["verdict"] = "undecided"
    is_unfinished = candidate.figures()["trials"]["pending"]
    if comparison["verdict"] == "undecided" and not comparison.get("within_margin"):
        comparison["incomplete"] |= bool(many or is_unfinished or not reaches(allowed, missing))
    if comparison["withheld"] or comparison["incomplete"]:
        comparison["warnings"].append(_MISSING)


_MISSING = "The missing results could overturn this. Retry or resume the run that lacks them."


def _share_missing(side: Side) -> float:
    trials = side.figures()["trials"]
    missing = trials["pending"] + left_out(trials, side.rules)
    return missing / max(1, trials["total"] - trials["skipped"])


def _advice(comparison: Comparison, difference: Difference | None) -> Comparison:
    """For an open question: what this many cases can show, and how many would settle it."""
    asked_margin = "margin" in comparison
    undecided = comparison["verdict"] == "undecided"
    is_open = comparison["within_margin"] is None if asked_margin else undecided
    if not difference or any(comparison[key] for key in ("withheld", "incomplete", "sequential")):
        return {"detectable_difference": None, "cases_needed": None}
    needed = difference.cases_needed(-comparison.get("margin", 0.0)) if is_open else None
    detectable = tidy(difference.detectable) if undecided else None
    return {"detectable_difference": detectable, "cases_needed": needed}
