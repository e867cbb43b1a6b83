"""Is the candidate better or worse than the base, and by how much?"""

from collections.abc import Iterator
from functools import partial

from msgspec import Struct

from evalsite.core.statistics.paired import Difference, paired_difference, within_margin
from evalsite.core.statistics.scores import reaches
from evalsite.core.statistics.sequential import last_look_difference, stopped_difference
from evalsite.core.summary import (
    MOVES,
    ComparedTarget,
    Comparison,
    EarlyStop,
    FullComparison,
    Move,
    MovedCase,
    OutputComparison,
    PairCounts,
    Ratio,
    SequentialResult,
    Slice,
    SuiteEdit,
)
from evalsite.core.wording import comparison_sentence, count
from evalsite.errors import Conflict, InvalidInput, NotFound, suggest
from runs.results.analyses import remembered
from runs.results.changes import SCORING, USER, changes_between, kinds_of
from runs.results.compared import Figures, RunSide, Side
from runs.results.differences import PairedCases, Test
from runs.results.tally import left_out, tidy, tidy_interval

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


class _Measured(Struct):
    """What takes a pass over the cases of both runs."""

    cases: PairCounts
    moved: dict[Move, list[MovedCase]]
    outputs: dict[str, OutputComparison] = {}
    seen: Difference | None = None
    at_worst: Difference | None = None
    refusal: str = ""
    slices: list[Slice] = []


def on_equal_terms(base: Side, candidate: Side) -> tuple[Side, Side]:
    """The sides, scored by one edition of the rules."""
    if base.edition and base.edition == candidate.edition:
        return base, candidate
    from runs.results.editions import regraded  # it loads all that scoring needs

    return regraded(base, candidate), regraded(candidate, base)


def compare_sides(base: Side, candidate: Side, margin: float | None = None) -> FullComparison:
    check_margin(margin)
    edits = _edits(base, candidate)
    base, candidate = on_equal_terms(base, candidate)
    test = _test_for(base, candidate)
    measure = partial(_measure, base, candidate, test)
    if base.run and candidate.run:
        question = ["comparison", base.target, candidate.target, test.__name__]
        measured = remembered([base.run, candidate.run], question, _Measured, measure)
    else:
        measured = measure()
    comparison = _as_measured(base, candidate, measured, edits)
    if test is stopped_difference:
        _stopped_early(comparison, base, candidate)
    if margin is not None:
        comparison.margin, comparison.within_margin = margin, None
        if comparison.interval:
            low, high = comparison.interval
            comparison.within_margin = within_margin((low, high), margin)
    _distrust_survivors(comparison, measured.at_worst, base, candidate)
    if measured.seen:
        _advise(comparison, measured.seen)
    comparison.sentence = measured.refusal or comparison_sentence(comparison)
    return comparison


def _edits(base: Side, candidate: Side) -> list[SuiteEdit]:
    if not (isinstance(base, RunSide) and isinstance(candidate, RunSide)):
        return []
    return changes_between(base.snapshot, candidate.snapshot, (base.index, candidate.index))


def _test_for(base: Side, candidate: Side) -> Test:
    if any(side.run and side.run.stopped_early(side.target) for side in (base, candidate)):
        return stopped_difference
    if _looked_early(candidate, base) or _looked_early(base, candidate):
        return last_look_difference
    return paired_difference


def _looked_early(side: Side, other: Side) -> bool:
    """A run that could have stopped when decided, and did not, has spent part of its 5%."""
    run = side.run
    return bool(run and other.run and run.until_decided and run.baseline_id == other.run.id)


def _measure(base: Side, candidate: Side, test: Test) -> _Measured:
    try:
        cases = PairedCases(base, candidate)
    except Conflict as refusal:  # a judge's verdicts rest on older rules
        none = PairCounts(**dict.fromkeys(PairCounts.__struct_fields__, 0))
        return _Measured(none, {move: [] for move in MOVES}, refusal=str(refusal))
    return _Measured(
        cases=PairCounts(**cases.counts),
        moved={move: cases.listed(move) for move in MOVES},
        outputs=cases.output_differences(test),
        seen=test(cases.scores) if cases.scores else None,
        at_worst=test(cases.at_worst) if cases.at_worst != cases.scores else None,
        # A moment that a test chose may be a lucky one for a slice too.
        slices=[] if test is stopped_difference else cases.slices(),
    )


def _as_measured(
    base: Side, candidate: Side, measured: _Measured, edits: list[SuiteEdit]
) -> FullComparison:
    """Before early stops, the margin and missing results are taken into account."""
    seen, before, after = measured.seen, base.figures(), candidate.figures()
    changes = _edits(base, candidate)  # fewer than `edits`, if a side has been scored again
    scoring = [
        change.subject
        for change in changes
        if change.kind in SCORING and not change.subject.endswith(_ONLY_THE_VERDICT)
    ]
    if base.output_keys and candidate.output_keys and not scoring:
        scoring = sorted(base.output_keys ^ candidate.output_keys)
    warnings = [_DIFFERENT_RULES.format("; ".join(scoring))] if scoring else []
    if any(change.kind == USER for change in changes):
        warnings.append("The simulated users differ, which can move a score by several points.")
    return FullComparison(
        verdict=seen.verdict if seen else "undecided",
        difference=tidy(seen.value) if seen else None,
        interval=tidy_interval(seen.interval) if seen else None,
        p_value=seen.p_value if seen else None,
        cases=measured.cases,
        outputs=measured.outputs,
        base=_describe(base, seen.base if seen else None),
        candidate=_describe(candidate, seen.candidate if seen else None),
        cost=_ratio(before.cost, after.cost),
        latency_ms=_ratio(before.latency_ms, after.latency_ms),
        changes=kinds_of(changes),
        same_rules=not scoring,
        sequential=False,
        withheld=False,
        incomplete=False,
        warnings=[*warnings, *_gaps("base", before), *_gaps("candidate", after)],
        detectable_difference=None,
        cases_needed=None,
        slices=measured.slices,
        sentence="",
        broken=measured.moved["broken"],
        fixed=measured.moved["fixed"],
        lower=measured.moved["lower"],
        higher=measured.moved["higher"],
        edits=edits,
    )


def _gaps(role: str, figures: Figures) -> Iterator[str]:
    if errors := figures.trials.errors:
        yield f"The {role} has {count(errors, 'error')}."
    if pending := figures.trials.pending:
        yield f"The {role} has {count(pending, 'unfinished trial')}."
    for name in figures.unapplied_metrics:
        yield f"In the {role}, the metric '{name}' applied to no case."


_ONLY_THE_VERDICT = (": threshold", ": max_error_rate")
_DIFFERENT_RULES = "The runs were scored by different rules ({}), which may explain a difference."


def _describe(side: Side, score: float | None) -> ComparedTarget:
    run = str(side.run.id) if side.run else None
    return ComparedTarget(run, side.target, side.label, tidy(score))


def _ratio(base: float | None, candidate: float | None) -> Ratio:
    change = candidate / base - 1 if base and candidate is not None else None
    return Ratio(tidy(base), tidy(candidate), tidy(change))


def _stopped_early(comparison: Comparison, base: Side, candidate: Side) -> None:
    """The test that stopped a run saw its cases in order, so it knows more than can be seen now."""
    comparison.sequential = True
    comparison.warnings.append("A run stopped early, so the intervals are a sequential test's.")
    for stopped, other, sign in ((candidate, base, 1), (base, candidate, -1)):
        if (result := _result_of_stop(stopped, other)) and comparison.interval:
            low, high = sorted(sign * end for end in result.interval)
            comparison.verdict = "better" if low > 0 else "worse" if high < 0 else "undecided"
            comparison.interval, comparison.p_value = [low, high], result.p_value
            return
    # It stopped on the answer to another question, and its other cases might settle this one.
    if candidate.run and candidate.run.early_stop and comparison.verdict == "undecided":
        comparison.incomplete = True


def _result_of_stop(stopped: Side, other: Side) -> SequentialResult | None:
    """What the run's test found, if it was against the other side as that stands today."""
    run, baseline = stopped.run, other.run
    if not (run and baseline and run.early_stop):
        return None
    stop = EarlyStop.from_json(run.early_stop)
    began = run.going_since or run.finished_at
    is_unchanged = began and baseline.finished_at and baseline.finished_at <= began
    is_its_partner = run.baseline_target in ("", other.target) and (
        other.target == stopped.target or run.baseline_target or len(baseline.frozen.targets) == 1
    )
    is_its_test = stop.baseline == str(baseline.id) and is_unchanged and is_its_partner
    return stop.targets.get(stopped.target) if is_its_test else None


def _distrust_survivors(
    comparison: Comparison, at_worst: Difference | None, base: Side, candidate: Side
) -> None:
    """Good news must hold even if the candidate had scored 0 wherever it has an error."""
    missing, allowed = _share_missing(candidate), candidate.rules.settings.max_error_rate
    many = bool(candidate.figures().unapplied_metrics) or any(
        not reaches(
            max(FEW_MISSING, allowed, side.rules.settings.max_error_rate), _share_missing(side)
        )
        for side in (base, candidate)
    )
    if comparison.verdict == "better" and (many or (at_worst and at_worst.verdict != "better")):
        comparison.verdict, comparison.withheld = "undecided", True
    if comparison.within_margin is True and (
        many or (at_worst and not within_margin(at_worst.interval, comparison.margin or 0.0))
    ):
        comparison.within_margin, comparison.withheld = None, True
    if (missing or many) and comparison.verdict != "better":
        for output in comparison.outputs.values():
            if output.verdict == "better":
                output.verdict = "undecided"
        comparison.slices = [each for each in comparison.slices or () if each.difference < 0]
    is_unfinished = candidate.figures().trials.pending
    is_open = comparison.verdict == "undecided" and comparison.within_margin is not True
    if is_open and (many or is_unfinished or not reaches(allowed, missing)):
        comparison.incomplete = True
    if comparison.withheld or comparison.incomplete:
        comparison.warnings.append(_MISSING)


_MISSING = "The missing results could overturn this. Retry or resume the run that lacks them."


def _share_missing(side: Side) -> float:
    trials = side.figures().trials
    missing = trials.pending + left_out(trials, side.rules)
    return missing / max(1, trials.total - trials.skipped)


def _advise(comparison: Comparison, difference: Difference) -> None:
    """For an open question: what this many cases can show, and how many would settle it."""
    if comparison.withheld or comparison.incomplete or comparison.sequential:
        return
    undecided = comparison.verdict == "undecided"
    if undecided:
        comparison.detectable_difference = tidy(difference.detectable)
    if undecided if comparison.margin is None else comparison.within_margin is None:
        comparison.cases_needed = difference.cases_needed(-(comparison.margin or 0.0))
