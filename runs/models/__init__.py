from runs.models.cache import CachedReply
from runs.models.configs import RunConfig
from runs.models.run import Run
from runs.models.trials import Score, Step, Trial
from runs.models.work import Lease, Pace, Share, Slice, Worker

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
