"""The steps that an export holds, each with its case's result."""

from collections.abc import Iterator, Sequence

from runs.models import Run
from runs.results.cases import case_results
from runs.results.listing import CaseListing, result_of
from runs.results.steps import StepRecord, step_records
from runs.results.tally import tidy


def exported_records(
    run: Run, only: Sequence[CaseListing], *, payloads: bool = False
) -> Iterator[StepRecord]:
    """Each with its case's result. What is wrong with `only` is raised before the first is read."""
    records = step_records(run, payloads=payloads)
    if only:
        wanted = {listing.target: set(listing.positions()) for listing in only}
        records = (r for r in records if r.trial.position in wanted.get(r.trial.target, ()))
    return _with_results(run, records)


def _with_results(run: Run, records: Iterator[StepRecord]) -> Iterator[StepRecord]:
    results = [case_results(run, target) for target in range(len(run.frozen.targets))]
    latest = [next(each, None) for each in results]
    for record in records:
        target, position = record.trial.target, record.trial.position
        while (case := latest[target]) and case.position < position:
            latest[target] = next(results[target], None)
        if case and case.position == position:
            record.score, record.result = tidy(case.score), result_of(case)
        yield record
