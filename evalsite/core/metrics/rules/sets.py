"""Precision and recall of lists, compared as sets."""

from typing import Annotated, Any

from evalsite.core.metrics.interface import Metric, Output, Scores, Value, about


class Overlap:
    def __init__(self, actual: list[str], expected: list[str]) -> None:
        self.right = set(actual) & set(expected)
        self.extra = set(actual) - self.right
        self.missing = set(expected) - self.right
        self.precision = len(self.right) / len(set(actual)) if actual else 1.0
        self.recall = len(self.right) / len(set(expected)) if expected else 1.0

    def counts(self) -> dict[str, Any]:
        return {"tp": len(self.right), "fp": len(self.extra), "fn": len(self.missing)}

    def items(self) -> dict[str, Any]:
        return {
            "true_positives": sorted(self.right),
            "false_positives": sorted(self.extra),
            "false_negatives": sorted(self.missing),
        }


class SetComparison(Metric, frozen=True):
    """Precision and recall of a list against the expected list. Order and repeats don't count."""

    id = "set_comparison"
    title = "Set Comparison"
    outputs = (
        Output("precision", "The share of the actual items that are expected; 1 for none."),
        Output("recall", "The share of the expected items that are there; 1 for none."),
    )

    def score(
        self,
        *,
        actual: Annotated[list[str], about("The items to check.")],
        ground_truth: Annotated[list[str], about("The expected items.")],
    ) -> Scores:
        overlap = Overlap(actual, ground_truth)
        details = overlap.counts() | overlap.items()
        return {
            "precision": Value(overlap.precision, details),
            "recall": Value(overlap.recall, details),
        }


class MultipleSetsComparison(Metric, frozen=True):
    """A set comparison for each key of two objects of lists, averaged over the keys."""

    id = "multiple_sets_comparison"
    title = "Multiple Sets Comparison"
    outputs = (
        Output("precision", "The mean precision over the keys of either object."),
        Output("recall", "The mean recall over the keys of either object."),
        Output("precision_soft", "Precision over all items, ignoring keys that aren't expected."),
    )

    include_item_details: Annotated[bool, about("List each key's items in the details.")] = False

    def score(
        self,
        *,
        actual: Annotated[dict[str, list[str]], about("The lists to check, by key.")],
        ground_truth: Annotated[dict[str, list[str]], about("The expected lists, by key.")],
    ) -> Scores:
        keys = sorted({*actual, *ground_truth})
        if not keys:
            return {output.name: 1 for output in self.outputs}
        overlaps = {key: Overlap(actual.get(key, []), ground_truth.get(key, [])) for key in keys}
        details = {"by_key": {key: self._describe(each) for key, each in overlaps.items()}}
        right = sum(len(each.right) for each in overlaps.values())
        extra = sum(len(overlaps[key].extra) for key in ground_truth)
        nothing_unexpected = bool(ground_truth) or not any(actual.values())
        soft = right / (right + extra) if right + extra else nothing_unexpected
        totals = {"tp_total": right, "fp_soft": extra, "allowed_keys": sorted(ground_truth)}
        return {
            "precision": Value(sum(o.precision for o in overlaps.values()) / len(keys), details),
            "recall": Value(sum(o.recall for o in overlaps.values()) / len(keys), details),
            "precision_soft": Value(soft, {**details, **totals}),
        }

    def _describe(self, overlap: Overlap) -> dict[str, Any]:
        rates = {"precision": overlap.precision, "recall": overlap.recall}
        return rates | overlap.counts() | (overlap.items() if self.include_item_details else {})


METRICS = (SetComparison, MultipleSetsComparison)
