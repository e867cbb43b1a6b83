"""A suite as it stood when a run began."""

from msgspec import Struct

from datasets.filters import Filter
from datasets.values import Field
from evalsite.targets.spec import FrozenTarget
from metrics.spec import FrozenMetric
from suites.spec import RequestSpec, RunSettings, ScoreSettings

# Of the rules that read and score a reply. Raise it when the same reply would score differently,
# and teach `runs/results/editions.py` which judges' verdicts no longer stand.
EDITION = 2


class Snapshot(Struct, kw_only=True):
    name: str
    requests: list[RequestSpec]
    targets: list[FrozenTarget]
    dataset_id: str
    dataset_version: int
    fields: list[Field] = []
    fields_read: list[str] = []  # by the requests and the metrics
    request_fields: list[str] = []  # by the requests alone
    filter: Filter | None = None
    metrics: list[FrozenMetric] = []
    score: ScoreSettings = ScoreSettings()
    run: RunSettings = RunSettings()
    edition: int = EDITION
