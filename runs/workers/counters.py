"""Prometheus counts of a worker's trials."""

from prometheus_client import Counter, Histogram

from runs.engine.store import Batch, Progress
from runs.models import Run, Trial

TRIALS = Counter("evalsite_trials", "Trials that have finished.", ["status"])
TARGET_ERRORS = Counter("evalsite_target_errors", "Trials that failed.", ["target", "cause"])
TARGET_SECONDS = Histogram(
    "evalsite_target_latency_seconds",
    "A target's time to answer a trial.",
    ["target"],
    buckets=(0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 40, 80, 160),
)
COST = Counter("evalsite_cost_dollars", "Known costs of calls.", ["paid_to"])


def count_batch(run: Run, batch: Batch, _: Progress) -> None:
    for played in batch.played:
        target = run.frozen.targets[played.place.target].name
        if played.standing.status == Trial.Status.TARGET_ERROR:
            TARGET_ERRORS.labels(target, played.standing.error_cause).inc()
        elif played.totals.latency_ms is not None:
            TARGET_SECONDS.labels(target).observe(played.totals.latency_ms / 1000)
    standings = [each.standing for each in batch.played] + [each.standing for each in batch.scored]
    for standing in standings:
        if standing.status != Trial.Status.PLAYED:
            TRIALS.labels(standing.status).inc()
    COST.labels("targets").inc(sum(each.totals.cost or 0 for each in batch.played))
    COST.labels("judges").inc(sum(each.new_cost or 0 for each in batch.scored))
