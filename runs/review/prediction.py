"""Prediction-powered inference: a judge's mean over all cases, corrected by a few labels."""

from collections.abc import Sequence
from math import sqrt
from statistics import fmean
from typing import NamedTuple

from evalsite.core.statistics.distributions import student_limit
from evalsite.core.statistics.scores import Interval

# Half an imagined answer of each kind, so that a mistake that a small sample happens to lack
# still widens the interval.
_CORNERS = [(label, judged, 0.5) for label in (0.0, 1.0) for judged in (0.0, 1.0)]


class Corrected(NamedTuple):
    value: float
    interval: Interval
    trust: float  # from 0, the labels alone, to 1, the judge with its bias taken off


def corrected_mean(
    sample: Sequence[tuple[float, float]], judge_mean: float, cases: int
) -> Corrected:
    """`sample` has (label, judge's score), from 0 to 1, for a random few of the `cases`."""
    rows = [*((label, judged, 1.0) for label, judged in sample), *_CORNERS]
    *columns, weights = zip(*rows, strict=True)
    size = sum(weights)
    label_mean, sample_mean = (fmean(column, weights) for column in columns)
    centred = [(label - label_mean, judged - sample_mean, w) for label, judged, w in rows]
    label_spread = sum(w * y * y for y, _, w in centred) / (size - 1)
    judge_spread = sum(w * f * f for _, f, w in centred) / (size - 1)
    shared = sum(w * y * f for y, f, w in centred) / (size - 1)
    trust = _clip(shared / judge_spread)
    unexplained = label_spread - 2 * trust * shared + trust * trust * judge_spread

    labels, judged = zip(*sample, strict=True)
    shift = trust * (judge_mean - fmean(judged))
    value = _clip(fmean(labels) + shift)
    # Missing labels are one source of doubt; that the cases are themselves a sample is the other.
    unlabelled = max(0.0, 1 - len(sample) / cases)
    variance = unexplained * unlabelled / size + label_spread / max(cases, size)
    half = student_limit(max(1, len(sample) - 2)) * sqrt(variance)
    centre = (len(sample) * value + (size - len(sample)) / 2) / size
    return Corrected(
        value, (min(value, _clip(centre - half)), max(value, _clip(centre + half))), trust
    )


def _clip(share: float) -> float:
    return max(0.0, min(1.0, share))
