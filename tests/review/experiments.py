"""A biased judge on 2,000 cases, corrected by the product's own estimator."""

import random
from statistics import fmean

from evalsite.core.statistics.distributions import Z
from evalsite.core.statistics.scores import mean_interval
from runs.review.corrected import corrected_mean

CASES = 2000


def wilson_width(share, size):
    return 2 * Z * (share * (1 - share) / size + Z * Z / 4 / size**2) ** 0.5 / (1 + Z * Z / size)


def measure(rounds, truth=0.7, labels=100, missed=0.10, false_alarms=0.02):
    """`missed` and `false_alarms` are shares of all cases: by default 88% agree, 8 points high."""
    kinds = [(1, 1), (1, 0), (0, 1), (0, 0)]
    shares = [truth - false_alarms, false_alarms, missed, 1 - truth - missed]
    luck, rows = random.Random(1), []
    for _ in range(rounds):
        cases = luck.choices(kinds, shares, k=CASES)
        sample, raw = luck.sample(cases, labels), fmean(judged for _, judged in cases)
        value, (low, high), _ = corrected_mean(sample, raw, CASES)
        given = [label for label, _ in sample]
        alone = mean_interval(given)
        rows.append(
            {
                "raw_error": raw - truth,
                "error": value - truth,
                "covered": low <= truth <= high,
                "width": high - low,
                "labels_width": alone[1] - alone[0],
                "wilson_width": wilson_width(fmean(given), labels),
            }
        )
    return {key: fmean(row[key] for row in rows) for key in rows[0]}
