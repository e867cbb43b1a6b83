"""How well two raters agree on pass or fail. `docs/review.md` has the methods."""

import random
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from evalsite.core.statistics.distributions import TAIL, beta_limit
from evalsite.core.statistics.scores import Interval
from runs.results.tally import tidy, tidy_interval

# Each cell of the confusion matrix: (the reference passes it, the rater passes it).
CELLS = {
    "both_pass": (True, True),
    "false_alarms": (True, False),
    "missed_failures": (False, True),
    "both_fail": (False, False),
}
DRAWS = 2000


def kappa(cells: Sequence[float]) -> float | None:
    """Cohen's, from counts in the order of `CELLS`. None if both only ever give one verdict."""
    a, b, c, d = cells
    room = (a + b) * (b + d) + (a + c) * (c + d)
    return 2 * (a * d - b * c) / room if room else None


def kappa_interval(cells: Sequence[int]) -> Interval | None:
    """From the Jeffreys posterior of the cells, which is not zero wide at perfect agreement."""
    if (seen := kappa(cells)) is None:
        return None
    gamma = random.Random(0).gammavariate
    draws = sorted(kappa([gamma(n + 0.5, 1) for n in cells]) or 0.0 for _ in range(DRAWS))
    cut = int(DRAWS * TAIL)
    return min(seen, draws[cut]), max(seen, draws[-cut - 1])


def share(count: int, total: int) -> dict[str, Any]:
    """With its Clopper-Pearson interval."""
    if not total:
        return {"count": 0, "of": 0, "value": None, "interval": None}
    low = beta_limit(count, total - count + 1, upper=False) if count else 0.0
    high = beta_limit(count + 1, total - count, upper=True) if count < total else 1.0
    interval = tidy_interval((low, high))
    return {"count": count, "of": total, "value": tidy(count / total), "interval": interval}


def agreement(verdicts: Iterable[tuple[bool, bool]]) -> dict[str, Any]:
    """From (the reference passes it, the rater passes it) for each answer."""
    counts = Counter(verdicts)
    cells = [counts[each] for each in CELLS.values()]
    both_pass, false_alarms, missed, both_fail = cells
    return {
        "answers": counts.total(),
        "kappa": {"value": tidy(kappa(cells)), "interval": tidy_interval(kappa_interval(cells))},
        "agreement": share(both_pass + both_fail, counts.total()),
        "missed_failures": share(missed, missed + both_fail),
        "false_alarms": share(false_alarms, false_alarms + both_pass),
        "matrix": {name: share(counts[cell], counts.total()) for name, cell in CELLS.items()},
    }
