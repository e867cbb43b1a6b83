from runs.models.run import Run, RunConfig
from runs.models.trials import Score, Step, Trial
from runs.models.work import CachedReply, Lease, Pace, Share, Slice, Worker

__all__ = [
    "CachedReply",
    "Lease",
    "Pace",
    "Run",
    "RunConfig",
    "Score",
    "Share",
    "Slice",
    "Step",
    "Trial",
    "Worker",
]
