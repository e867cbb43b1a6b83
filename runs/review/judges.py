"""One output of a metric, as each run of the same replies has it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from evalsite.core.metrics.spec import FrozenMetric, Output
from evalsite.errors import Conflict, InvalidInput, Problem, suggest
from evalsite.jsontext import as_text
from runs.models import Run, Trial
from runs.results.steps import StepRecord
from runs.review.answers import (
    Answer,
    answer_to_case,
    answers_by_number,
    answers_of,
    batches,
    find_answer,
)
from runs.review.models import ReviewItem, ReviewQueue, is_shown_first

# Of a rescored run's trials that might hold a sampled answer.
_MOST_TRIED = 20_000


@dataclass(frozen=True)
class ReviewedOutput:
    run: Run
    metric: FrozenMetric
    output: Output

    @classmethod
    def of(cls, run: Run, key: str) -> Self | None:
        return next((each for each in cls.all(run) if each.key == key), None)

    @classmethod
    def for_queue(cls, run: Run, queue: ReviewQueue) -> Self | None:
        """None too if the run compared the answers with others than the queue shows."""
        found = cls.of(run, queue.output)
        return found if found and found.metric.against == judge_of(queue).metric.against else None

    @classmethod
    def all(cls, run: Run) -> list[Self]:
        """The outputs that can pass or fail an answer, those of judged metrics first."""
        metrics = sorted(run.frozen.metrics, key=lambda metric: not metric.judged)
        return [cls(run, m, output) for m in metrics for output in m.outputs if output.bounded]

    @property
    def key(self) -> str:
        return self.metric.key(self.output.name)

    def turned(self, value: float) -> float:
        """Between the output's own direction and "higher is better", either way."""
        return 1 - value if self.output.lower_is_better else value

    def score(self, trial: Trial) -> float | None:
        value = trial.outputs.get(self.key)
        return None if value is None else self.turned(value)

    def references(self, record: StepRecord) -> dict[str, str]:
        """What the judge is given of the case beside the question. A reviewer needs it too."""
        asked = self.run.frozen.request_fields
        names = (name for name in self.metric.bound_fields if name not in asked)
        return {name: as_text(record.data[name]) for name in names if name in record.data}

    def other_than(self, answer: Answer) -> Answer | None:
        """What a pairwise metric compared the answer with."""
        if (against := self.metric.against) is None:
            return None
        if (run := self._other_run) is None:
            raise Conflict("The run that these answers were compared with has been deleted.")
        trial = answer.trial
        if against.run:
            return answer_to_case(run, trial.case_name, against.target, trial.repeat % run.repeats)
        return find_answer(run, run.trial_number(trial.position, against.target, trial.repeat))

    @cached_property
    def _other_run(self) -> Run | None:
        id = self.metric.against and self.metric.against.run
        return Run.objects.filter(id=id).first() if id else self.run

    def shown(self, answer: Answer) -> dict[str, str]:
        """The answer's text by its title; or a pair's, in an order that tells nothing."""
        if (other := self.other_than(answer)) is None:
            return {"Answer": answer.text}
        first, second = (answer, other) if is_shown_first(answer.id) else (other, answer)
        return {"Answer A": first.text, "Answer B": second.text}

    def reason(self, answer: Answer) -> str:
        scores = (record.scores.get(self.metric.name) for record in answer.records)
        reasons = (score.details.get("reason") for score in scores if score)
        return "\n".join(each for each in reasons if isinstance(each, str))


def choose_judge(run: Run, name: str = "") -> ReviewedOutput:
    """By `metric::output` or a metric's name. The default is the first judged metric."""
    judges = ReviewedOutput.all(run)
    if not judges:
        raise Conflict(f"Run {run.short_id} has no metric with a score to hold labels against.")
    if found := [each for each in judges if name in ("", each.key, each.metric.name)]:
        return found[0]
    keys = [each.key for each in judges]
    hint = suggest(name, [*keys, *(each.metric.name for each in judges)])
    message = f"The run has no metric '{name}', only {', '.join(keys)}.{hint}"
    raise InvalidInput(Problem(message, ("output",)))


def judge_of(queue: ReviewQueue) -> ReviewedOutput:
    """As it was when the sample was drawn."""
    return choose_judge(queue.run, queue.output)


def same_replies(run: Run) -> list[Run]:
    """The run that got these replies and all its rescores, oldest first."""
    while run.origin == Run.Origin.RESCORED and run.source:
        run = run.source
    runs = newest = [run]
    while newest := list(Run.objects.filter(origin=Run.Origin.RESCORED, source__in=newest)):
        runs = [*runs, *newest]
    return sorted(runs, key=lambda each: each.created_at)


def answers_in(run: Run, queue: ReviewQueue, items: Sequence[ReviewItem]) -> dict[int, Answer]:
    """The items' answers, by the items' numbers, in the queue's run or another with its replies."""
    own = answers_by_number(queue.run, [item.trial_number for item in items])
    wanted = {item.number: own[item.trial_number] for item in items if item.trial_number in own}
    if run.id == queue.run_id:
        return wanted
    found: dict[int, Answer] = {}
    # A case that is named by its content gets a new name when its expected value is corrected.
    for column in ("case_name", "preview"):
        missing = {number: each for number, each in wanted.items() if number not in found}
        values = sorted({getattr(each.trial, column) for each in missing.values()})
        trials = run.trials.filter(target=queue.target).exclude(status__in=Trial.UNANSWERED)
        for batch in batches(values):
            found |= _matches(run, trials.filter(**{f"{column}__in": batch})[:_MOST_TRIED], missing)
    return found


def _matches(run: Run, trials: Iterable[Trial], missing: dict[int, Answer]) -> dict[int, Answer]:
    repeats = {each.trial.repeat for each in missing.values()}
    tried = answers_of(run, (trial for trial in trials if trial.repeat in repeats))
    by_id = {(answer.id, answer.trial.repeat): answer for answer in tried}
    keys = {number: (each.id, each.trial.repeat) for number, each in missing.items()}
    return {number: by_id[key] for number, key in keys.items() if key in by_id}
