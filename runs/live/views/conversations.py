"""The grid of conversations, one conversation, and what can be done with chosen ones."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, cast

import django_filters
from django import forms
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.db.models import prefetch_related_objects
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils.html import format_html, format_html_join

from datasets.services import public_datasets
from evalsite.accounts.scope import Scope
from evalsite.core.agents.recorded import steps_of
from evalsite.core.wording import count, figure
from evalsite.errors import InvalidInput
from evalsite.jsontext import as_text
from evalsite.web import columns, markup
from evalsite.web.actions import Action
from evalsite.web.forms import Form
from evalsite.web.grid import Empty, Grid
from evalsite.web.pages import PageRequest, action, back, edit_page, owner_page, page
from runs.live import conversations as services
from runs.live.batches import score_now
from runs.live.deleting import delete_conversations
from runs.live.files import import_file
from runs.live.inbox import change_inbox, inbox_of
from runs.live.models import Conversation, Monitor
from runs.live.monitors import ON_REQUEST, monitors_of, on_request
from runs.live.views.fields import evaluator_choices, judge_field
from runs.views.fields import BudgetField

TAGS_SHOWN = 3


def _pair(text: str) -> None:
    try:
        services.split_pair(text)
    except InvalidInput as error:
        raise ValidationError(error.problems[0].message) from None


class ConversationFilter(django_filters.FilterSet):
    metadata = django_filters.CharFilter(
        label="Metadata",
        method="narrow",
        validators=[_pair],
        widget=forms.TextInput({"placeholder": "release=2.1"}),
    )
    score_below = django_filters.NumberFilter(label="Score below", method="narrow")
    alarm = django_filters.ModelChoiceFilter(
        label="Behind the alarm of", method="narrow", queryset=Monitor.objects.exclude(rang_at=None)
    )

    def narrow(self, rows: Any, name: str, value: Any) -> Any:
        given: dict[str, Any] = {name: [value] if name == "metadata" else value}
        return services.narrowed(rows, **given)


class ConversationGrid(Grid):
    preview = columns.Column("Conversation", css="preview", orderable=False, empty_values=())
    score = columns.Column("Score", orderable=False, empty_values=())
    metadata = columns.Column("Metadata", orderable=False)
    turns = columns.NumberColumn("Turns", orderable=False)
    tool_calls = columns.NumberColumn("Tool calls", orderable=False, hidden=True)
    input_tokens = columns.NumberColumn("Tokens in", orderable=False, hidden=True)
    output_tokens = columns.NumberColumn("Tokens out", orderable=False, hidden=True)
    conversation_id = columns.Column("ID", css="mono muted", orderable=False)
    received_at = columns.TimeColumn("Received")

    label = "Conversations"
    filterset_class = ConversationFilter
    default_order = ["-received_at"]
    empty = Empty("No conversations yet", icon="messages-square")

    def __init__(self, request: PageRequest, scope: Scope) -> None:
        rows = services.conversations_of(scope.project).defer("transcript", "tags")
        super().__init__(request, rows, count=inbox_of(scope.project).count)

    def search(self, rows: Any, query: str) -> Any:
        return services.narrowed(rows, search=query)

    def prepare_page(self, records: list[Any]) -> None:
        prefetch_related_objects(records, "ratings__monitor")

    def render_preview(self, record: Conversation) -> str:
        return format_html(
            '<a class="row-link" href="{0}" hx-get="{0}" hx-target="#panel" hx-select="unset" '
            'hx-swap="innerHTML" hx-push-url="false">{1}</a>',
            self.scope.url("conversation-detail", record.pk),
            record.preview[:160] or "No text",
        )

    def render_score(self, record: Conversation) -> str:
        if record.problem:
            sign = markup.badge("Not scored", "warn", "triangle-alert")
            return format_html('<span title="{}">{}</span>', record.problem, sign)
        latest = {r.monitor: figure(r.score) for r in record.ratings.all() if r.score is not None}
        return (
            format_html_join(" · ", '<span title="{}">{}</span>', latest.items()) or markup.NOTHING
        )

    def render_metadata(self, value: dict[str, Any]) -> str:
        shown = [(key[:30], as_text(each)[:30]) for key, each in value.items()][:TAGS_SHOWN]
        return format_html_join(" ", '<span class="badge neutral">{}: {}</span>', shown)

    def bulk_actions(self) -> Iterator[Action]:
        url = self.scope.url
        yield Action("Score or review", url("conversation-score"), icon="scale", opens="dialog")
        yield Action("Add to a dataset", url("conversation-add"), icon="database", opens="dialog")
        question = "Delete these conversations? Their scores go too. It can't be undone."
        yield Action(
            "Delete", url("conversation-delete"), icon="trash-2", danger=True, confirm=question
        )


@page
def conversation_list(request: PageRequest, scope: Scope) -> HttpResponse:
    grid = ConversationGrid(request, scope)
    context = {"grid": grid, "inbox": inbox_of(scope.project)}
    context["endpoint"] = request.build_absolute_uri("/api/v1/otlp")
    return render(request, "live/conversations.html", context)


@page
def detail(request: PageRequest, scope: Scope, pk: Any) -> HttpResponse:
    conversation = scope.get(Conversation, pk)
    said, turns = conversation.messages, []
    shown = 0
    with suppress(ValueError):  # It has no answer.
        for step in steps_of(said):
            work, after = step.around_answer
            answer = None if len(work) == len(step.reply) else step.answer
            turns.append(
                {"said": step.messages[shown:], "work": work, "answer": answer, "after": after}
            )
            shown = len(step.transcript)
    context = {
        "conversation": conversation,
        "turns": turns or [{"said": said}],
        "metadata": {key: as_text(value) for key, value in conversation.metadata.items()},
        "ratings": conversation.ratings.select_related("monitor").order_by("pk"),
        "on_request": ON_REQUEST,
    }
    return render(request, "live/conversation.html", context)


class ChosenForm(Form):
    """For a dialog that a grid's selection, or one conversation's button, has opened."""

    def __init__(self, request: PageRequest, scope: Scope) -> None:
        self.rows = _selected(request, scope)
        self.carried = [(k, v) for k in ("selected", "select_all") for v in request.POST.getlist(k)]
        super().__init__(request, **({} if "asked" in request.POST else {"data": None}))

    def show(self, title: str, submit: str) -> HttpResponse:
        title = title.format(count(self.rows.count(), "conversation"))
        context = {"form": self, "title": title, "submit": submit}
        return render(self.request, "live/chosen.html", context)


def _selected(request: PageRequest, scope: Scope) -> Any:
    if one := request.GET.get("one"):
        return scope.all(Conversation).filter(pk=scope.get(Conversation, one).pk)
    rows = ConversationGrid(request, scope).selected()
    is_all = request.POST.get("select_all") and request.seen.since
    # "All" are those that the page had, and not those that have come since.
    return rows.filter(received_at__lte=request.seen.since) if is_all else rows


class ScoreForm(ChosenForm):
    using = forms.ChoiceField(label="Score with")
    judge = judge_field()
    budget = BudgetField(label="Budget (USD)")
    review = forms.BooleanField(label="Then send them to a review queue", required=False)

    def prepare(self) -> None:
        project = self.request.scope.project
        own = [(f"monitor:{each.pk}", each.name) for each in monitors_of(project)]
        evaluators = [(f"evaluator:{name}", name) for name, _ in evaluator_choices(project)]
        groups = [("A monitor's metrics", own)] * bool(own) + [("An evaluator", evaluators)]
        cast(forms.ChoiceField, self.fields["using"]).choices = groups
        self.fields["judge"].help_text = "For an evaluator that names none."


@edit_page
def score_selected(request: PageRequest, scope: Scope) -> HttpResponse:
    form = ScoreForm(request, scope)
    if form.is_valid():
        values = form.cleaned_data
        kind, _, name = values["using"].partition(":")
        with form.catching():
            if kind == "monitor":
                monitor = scope.get(Monitor, name)
            else:
                judge = values["judge"] and values["judge"].name
                monitor = on_request(scope.project, [{"evaluator": name}], judge, actor=scope.actor)
            options = {key: values[key] for key in ("review", "budget")}
            run = score_now(monitor, form.rows, **options, actor=scope.actor)
            if values["review"]:
                messages.info(request, "The queue appears under Review when this run has ended.")
            return redirect(scope.url("run-detail", run.pk))
    return form.show("Score {}", "Score")


class DatasetForm(ChosenForm):
    dataset = forms.CharField(
        max_length=200,
        help_text="One of the project's, or a name for a new one.",
        widget=forms.TextInput({"list": "dataset-names", "autocomplete": "off"}),
    )
    as_reference = forms.BooleanField(
        label="These answers are right: keep them as the expected output", required=False
    )

    def names(self) -> list[str]:
        return list(
            public_datasets(self.request.scope.project).values_list("name", flat=True)[:200]
        )


@edit_page
def add_selected(request: PageRequest, scope: Scope) -> HttpResponse:
    form = DatasetForm(request, scope)
    if form.is_valid():
        name, as_reference = form.cleaned_data["dataset"], form.cleaned_data["as_reference"]
        with form.catching():
            dataset, added = services.add_to_dataset(
                scope.project, form.rows, name, as_reference=as_reference, actor=scope.actor
            )
            messages.success(request, f"Added {count(added, 'case')}.")
            return redirect(scope.url("dataset-detail", dataset.pk))
    return form.show("Add {} to a dataset", "Add")


@action
def delete_selected(request: PageRequest, scope: Scope) -> HttpResponse:
    deleted = delete_conversations(scope.project, _selected(request, scope), actor=scope.actor)
    messages.success(request, f"Deleted {count(deleted, 'conversation')}.")
    listing = scope.url("conversation-list")
    return redirect(listing) if "one" in request.GET else back(request, listing)


class ImportForm(Form):
    file = forms.FileField(
        help_text="Conversations in JSON or JSON Lines, or OTLP in JSON or protobuf (.pb)."
    )


@edit_page
def import_page(request: PageRequest, scope: Scope) -> HttpResponse:
    form = ImportForm(request)
    if form.is_valid():
        with form.catching():
            file = form.cleaned_data["file"]
            messages.success(request, str(import_file(scope.project, file, file.name)))
            return redirect(scope.url("conversation-list"))
    context = {"title": "Import conversations", "form": form, "submit": "Import"}
    return render(request, "dialog.html", context)


class InboxForm(Form):
    keep_days = forms.IntegerField(
        label="Days to keep them", min_value=0, help_text="0 is for ever."
    )
    masks = forms.CharField(
        required=False,
        widget=forms.Textarea({"rows": 4, "class": "mono", "placeholder": r"[\w.+-]+@[\w.-]+"}),
        help_text="A regular expression on each line. What matches is replaced before a "
        "conversation is stored. Those that are stored already stay as they are.",
    )


@owner_page
def settings_page(request: PageRequest, scope: Scope) -> HttpResponse:
    inbox = inbox_of(scope.project)
    initial = {"keep_days": inbox.keep_days, "masks": "\n".join(inbox.masks)}
    form = InboxForm(request, initial=initial, edits=scope.project)
    if form.is_valid():
        with form.catching(), form.saving():
            masks = [line for line in form.cleaned_data["masks"].splitlines() if line.strip()]
            days = form.cleaned_data["keep_days"]
            change_inbox(scope.project, keep_days=days, masks=masks, actor=scope.actor)
            return redirect(scope.url("conversation-list"))
    return render(request, "dialog.html", {"title": "Privacy", "form": form})
