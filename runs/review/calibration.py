"""How far each version of a judge agrees with the labels, and the reviewers with each other."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import combinations, product
from math import isqrt
from typing import Any

from evalsite.core.statistics.distributions import TAIL, beta_limit
from evalsite.core.statistics.paired import Pairs, paired_difference
from evalsite.core.statistics.scores import Interval, reaches
from runs.results.tally import tidy, tidy_interval
from runs.review.answers import Answer
from runs.review.corrected import corrected
from runs.review.judges import ReviewedOutput, answers_in, same_replies
from runs.review.labels import opinions_of, progress
from runs.review.models import Label, ReviewItem, ReviewQueue

MOST_VERSIONS = 6
MOST_PAIRS = 15
LONGEST_TEXT = 2000
_RUBRIC_SETTINGS = ("prompt", "criteria", "evaluation_steps")
# What a verdict on a pair can be, for the queue's own target.
OUTCOMES = {"wins": 1.0, "ties": 0.5, "loses": 0.0}
# Each cell of the confusion matrix: (the reference passes it, the rater passes it).
CELLS = {
    "both_pass": (True, True),
    "false_alarms": (True, False),
    "missed_failures": (False, True),
    "both_fail": (False, False),
}
DRAWS = 2000


def calibrate(queue: ReviewQueue, *, reveal: bool = False) -> dict[str, Any]:
    """Disagreements on held-out answers are listed only if asked for with `reveal`."""
    evidence = _Evidence(queue)
    versions, before = [], None
    for number, judge in list(enumerate(_versions(queue), start=1))[-MOST_VERSIONS:]:
        hearing = _Hearing(evidence, judge)
        versions.append({"number": number, **hearing.report(before, reveal)})
        before = hearing
    opinions = [evidence.opinions[item.subject] for item in evidence.labelled]
    return {
        "queue": str(queue.id),
        "target": queue.target_name,
        "output": queue.output,
        "pass_mark": queue.pass_mark,
        **progress(queue),
        "undecided": sum(each.value is None for each in opinions),
        "not_random": sum(item.rank is None for item in evidence.labelled),
        "versions": versions,
        "between_reviewers": list(evidence.between_reviewers()),
    }


def _versions(queue: ReviewQueue) -> list[ReviewedOutput]:
    """In the order in which they first ran, each by its latest run that ended best."""
    judges: dict[str, ReviewedOutput] = {}
    for run in same_replies(queue.run):
        if not run.is_active and (judge := ReviewedOutput.for_queue(run, queue)):
            known = judges.setdefault(judge.metric.version, judge)
            if run.status == run.Status.COMPLETED or known.run.status != run.Status.COMPLETED:
                judges[judge.metric.version] = judge
    return list(judges.values())


class _Evidence:
    def __init__(self, queue: ReviewQueue) -> None:
        self.queue = queue
        self.items = list(queue.items.all())
        self.opinions = opinions_of(queue)
        self.labelled = [item for item in self.items if self.opinions[item.subject].labels]

    def between_reviewers(self) -> Iterator[dict[str, Any]]:
        """The pairs that share the most answers."""
        shared = defaultdict(list)
        for opinion in self.opinions.values():
            sure = [each for each in opinion.labels if each.verdict != Label.Verdict.UNSURE]
            for pair in combinations(sure, 2):
                one, other = (each.value or 0.0 for each in pair)
                shared[pair[0].reviewer, pair[1].reviewer].append((one, other))
        for names in sorted(shared, key=lambda names: (-len(shared[names]), names))[:MOST_PAIRS]:
            found = agreement(shared[names], self.queue.is_of_pairs)
            kept = {key: found[key] for key in ("answers", "kappa", "agreement")}
            yield {"reviewers": list(names), **kept}


class _Hearing:
    """One version of the judge against the labels."""

    def __init__(self, evidence: _Evidence, judge: ReviewedOutput) -> None:
        self._evidence, self._judge = evidence, judge
        self._answers = answers_in(judge.run, evidence.queue, evidence.labelled)
        # Each item that both have a verdict on: (the labels', the judge's).
        self.verdicts: dict[ReviewItem, tuple[float, float]] = {}
        queue = evidence.queue
        for item in evidence.labelled:
            label, answer = evidence.opinions[item.subject].value, self._answers.get(item.number)
            score = judge.score(answer.trial) if answer else None
            if label is not None and score is not None:
                mark = 0.5 if queue.is_of_pairs else queue.pass_mark
                is_tie = queue.is_of_pairs and score == mark
                self.verdicts[item] = label, mark if is_tie else float(reaches(score, mark))

    def report(self, before: "_Hearing | None", reveal: bool) -> dict[str, Any]:
        evidence, judge, verdicts = self._evidence, self._judge, self.verdicts
        config, agreed = (
            judge.metric.config,
            partial(agreement, of_pairs=evidence.queue.is_of_pairs),
        )
        rubric = next((config[name] for name in _RUBRIC_SETTINGS if config.get(name)), "")
        wrong = [item for item, (label, judged) in verdicts.items() if label != judged]
        return {
            "version": judge.metric.version,
            "run": str(judge.run.id),
            "run_name": judge.run.name,
            "judge": judge.metric.judge and judge.metric.judge.name,
            "rubric": "\n".join(map(str, rubric)) if isinstance(rubric, list) else str(rubric),
            "held_out": agreed(each for item, each in verdicts.items() if item.held_out),
            "tuning": agreed(each for item, each in verdicts.items() if not item.held_out),
            "all": agreed(verdicts.values()),
            "against_previous": before and self._against(before),
            "score": corrected(
                evidence.queue, judge, evidence.items, evidence.opinions, self._answers
            ),
            "disagreements": [
                self._disagreement(item, self._answers[item.number])
                for item in wrong
                if reveal or not item.held_out
            ],
            "hidden_disagreements": 0 if reveal else sum(item.held_out for item in wrong),
        }

    def _against(self, before: "_Hearing") -> dict[str, Any] | None:
        """Does it agree with the held-out labels more often? The paired test of any comparison."""
        pairs: Pairs = Counter(
            (float(before.verdicts[item][1] == label), float(judged == label))
            for item, (label, judged) in self.verdicts.items()
            if item.held_out and item in before.verdicts
        )
        if not pairs:
            return None
        difference = paired_difference(pairs)
        return {
            "verdict": difference.verdict,
            "difference": tidy(difference.value),
            "interval": tidy_interval(difference.interval),
            "p_value": difference.p_value,
        }

    def _disagreement(self, item: ReviewItem, answer: Answer) -> dict[str, Any]:
        label, judged = self.verdicts[item]
        other = self._judge.other_than(answer)
        return {
            "item": item.number,
            "case": answer.trial.case_name,
            "position": answer.trial.position,
            "repeat": answer.trial.repeat,
            "held_out": item.held_out,
            "kind": "false_alarm" if label > judged else "missed_failure",
            "question": answer.question[:LONGEST_TEXT],
            "answer": answer.text[:LONGEST_TEXT],
            "other_answer": other and other.text[:LONGEST_TEXT],
            "judge_score": answer.trial.outputs[self._judge.key],
            "judge_reason": self._judge.reason(answer)[:LONGEST_TEXT],
            "labels": [
                {name: getattr(each, name) for name in ("reviewer", "comment", "source")}
                | {"verdict": _outcome(each.value) if other else each.verdict}
                for each in self._evidence.opinions[item.subject].labels
            ],
        }


def _outcome(value: float | None) -> str:
    return next((name for name, each in OUTCOMES.items() if each == value), "unsure")


def kappa(cells: Sequence[float]) -> float | None:
    """Cohen's, from a confusion matrix row by row. None if both only ever give one verdict."""
    size, total = isqrt(len(cells)), sum(cells)
    chance = sum(sum(cells[i * size : (i + 1) * size]) * sum(cells[i::size]) for i in range(size))
    room = total * total - chance
    return (total * sum(cells[:: size + 1]) - chance) / room if room else None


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


def agreement(verdicts: Iterable[tuple[float, float]], of_pairs: bool = False) -> dict[str, Any]:
    """From (the reference's verdict, the rater's) for each answer. In a pair, to lose is to fail,
    but only the same one of the three outcomes is an agreement."""
    counts = Counter(verdicts)
    total, passing = (
        counts.total(),
        Counter((one > 0, other > 0) for one, other in counts.elements()),
    )
    both_pass, false_alarms, missed, both_fail = (passing[each] for each in CELLS.values())
    values = list(OUTCOMES.values()) if of_pairs else [1.0, 0.0]
    cells = [counts[each] for each in product(values, values)]
    outcomes = {
        row: {column: counts[one, other] for column, other in OUTCOMES.items()}
        for row, one in OUTCOMES.items()
    }
    return {
        "answers": total,
        "kappa": {"value": tidy(kappa(cells)), "interval": tidy_interval(kappa_interval(cells))},
        "agreement": share(sum(counts[each, each] for each in values), total),
        "missed_failures": share(missed, missed + both_fail),
        "false_alarms": share(false_alarms, false_alarms + both_pass),
        "matrix": {name: share(passing[cell], total) for name, cell in CELLS.items()},
        "outcomes": outcomes if of_pairs else None,
    }
