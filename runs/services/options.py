"""The options of a run that come from a configuration, an earlier run or a baseline's name."""

from collections.abc import Sequence
from dataclasses import replace

from evalsite.errors import Conflict, InvalidInput, NotFound, Problem
from metrics.models import Evaluator
from runs.models import Run, RunConfig
from runs.results.baselines import resolve_baseline
from runs.services.creating import RunOptions, column_names
from suites.models import Suite

NO_CONFIG = "Only a run of a run configuration can be rerun."


def options_of(config: RunConfig) -> RunOptions:
    if not (targets := list(config.targets.all())):
        raise Conflict(f"The run configuration '{config}' has no agent left. Give it one.")
    return RunOptions(
        config=config,
        targets=targets,
        evaluators=list(config.evaluators.all()),
        repeats=config.repeats,
        budget=config.budget,
    )


def rerun_options(source: Run, evaluators: Sequence[Evaluator] | None = None) -> RunOptions:
    """The source's configuration as it is now, with the source's evaluators unless given."""
    if source.config is None:
        raise Conflict(f"{NO_CONFIG} Run {source.short_id} has none: run its suite instead.")
    if evaluators is None:
        evaluators = evaluators_of(source)
        if len(evaluators) < len(source.evaluator_ids):
            raise Conflict(
                f"An evaluator of run {source.short_id} has been deleted. "
                "Name the evaluators that the rerun should have."
            )
    return replace(options_of(source.config), evaluators=evaluators, source=source)


def evaluators_of(run: Run) -> list[Evaluator]:
    """Those that were added to the suite's own metrics, as far as they still exist."""
    return list(Evaluator.objects.filter(project=run.project_id, pk__in=run.evaluator_ids))


def with_baseline(
    suite: Suite, options: RunOptions, reference: str | None, names: list[str] | None = None
) -> RunOptions:
    """A margin or an early stop that names no baseline means the pinned one.

    `names` are the run's targets, if they are not the suite's.
    """
    if not reference and not options.needs_baseline:
        return options
    try:
        baseline = resolve_baseline(suite.project, reference or "pinned", suite=suite)
        baseline.check(names or column_names(suite, options))
    except (NotFound, InvalidInput) as error:
        raise InvalidInput(Problem(str(error), ("baseline",))) from None
    return replace(options, baseline=baseline.run, baseline_target=baseline.target or "")
