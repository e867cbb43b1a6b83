"""Cuts a run's cases into the slices that processes claim."""

from collections.abc import Sequence

from django.db import connection

from evalsite.jsontext import to_json
from evalsite.storage import insert_rows
from runs.models import Run, Slice

# Small enough that workers end together, large enough that claiming is cheap.
# Retrying works a stored run's slices out from these, so a change needs a migration.
SLICES_A_RUN = 300
FEWEST_TRIALS = 8
MOST_TRIALS = 100

_COLUMNS = ("run_id", "first", "case_ids", "stage", "crashes", "strikes")


def cases_per_slice(run: Run) -> int:
    trials = min(MOST_TRIALS, max(FEWEST_TRIALS, run.trials_total // SLICES_A_RUN))
    return max(1, trials // run.trials_per_case)


def store_plan(run: Run, case_ids: Sequence[int], stage: Slice.Stage) -> None:
    """`case_ids` are revisions, in the order in which they will be taken."""
    run_key = Run._meta.pk.get_db_prep_value(run.id, connection)
    size = cases_per_slice(run)
    rows = [
        (run_key, first, to_json(list(case_ids[first : first + size])), int(stage), 0, 0)
        for first in range(0, len(case_ids), size)
    ]
    insert_rows(Slice, _COLUMNS, rows)
