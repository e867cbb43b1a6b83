"""What the pages and the terminal both say about labels."""

from typing import Any

from evalsite.core.wording import count, points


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
