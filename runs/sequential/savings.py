"""What an early stop saved."""

from typing import TYPE_CHECKING, Any

from runs.results.wording import count, money

if TYPE_CHECKING:
    from runs.models import Run


def savings(run: "Run", targets: list[dict[str, Any]]) -> dict[str, Any] | None:
    """From the targets of a summary. The cost is an estimate, from the trials that were made."""
    skipped = sum(target["trials"]["skipped"] for target in targets)
    if not skipped:
        return None
    cost: float | None = 0.0
    # A reply may have been paid for although the stop came before its score.
    for kind, made in (("target", run.trials_played), ("judges", run.trials_total - skipped)):
        parts = [target["costs"][kind] for target in targets]
        if cost is None or None in parts or not made:
            cost = None
        else:
            cost = round(cost + sum(parts) * (run.trials_total - made) / made, 12)
    return {"cases": skipped // run.trials_per_case, "cost": cost}


def savings_sentence(saved: dict[str, Any]) -> str:
    dollars = f" and about {money(saved['cost'])}" if saved["cost"] else ""
    return f"Stopping there saved {count(saved['cases'], 'case')}{dollars}."
