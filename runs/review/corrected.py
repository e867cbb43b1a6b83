"""A judge's score over a whole run, corrected by the labels on a random sample."""

from collections.abc import Sequence
from math import sqrt
from statistics import fmean
from typing import NamedTuple

from evalsite.core.statistics.distributions import student_limit
from evalsite.core.statistics.scores import Interval, mean_interval
from evalsite.core.summary import CorrectedScore, Measure, TrialCounts
from runs.models import Run
from runs.results.tally import own_summary, tidy, tidy_interval
from runs.review.answers import Answer
from runs.review.judges import ReviewedOutput, answers_in
from runs.review.labels import Opinion, opinions_of
from runs.review.models import ReviewItem, ReviewQueue
from runs.review.queues import queues_for

FEWEST_LABELS = 20
# Labels on only the answers that somebody chose are no random sample.
MOST_GAPS = 0.1
# Half an imagined answer of each kind, so that a mistake that a small sample happens to lack
# still widens the interval.
_CORNERS = [(label, judged, 0.5) for label in (0.0, 1.0) for judged in (0.0, 1.0)]


def corrected_scores(run: Run) -> list[CorrectedScore]:
    """One for each target and output that has a queue."""
    found: dict[tuple[int, str], CorrectedScore] = {}
    for queue in [] if run.is_active else queues_for(run):
        if (queue.target, queue.output) not in found and (
            judge := ReviewedOutput.for_queue(run, queue)
        ):
            opinions = opinions_of(queue)
            items = list(queue.items.all())
            labelled = [item for item in items if opinions[item.subject].labels]
            answers = answers_in(run, queue, labelled)
            found[queue.target, queue.output] = corrected(queue, judge, items, opinions, answers)
    return list(found.values())


def corrected(
    queue: ReviewQueue,
    judge: ReviewedOutput,
    items: Sequence[ReviewItem],
    opinions: dict[str, Opinion],
    answers: dict[int, Answer],
) -> CorrectedScore:
    """`answers` are the labelled items', in the judge's run."""
    used = _labelled_start(items, opinions)
    # A judge that was tuned on some labels agrees with those better than with the rest.
    tuned_on = (
        label for item in used if not item.held_out for label in opinions[item.subject].labels
    )
    held_out_only = any(label.judge_version != judge.metric.version for label in tuned_on)
    sample, model_labelled = [], 0
    for item in used:
        opinion, answer = opinions[item.subject], answers.get(item.number)
        score = judge.score(answer.trial) if answer else None
        if (item.held_out or not held_out_only) and opinion.share is not None and score is not None:
            sample.append((opinion.share, score))
            model_labelled += opinion.is_model_labelled
    target = own_summary(judge.run).targets[queue.target]
    raw = target.outputs[judge.key]
    result = CorrectedScore(
        queue=str(queue.id),
        target=queue.target_name,
        output=judge.key,
        raw=Measure(raw.mean, raw.interval),
        corrected=None,
        labels_alone=None,
        labels=len(sample),
        labels_needed=max(0, FEWEST_LABELS - len(sample)),
        model_labelled=model_labelled,
        held_out_only=held_out_only,
    )
    if len(sample) >= FEWEST_LABELS and raw.mean is not None:
        answered = _answered_share(judge.run, target.trials)
        estimate = corrected_mean(sample, judge.turned(raw.mean) / answered, raw.cases)
        labels = [label for label, _ in sample]
        alone = fmean(labels), mean_interval(labels) or (0, 1)
        result.corrected = _shown(judge, answered, estimate.value, estimate.interval)
        result.labels_alone = _shown(judge, answered, *alone)
    return result


def _answered_share(run: Run, trials: TrialCounts) -> float:
    """Under `on_error: zero` the raw score holds zeros that no reviewer ever sees."""
    zeros = trials.target_errors if run.frozen.score.on_error == "zero" else 0
    answered = trials.answered
    return answered / (answered + zeros)


def _labelled_start(items: Sequence[ReviewItem], opinions: dict[str, Opinion]) -> list[ReviewItem]:
    """The labelled items of the longest start of the draw that has few gaps."""
    drawn = sorted(
        (item for item in items if item.rank is not None), key=lambda item: item.rank or 0
    )
    labelled: list[ReviewItem] = []
    usable = 0
    for length, item in enumerate(drawn, start=1):
        if opinions[item.subject].labels:
            labelled.append(item)
            if length - len(labelled) <= MOST_GAPS * length:
                usable = len(labelled)
    return labelled[:usable]


def _shown(judge: ReviewedOutput, scale: float, value: float, interval: Interval) -> Measure:
    low, high = sorted(judge.turned(scale * end) for end in interval)
    return Measure(tidy(judge.turned(scale * value)), tidy_interval((low, high)))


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
