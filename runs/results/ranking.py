"""Which of a run's targets is best, which can't be told from it, and the cheapest of those."""

from array import array
from collections import Counter
from math import isnan, nan

from evalsite.core.statistics.paired import holm, paired_difference, verdict_for
from evalsite.core.statistics.sequential import stopped_difference
from evalsite.core.summary import Ranked, Standing, TargetSummary
from runs.models import Run
from runs.results.trials import CaseResult


class Ranking:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._scores = [array("d", [nan]) * run.cases_selected for _ in run.frozen.targets]

    def add(self, target: int, cases: list[CaseResult]) -> None:
        scores = self._scores[target]
        for case in cases:
            if case.score is not None:
                scores[case.position] = case.score

    def ranked(self, targets: list[TargetSummary]) -> list[Ranked]:
        """Best first. Those that a race dropped were scored on fewer cases, and come last."""

        def order(index: int) -> tuple[bool, bool, float]:
            target = targets[index]
            return target.score is None, target.dropped is not None, -(target.score or 0)

        best, *others = sorted(range(len(targets)), key=order)
        if targets[best].score is None:
            return []
        run = self._run
        test = stopped_difference if run.early_stop or run.race else paired_difference
        found = {each: test(pairs) for each in others if (pairs := self._pairs(best, each))}
        adjusted = dict(zip(found, holm([each.p_value for each in found.values()]), strict=True))
        ranking = [_entry(targets[best], "best")]
        for index in others:
            target, difference = targets[index], found.get(index)
            is_worse = target.dropped is not None or target.score is None
            if difference and not run.race:  # A race has made the comparisons itself.
                is_worse = verdict_for(difference.value, adjusted[index]) == "worse"
            entry = _entry(target, "worse" if is_worse else "tied")
            if difference:
                entry.difference = round(difference.value, 12)
                entry.interval = [round(end, 12) for end in difference.interval]
            ranking.append(entry)
        return ranking

    def _pairs(self, best: int, other: int) -> Counter[tuple[float, float]]:
        both = zip(self._scores[best], self._scores[other], strict=True)
        return Counter(pair for pair in both if not isnan(pair[0] + pair[1]))


def _entry(target: TargetSummary, standing: Standing) -> Ranked:
    return Ranked(
        name=target.name,
        score=target.score,
        standing=standing,
        cost=target.trial_cost,
        latency_ms=target.latency_ms.p50 if target.latency_ms else None,
    )


def cheapest(ranking: list[Ranked], targets: list[TargetSummary]) -> str | None:
    """Of the complete ones that are not shown to be worse. None if a cost is unknown."""
    lacking = {each.name for each in targets if each.verdict == "incomplete"}
    good = [each for each in ranking if each.standing != "worse" and each.name not in lacking]
    if not good or any(each.cost is None for each in good):
        return None
    return min(good, key=lambda each: each.cost or 0).name
