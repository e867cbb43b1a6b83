"""What the pages and the terminal both say about labels."""

from typing import Any

from runs.results.wording import NO_VALUE, count, figure, points, span


def estimate(measure: dict[str, Any] | None) -> str:
    """A value and its interval."""
    if not measure or measure["value"] is None:
        return NO_VALUE
    return f"{figure(measure['value'])} ({span(measure['interval'])})"


def correction_note(score: dict[str, Any]) -> str:
    """What a corrected score rests on, or what it waits for."""
    kind = "held-out label" if score["held_out_only"] else "label"
    if not score["corrected"]:
        return f"It needs {count(score['labels_needed'], f'more {kind}')}, in the queue's order."
    gap = score["raw"]["value"] - score["corrected"]["value"]
    lean = f"{points(abs(gap), '')} points {'higher' if gap > 0 else 'lower'}"
    by_model = score["model_labelled"]
    how_many = "all" if by_model == score["labels"] else f"{by_model:,}"
    made = f", {how_many} model-labelled" if by_model else ""
    basis = f"From {count(score['labels'], kind)}{made}."
    return f"{basis} The judge's own score is {lean}." if abs(gap) >= 0.0005 else basis


def version_change(change: dict[str, Any]) -> str:
    low, high = map(points, change["interval"])
    return f"{points(change['difference'])} points of agreement ({low} to {high})"


def import_note(report: dict[str, int]) -> str:
    parts = [f"Added {count(report['added'], 'label')}"]
    parts += [f"replaced {report['replaced']:,}"] * bool(report["replaced"])
    blank = report["without_verdict"]
    parts += [f"passed over {count(blank, 'row')} with no verdict"] * bool(blank)
    note = f"{', '.join(parts)}."
    if outside := report["outside_sample"]:
        note += f" Outside the random sample, and so not in the corrected score: {outside:,}."
    return note
