import pytest

from evalsite.core.wording import comparison_notes, comparison_sentence
from evalsite.errors import Conflict, InvalidInput, NotFound
from runs.results import analyses
from runs.results.baselines import (
    Baseline,
    compare_with,
    keep_baseline_file,
    pin_baseline,
    resolve_baseline,
    unpin_baseline,
)
from runs.results.exports import export_run
from runs.results.models import Analysis
from runs.results.summaries import summary_of
from tests.results.stored import (
    ERROR,
    METRIC_ERROR,
    PENDING,
    finish,
    metric,
    numbered_cases,
    stored_run,
)

TWO_METRICS = [metric("first"), metric("second")]


def compare(base, candidate, **options):
    (comparison,) = compare_with(Baseline(base), candidate, **options)
    return comparison


def counts(comparison, *names):
    return tuple(getattr(comparison.cases, name) for name in names)


def test_a_real_drop_is_worse_and_said_in_one_sentence(project):
    base = stored_run(project, [0] * 3 + [1] * 197)
    candidate = stored_run(
        project, [1] * 3 + [0] * 15 + [1] * 182, cost=0.00039, prompt="Say ${{q}}"
    )

    comparison = compare(base, candidate)

    assert (comparison.verdict, comparison.difference) == ("worse", -0.06)
    assert counts(comparison, "paired", "better", "worse", "unpaired") == (200, 3, 15, 0)
    assert comparison_sentence(comparison) == (
        "6.0 points lower (95% interval -10.8 to -1.5); 15 cases broke, 3 were fixed; 61% cheaper."
    )
    assert (comparison.changes, comparison.same_rules) == (["prompt"], True)
    assert [case.name for case in comparison.fixed] == ["c0", "c1", "c2"]
    assert comparison.exit_code == 1


def test_an_undecided_comparison_says_what_would_settle_it(project):
    base, candidate = stored_run(project, [1] * 50), stored_run(project, [0] * 2 + [1] * 48)

    comparison = compare(base, candidate)

    assert (comparison.verdict, comparison.exit_code) == ("undecided", 0)
    assert comparison_notes(comparison) == [
        "50 cases can show a difference of about 12.0 points or more. "
        "About 200 cases would settle it."
    ]


@pytest.mark.parametrize(
    ("cases", "broken", "within", "code"),
    [(300, 0, True, 0), (30, 0, None, 3), (100, 20, False, 1)],
)
def test_margin(project, cases, broken, within, code):
    base = stored_run(project, [1] * cases)
    candidate = stored_run(project, [0] * broken + [1] * (cases - broken))

    comparison = compare(base, candidate, margin=0.02)

    assert (comparison.within_margin, comparison.exit_code) == (within, code)


def test_a_drop_inside_the_margin_passes_although_it_is_real(project):
    base, candidate = stored_run(project, [1] * 200), stored_run(project, [0] * 7 + [1] * 193)

    comparison = compare(base, candidate, margin=0.1)

    assert (comparison.verdict, comparison.exit_code) == ("worse", 0)
    assert ", inside your margin;" in comparison_sentence(comparison)


@pytest.mark.parametrize("margin", [-0.1, 2, float("nan")])
def test_a_margin_outside_zero_to_one_is_refused(project, margin):
    run = stored_run(project, [1])

    with pytest.raises(InvalidInput, match="2 points"):
        compare(run, run, margin=margin)


def test_cases_pair_by_name_then_by_content(project):
    cases = numbered_cases(5)
    base = stored_run(project, [1, 0, 1, 1, 1], cases=cases)
    renamed, edited = cases[1] | {"name": "renamed"}, cases[2] | {"q": "edited"}
    later = [cases[3], renamed, edited, cases[0], {"name": "new", "q": "n", "a": "n"}]

    candidate = stored_run(project, [0, 1, 1, 1, 1], cases=[c | {"tag": "x"} for c in later])

    comparison = compare(base, candidate)
    assert counts(comparison, "paired", "better", "worse", "unpaired") == (3, 1, 1, 3)
    assert comparison.fixed[0].name == "renamed"


def test_reading_one_more_field_unpairs_nothing(project):
    cases = [case | {"context": "text"} for case in numbered_cases(3)]
    base = stored_run(project, [1, 1, 1], cases=cases)

    candidate = stored_run(project, [1, 1, 0], cases=cases, prompt="${{context}} ${{q}}")

    assert counts(compare(base, candidate), "paired", "unpaired") == (3, 0)


def test_no_paired_case_cannot_tell(project):
    base = stored_run(project, [1])
    candidate = stored_run(project, [1], cases=[{"name": "other", "q": "x", "a": "y"}])

    comparison = compare(base, candidate)

    assert (comparison.difference, comparison.exit_code) == (None, 3)


@pytest.mark.parametrize("missing", [ERROR, METRIC_ERROR, PENDING])
def test_a_run_is_not_better_on_the_strength_of_its_survivors(project, missing):
    base = stored_run(project, [0] * 10 + [1] * 20)
    candidate = stored_run(project, [1] * 20 + [missing] * 10)

    comparison = compare(base, candidate, margin=0.05)

    assert (comparison.verdict, comparison.within_margin) == ("undecided", None)
    assert comparison.outputs["correct::exact_match"].verdict == "undecided"
    assert counts(comparison, "paired") == (20,)


def test_a_few_errors_withhold_better_only_if_they_could_overturn_it(project):
    base = stored_run(project, [0] * 30 + [1] * 70)
    narrow = stored_run(project, [1] * 6 + [0] * 24 + [1] * 67 + [ERROR] * 3)
    clear = stored_run(project, [1] * 97 + [ERROR] * 3)

    assert [compare(base, run).verdict for run in (narrow, clear)] == ["undecided", "better"]


def test_output_verdicts_are_corrected_for_their_number_and_know_their_direction(project):
    suite = {
        "metrics": [*TWO_METRICS, metric("third")],
        "outputs": {"third": {"lower_is_better": True}},
    }
    base = stored_run(project, [(1, 1, 0.5)] * 40, **suite)
    candidate = stored_run(project, [(0, 1, 0.25)] * 6 + [(1, 1, 0.25)] * 34, **suite)

    first, _, third = compare(base, candidate).outputs.values()

    assert (first.p_value, first.adjusted_p_value) == pytest.approx((1 / 32, 1 / 16))
    assert first.verdict == "undecided"
    assert (third.verdict, third.difference, third.candidate) == ("better", -0.25, 0.25)


def test_an_unbounded_output_is_compared_in_its_own_unit(project):
    suite = {
        "metrics": TWO_METRICS,
        "outputs": {"second": {"bounded": False, "lower_is_better": True}},
    }
    base, candidate = (stored_run(project, [(1, ms)] * 20, **suite) for ms in (200, 350))

    comparison = compare(base, candidate)

    slower = comparison.outputs["second::exact_match"]
    assert (slower.difference, slower.verdict, comparison.difference) == (150, "worse", 0)


def test_runs_scored_by_different_rules_are_flagged_and_compared_on_what_they_share(project):
    base = stored_run(project, [1] * 10, metrics=TWO_METRICS[:1])
    added = stored_run(project, [(1, 0)] * 10, metrics=TWO_METRICS)
    renamed = stored_run(project, [0] * 10, metrics=TWO_METRICS[1:])

    shared, none_shared = compare(base, added), compare(base, renamed)

    assert (shared.difference, shared.same_rules) == (0, False)
    assert "Metric: second" in shared.warnings[0]
    assert (none_shared.difference, none_shared.same_rules) == (-1, False)


def test_targets_pair_by_name_or_as_picked(project):
    both = stored_run(project, [1] * 8, [0] * 8, targets=("a", "llama3:8b"))
    other = stored_run(project, [1] * 8)

    by_name = compare_with(Baseline(both), both)
    (picked,) = compare_with(
        resolve_baseline(project, f"{both.short_id}:llama3:8b"), both, target="a"
    )

    assert [each.difference for each in by_name] == [0, 0]
    assert picked.verdict == "better"
    with pytest.raises(InvalidInput, match="RUN:TARGET"):
        compare_with(Baseline(both), other)
    with pytest.raises(NotFound, match="no target 'b'"):
        Baseline(both, target="b").check(["model"])


def test_a_runs_baseline_gates_it(project):
    base = stored_run(project, [1] * 10)

    worse = stored_run(project, [0] * 10, options={"baseline": base})
    new_target = stored_run(
        project, [1] * 10, [1] * 10, targets=("model", "new"), options={"baseline": base}
    )

    assert summary_of(worse).targets[0].comparison.verdict == "worse"
    assert (summary_of(worse).exit_code, summary_of(new_target).exit_code) == (1, 3)


def test_a_run_that_stopped_early_keeps_its_sequential_interval(project):
    base, other = stored_run(project, [1] * 40), stored_run(project, [1] * 40)
    stopped = stored_run(project, [0] * 12 + [1] * 8 + [PENDING] * 20)
    stopped.early_stop = {
        "baseline": str(base.id),
        "decided_after": 20,
        "targets": {"model": {"interval": [-0.9, -0.01], "p_value": 0.04, "decided_after": 20}},
    }
    finish(stopped)

    assert compare(base, stopped).interval == [-0.9, -0.01]
    assert compare(stopped, base).interval == [0.01, 0.9]
    elsewhere = compare(other, stopped)
    assert elsewhere.sequential
    assert elsewhere.interval == elsewhere.outputs["correct::exact_match"].interval
    # The ordinary interval for 12 cases of 20 is -0.81 to -0.31.
    assert elsewhere.interval[0] < -0.85 and -0.2 < elsewhere.interval[1] < 0


def test_an_exported_file_is_as_good_a_baseline_as_its_run(project, tmp_path):
    base = stored_run(project, [[1, 1]] * 20 + [[1, 0], [ERROR, 0]])
    edited = [*numbered_cases(21), {"name": "c21", "q": "changed", "a": "a21"}]
    candidate = stored_run(project, [[0, 1]] * 22, cases=edited)
    (tmp_path / "base.jsonl").write_bytes(b"".join(export_run(base, "jsonl")))

    baseline = resolve_baseline(project, f"{tmp_path}/base.jsonl:model", allow_files=True)
    keep_baseline_file(candidate, baseline.file, baseline.target)
    from_file = summary_of(finish(candidate)).targets[0].comparison

    from_run = compare(base, candidate)
    for key in ("verdict", "difference", "interval", "p_value", "cases", "outputs"):
        assert getattr(from_file, key) == getattr(from_run, key)
    assert counts(from_file, "paired", "unpaired") == (21, 1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "holds no results"),
        (b'\n{"case": "c1"}', "line 2: Object missing required field `target`"),
        (b"case,score\n", "line 1: JSON is malformed"),
        ("{}".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_baseline_file_is_refused_with_its_cause(project, tmp_path, content, message):
    (tmp_path / "base.jsonl").write_bytes(content)

    with pytest.raises(InvalidInput, match=message):
        resolve_baseline(project, str(tmp_path / "base.jsonl"), allow_files=True)


def test_a_run_whose_baseline_was_deleted_before_it_ended_cannot_pass(project):
    base = stored_run(project, [1] * 8)
    run = stored_run(project, [0] * 8, options={"baseline": base})
    assert summary_of(run).exit_code == 1

    base.delete()
    run.refresh_from_db()
    summary = summary_of(finish(run))

    assert (summary.exit_code, summary.unpaired_targets) == (3, ["model"])


def test_a_suite_has_one_pinned_baseline(project):
    first, second = stored_run(project, [1]), stored_run(project, [0])

    for run in (first, second):
        pin_baseline(run, actor="tests")

    assert resolve_baseline(project, "pinned", suite=first.suite).run == second
    unpin_baseline(first.suite, actor="tests")
    with pytest.raises(NotFound, match="no pinned baseline"):
        resolve_baseline(project, "pinned", suite=first.suite)


def test_an_unfinished_run_cannot_be_pinned(project):
    with pytest.raises(Conflict, match="cancelled"):
        pin_baseline(stored_run(project, [1, PENDING]), actor="tests")


def test_a_kept_comparison_is_dropped_when_either_run_changes(project, monkeypatch):
    monkeypatch.setattr(analyses, "WORTH_KEEPING", 0)
    base, candidate = stored_run(project, [1] * 8), stored_run(project, [0] * 8)
    fresh, kept = compare(base, candidate), compare(base, candidate)
    assert (fresh, Analysis.objects.count()) == (kept, 1)

    base.trials.update(outputs={"correct::exact_match": 0})

    assert compare(finish(base), candidate).difference == 0
