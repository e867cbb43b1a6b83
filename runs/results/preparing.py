"""What a run is compared with unless someone says otherwise, and working that out in advance."""

from runs.models import Run
from runs.results.baselines import pinned_run
from runs.results.comparisons import compare_sides
from runs.results.sides import RunSide
from runs.results.stability import stability, target_names
from runs.results.trends import completed_runs, recent_runs


def usual_sides(run: Run, target: int | None = None) -> tuple[RunSide | None, RunSide]:
    """The base is the run's baseline, the pinned one, another of its targets, or the run before."""
    candidate, pinned = RunSide(run, target or 0), pinned_run(run.suite)
    if run.baseline:
        return partner(run.baseline, candidate, run.baseline_target), candidate
    if pinned and pinned != run:
        return partner(pinned, candidate), candidate
    if len(run.frozen.targets) > 1:
        index = 1 if target is None else target
        return RunSide(run, 0 if index else 1), RunSide(run, index)
    others = completed_runs(run.suite).exclude(pk=run.pk)
    other = others.filter(created_at__lt=run.created_at).first() or others.last()
    return (partner(other, candidate) if other else None), candidate


def partner(run: Run, candidate: RunSide, picked: str = "") -> RunSide:
    """The run's target that was picked, or of the candidate's name, or else its first."""
    names, name = [target.name for target in run.frozen.targets], picked or candidate.target
    return RunSide(run, names.index(name) if name in names else 0)


def prepare_pages(run: Run) -> None:
    """Both answers are remembered, so that nobody waits for a pass over a large run's cases."""
    base, candidate = usual_sides(run)
    if base:
        compare_sides(base, candidate)
    if len(runs := recent_runs(run.suite)) > 1:
        stability(runs, next(iter(target_names(runs)), None))
