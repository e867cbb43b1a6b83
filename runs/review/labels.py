"""Giving labels, and what several of them say together about one answer."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from django.db.models import QuerySet

from evalsite.errors import InvalidInput, NotFound, Problem
from evalsite.jsontext import storable
from runs.review.judges import judge_of
from runs.review.models import Label, ReviewItem, ReviewQueue
from runs.review.queues import LONGEST_TEXT, MOST_ANSWERS

LONGEST_NAME = 255


@dataclass
class Opinion:
    """All the labels of one answer. A model's count only where no person is sure."""

    labels: list[Label] = field(default_factory=list)

    @property
    def counted(self) -> list[Label]:
        sure = [each for each in self.labels if each.verdict != Label.Verdict.UNSURE]
        return [each for each in sure if each.source == Label.Source.HUMAN] or sure

    @property
    def share(self) -> float | None:
        """Of the reviewers who pass it, or prefer it. One who sees a tie counts half."""
        votes = [each.value or 0.0 for each in self.counted]
        return sum(votes) / len(votes) if votes else None

    @property
    def value(self) -> float | None:
        """By the majority. Reviewers who are split leave an answer open, and make a pair a tie."""
        if (share := self.share) == 0.5:
            return None if self.counted[0].verdict in ("pass", "fail") else share
        return share and float(share > 0.5)

    @property
    def is_model_labelled(self) -> bool:
        return any(each.source == Label.Source.MODEL for each in self.counted)


def opinions_of(queue: ReviewQueue) -> dict[str, Opinion]:
    """By subject. One with no labels has an empty opinion."""
    opinions: dict[str, Opinion] = defaultdict(Opinion)
    for label in queue.labels.order_by("reviewer"):
        opinions[label.subject].labels.append(label)
    return opinions


def find_item(queue: ReviewQueue, number: int) -> ReviewItem:
    if item := queue.items.filter(number=min(number, MOST_ANSWERS + 1)).first():
        return item
    raise NotFound(f"The queue has no answer {number}.")


def waiting_for(queue: ReviewQueue, reviewer: str) -> QuerySet[ReviewItem]:
    done = queue.labels.filter(reviewer=reviewer).values("subject")
    return queue.items.exclude(subject__in=done)


def progress(queue: ReviewQueue) -> dict[str, Any]:
    labels = queue.labels
    return {
        "answers": queue.items.count(),
        "labelled": queue.items.filter(subject__in=labels.values("subject")).count(),
        "reviewers": sorted(labels.values_list("reviewer", flat=True).distinct()),
        "model_labels": labels.filter(source=Label.Source.MODEL).count(),
    }


def verdict_words(queue: ReviewQueue) -> str:
    return f"{', '.join(queue.verdicts[:-1])} or {queue.verdicts[-1]}"


def new_label(
    item: ReviewItem,
    verdict: str,
    *,
    actor: str,
    reviewer: str = "",
    comment: str = "",
    source: str = Label.Source.HUMAN,
) -> Label:
    """Checked, but not saved."""
    queue = item.queue
    if verdict not in queue.verdicts:
        raise InvalidInput(Problem(f"A verdict is {verdict_words(queue)}.", ("verdict",)))
    for name, text, most in (
        ("comment", comment, LONGEST_TEXT),
        ("reviewer", reviewer, LONGEST_NAME),
    ):
        if len(text) > most:
            raise InvalidInput(Problem(f"Use at most {most:,} characters.", (name,)))
    return Label(
        project_id=queue.project_id,
        created_by=actor,
        subject=item.subject,
        queue=queue,
        answer_id=item.answer_id,
        output=queue.output,
        reviewer=storable(reviewer.strip() or actor),
        verdict=verdict,
        comment=storable(comment.strip()),
        source=source,
        case_name=item.case_name,
        judge_version=judge_of(queue).metric.version,
    )


def store_labels(labels: Iterable[Label]) -> None:
    """Each replaces what its reviewer said of that answer before."""
    Label.objects.bulk_create(
        labels,
        batch_size=500,
        update_conflicts=True,
        unique_fields=["project", "subject", "output", "reviewer"],
        update_fields=["verdict", "comment", "source", "queue", "created_by", "updated_at"],
    )


def give_label(item: ReviewItem, verdict: str, *, actor: str, **details: str) -> Label:
    label = new_label(item, verdict, actor=actor, **details)
    store_labels([label])
    return labels_of(item).get(reviewer=label.reviewer)


def withdraw_label(item: ReviewItem, reviewer: str) -> None:
    labels_of(item).filter(reviewer=reviewer).delete()


def labels_of(item: ReviewItem) -> QuerySet[Label]:
    queue = item.queue
    return Label.objects.filter(project=queue.project_id, output=queue.output, subject=item.subject)
