"""Agreement and the corrected score. `tests.benchmarks.correction` runs the long simulation."""

import random

import pytest
from scipy.stats import binomtest
from sklearn.metrics import cohen_kappa_score, confusion_matrix

from runs.review.calibration import agreement, kappa, kappa_interval
from runs.review.corrected import corrected_mean
from tests.review.experiments import measure

KINDS = [(True, True), (True, False), (False, True), (False, False)]


@pytest.mark.parametrize("cells", [(45, 15, 25, 15), (68, 2, 10, 20), (1, 9, 9, 1), (30, 0, 7, 0)])
def test_kappa_and_the_matrix_match_scikit_learn(cells):
    pairs = [kind for kind, count in zip(KINDS, cells, strict=True) for _ in range(count)]
    labels, judged = zip(*pairs, strict=True)
    found = agreement(pairs)
    assert found["kappa"]["value"] == pytest.approx(cohen_kappa_score(labels, judged), abs=1e-11)
    matrix = confusion_matrix(labels, judged, labels=[True, False])
    assert [cell["count"] for cell in found["matrix"].values()] == list(matrix.ravel())
    exact = binomtest(cells[2], cells[2] + cells[3]).proportion_ci()
    assert found["missed_failures"]["interval"] == pytest.approx([exact.low, exact.high], abs=1e-8)


def test_kappa_is_unknown_where_nothing_varies_and_doubted_where_all_agree():
    assert agreement([(True, True)] * 9)["kappa"] == {"value": None, "interval": None}
    assert agreement([])["agreement"]["value"] is None
    low, high = agreement([(True, True)] * 9 + [(False, False)] * 3)["kappa"]["interval"]
    assert low < 0.7 < high == 1


def test_kappas_interval_covers_the_truth():
    luck, shares = random.Random(5), (0.68, 0.02, 0.10, 0.20)
    covered = 0
    for _ in range(60):
        drawn = luck.choices(range(4), shares, k=50)
        low, high = kappa_interval([drawn.count(cell) for cell in range(4)])
        covered += low <= kappa(shares) <= high
    assert covered >= 55


def test_the_corrected_score_covers_the_truth_and_beats_the_labels_alone():
    found = measure(600)
    assert found["raw_error"] == pytest.approx(0.08, abs=0.005)
    assert found["error"] == pytest.approx(0, abs=0.005)
    assert found["covered"] >= 0.93
    assert found["width"] < found["wilson_width"] < found["labels_width"]


def test_a_useless_judge_costs_next_to_nothing():
    found = measure(200, missed=0.15, false_alarms=0.35)
    assert found["covered"] >= 0.93
    assert found["width"] < found["labels_width"]


@pytest.mark.parametrize("label", [0.0, 1.0])
def test_an_interval_never_has_zero_width(label):
    value, (low, high), _ = corrected_mean([(label, label)] * 30, label, 30)
    assert low <= value == label <= high
    assert high - low > 0.05
