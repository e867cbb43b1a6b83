from collections.abc import Iterator
from typing import Any

import django_filters
from django.utils.html import format_html

from evalsite.web import columns, markup
from evalsite.web.actions import Action
from evalsite.web.grid import Empty, Grid
from runs.review.labels import progress
from runs.review.models import Label, ReviewQueue

VERDICT_TONES = {"pass": "good", "wins": "good", "fail": "bad", "loses": "bad"}


class QueueGrid(Grid):
    output = columns.LinkColumn("review-detail", "Metric")
    run = columns.Column("Run", order_by="run__name")
    target_name = columns.Column("Target", orderable=False)
    labelled = columns.Column("Labelled", empty_values=(), orderable=False)
    reviewers = columns.Column("Reviewers", empty_values=(), orderable=False)
    created_at = columns.TimeColumn("Drawn")
    id = columns.IdColumn("ID", hidden=True)

    label = "Review queues"
    search_fields = ["output", "run__name", "run__suite__name"]
    default_order = ["-created_at"]
    empty = Empty(
        "Can you trust your judge?",
        "Label a random sample of a run's answers. You learn how often the judge agrees, which "
        "failures it misses, and what the score is without its bias.",
        icon="clipboard-check",
    )

    def prepare_page(self, records: list[Any]) -> None:
        for queue in records:
            queue.progress = progress(queue)

    def render_run(self, value: Any) -> str:
        return format_html('{} <span class="muted mono small">{}</span>', value, value.short_id)

    def render_labelled(self, record: Any) -> str:
        return format_html(
            '<progress class="short" value="{labelled}" max="{answers}"></progress> '
            "{labelled} of {answers}",
            **record.progress,
        )

    def render_reviewers(self, record: Any) -> str:
        names = ", ".join(record.progress["reviewers"]) or "—"
        by_model = markup.badge("Model-labelled", "warn", "bot")
        return format_html("{} {}", names, by_model if record.progress["model_labels"] else "")

    def row_actions(self, record: ReviewQueue) -> Iterator[Action]:
        assert self.scope
        yield Action("Label", self.scope.url("review-next", record.pk), icon="keyboard")
        yield Action(
            "Delete",
            self.scope.url("review-delete", record.pk),
            icon="trash-2",
            danger=True,
            confirm="Delete this queue? Its labels are kept, since they belong to the answers.",
        )

    def empty_actions(self) -> Iterator[Action]:
        assert self.scope
        url = self.scope.url("review-choose-run")
        yield Action("Draw a sample", url, icon="dices", opens="dialog")


class LabelFilter(django_filters.FilterSet):
    class Meta:
        model = Label
        fields = ["verdict", "source"]


class LabelGrid(Grid):
    case_name = columns.Column("Case", css="name")
    verdict = columns.Column("Verdict")
    comment = columns.TextColumn("Comment")
    reviewer = columns.Column("Reviewer")
    updated_at = columns.TimeColumn("Given")

    label = "Labels"
    search_fields = ["case_name", "comment", "reviewer"]
    filterset_class = LabelFilter
    default_order = ["-updated_at"]
    empty = Empty("No labels yet", "Label the answers here, or import a file.", icon="tags")

    def render_verdict(self, record: Label) -> str:
        return markup.badge(
            record.get_verdict_display(), VERDICT_TONES.get(record.verdict, "neutral")
        )

    def render_reviewer(self, record: Label) -> str:
        by_model = record.source == Label.Source.MODEL
        mark = markup.badge("Model-labelled", "warn", "bot") if by_model else ""
        return format_html("{} {}", record.reviewer, mark)
