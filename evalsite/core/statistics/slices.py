"""Finds the values of cases' fields among which a score moved, and more than elsewhere."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from math import sqrt

from evalsite.core.statistics.distributions import ALPHA, normal_tails
from evalsite.core.statistics.paired import (
    Difference,
    Pairs,
    changes_of,
    paired_difference,
    sign_flip_test,
)

Label = tuple[str, str]  # a field, and one of its values
Scores = tuple[float, float]
Labelled = Iterable[tuple[Scores, Iterable[Label]]]

# A field with more values than this among the cases that moved is an id or free text.
MOST_VALUES = 5000


def moved_slices(
    everything: Pairs, moved: Labelled, still: Callable[[], Labelled]
) -> dict[Label, Difference]:
    """`moved` and `still` are the cases whose score changed, and the others.

    Only those that moved are evidence, so the others are seldom asked for.
    """
    by_label = _by_label(moved)
    level = ALPHA / _tests_that_count([pairs.total() for pairs in by_label.values()])
    found = {
        label: pairs
        for label, pairs in by_label.items()
        if _least_p(pairs.total()) < level and sign_flip_test(changes_of(pairs)) < level
    }
    for scores, labels in still() if found else ():
        for label in found.keys() & labels:
            found[label][scores] += 1
    overall = changes_of(everything)
    return {
        label: paired_difference(pairs)
        for label, pairs in found.items()
        if _stands_out(changes_of(pairs), overall) < level
    }


def _by_label(cases: Labelled) -> dict[Label, Counter[Scores]]:
    fields: dict[str, dict[str, Counter[Scores]]] = defaultdict(dict)
    for scores, labels in cases:
        for field, value in labels:
            if len(values := fields[field]) <= MOST_VALUES:
                values.setdefault(value, Counter())[scores] += 1
    return {
        (field, value): pairs
        for field, values in fields.items()
        if len(values) <= MOST_VALUES
        for value, pairs in values.items()
    }


def _least_p(moved: int) -> float:
    return 2 * 0.5**moved


def _tests_that_count(moved: list[int]) -> int:
    """Tarone's correction: Bonferroni's, without slices too small ever to pass it."""
    sizes, tests = Counter(moved), 1
    while sum(n for size, n in sizes.items() if _least_p(size) < ALPHA / tests) > tests:
        tests += 1
    return tests


def _stands_out(inside: Counter[float], overall: Counter[float]) -> float:
    """The p-value of its moving further than the other cases. A drop in all is no slice's."""
    if not (outside := overall - inside):
        return 1.0
    (mean, variance), (other_mean, other_variance) = _moments(inside), _moments(outside)
    if (mean - other_mean) * mean <= 0:
        return 1.0
    own = variance / inside.total() + other_variance / outside.total()
    pooled = _moments(overall)[1] * (1 / inside.total() + 1 / outside.total())
    return normal_tails((mean - other_mean) / sqrt(max(own, pooled, 1e-18)))


def _moments(changes: Mapping[float, int]) -> tuple[float, float]:
    cases = sum(changes.values())
    mean = sum(change * n for change, n in changes.items()) / cases
    return mean, sum((change - mean) ** 2 * n for change, n in changes.items()) / cases
