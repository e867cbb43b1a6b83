"""The Test cases tab, and moving between private cases and a public dataset."""

from contextlib import suppress
from typing import Any, cast

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from datasets.models import Dataset
from datasets.services import public_datasets, select_cases
from datasets.views.grid import CaseGrid
from evalsite.accounts.scope import Scope
from evalsite.core.cases.filters import Condition, check_filter, conditions_of, describe
from evalsite.core.checks.references import check_references
from evalsite.core.templating.values import fingerprint
from evalsite.errors import Conflict, InvalidInput
from evalsite.jsontext import as_text
from evalsite.web.actions import Action
from evalsite.web.forms import ChoiceCards, Form
from evalsite.web.pages import PageRequest, action, back, edit_page, page
from evalsite.web.stale import Stale, Value
from suites.forms.condition import ChipEditor
from suites.forms.properties import DescriptionForm
from suites.models import Suite
from suites.services import update_suite
from suites.services.cases import attach_dataset, detach_dataset, publish_cases, start_cases
from suites.views.detail import suite_context

PREVIEW_CASES = 10
PREVIEW_FIELDS = 6
GONE = "That filter has been changed or removed. Reload the page."


def return_to_cases(request: PageRequest, suite: Suite) -> HttpResponse:
    tab = request.scope.url("suite-cases", suite.pk)
    return back(request, tab) if request.htmx else redirect(tab)


@page
def cases(request: PageRequest, scope: Scope, pk: str) -> HttpResponse:
    suite = scope.get(Suite, pk)
    context, dataset = suite_context(scope, suite), suite.dataset
    if dataset is None:
        return render(request, "suites/cases.html", context)
    chips, try_url = conditions_of(suite.spec.filter), scope.url("suite-try", suite.pk)
    only_included = bool(request.GET.get("included"))
    grid = CaseGrid(
        request,
        dataset,
        editable=dataset.private,
        run_filter=chips,
        only_included=only_included,
        extra_actions=lambda case: [
            Action("Run", f"{try_url}?case={case.number}", icon="play", opens="panel")
        ],
    )
    is_sound = not check_filter(chips, dataset.fields)
    context |= {
        "dataset": dataset,
        "grid": grid,
        "chips": [(fingerprint(chip), describe(chip)) for chip in chips],
        "included": len(select_cases(dataset, None, chips).ids) if is_sound else 0,
        "only_included": only_included,
        "warnings": [each for each in context["suite_warnings"] if each.tab != "suite-metrics"],
    }
    return render(request, "suites/cases.html", context)


@action
def start(request: PageRequest, scope: Scope, pk: str) -> HttpResponse:
    """Gives the suite private cases: one to fill in, or none and then a dialog of the dataset's."""
    suite = scope.get(Suite, pk)
    dialog = {"import": "dataset-import", "schema": "dataset-schema"}.get(
        request.GET.get("then", "")
    )
    dataset = start_cases(suite, actor=scope.actor, with_case=dialog is None)
    if dialog is None or not request.htmx:
        return redirect(scope.url("suite-cases", suite.pk))
    return render(request, "suites/cases/opening.html", {"url": scope.url(dialog, dataset.pk)})


class AttachForm(Form):
    dataset = forms.ModelChoiceField(Dataset.objects.none(), empty_label="Choose a dataset…")
    keep = forms.BooleanField(required=False, label="Save them as a dataset first")
    name = forms.CharField(required=False, max_length=200, label="Name of the new dataset")

    def prepare(self) -> None:
        field = cast(forms.ModelChoiceField, self.fields["dataset"])
        field.queryset = public_datasets(self.request.scope.project).order_by("name")
        field.label_from_instance = lambda each: f"{each} ({each.case_count:,} cases)"  # type: ignore[method-assign, assignment]


@edit_page
def attach(request: PageRequest, scope: Scope, pk: str) -> HttpResponse:
    suite = scope.get(Suite, pk)
    own = suite.dataset if suite.dataset and suite.dataset.private else None
    form = AttachForm(request, initial={"name": f"{suite.name[:194]} cases"})
    request.seen.watch({"cases": _watched_cases(suite)})
    if form.is_valid():
        values = form.cleaned_data
        with form.catching(), request.seen.saving(suite, own):
            if not (own and values["keep"]):
                request.seen.require()
            save_as = values["name"] if values["keep"] else None
            attach_dataset(suite, values["dataset"], actor=scope.actor, save_as=save_as)
            messages.success(request, f"Attached {values['dataset']}.")
            return redirect(scope.url("suite-cases", suite.pk))
    title = "Change dataset" if suite.dataset and not own else "Attach dataset"
    context = {"title": title, "suite": suite, "form": form, "own": own, "submit": "Confirm"}
    return render(request, "suites/cases/attach.html", context)


def _watched_cases(suite: Suite) -> Value:
    """An edit counts only in private cases, since a public dataset outlives its link."""
    label, dataset = "The suite's test cases", suite.dataset
    if dataset is None:
        return Value(None, label, "are gone")
    if not dataset.private:
        return Value(dataset.pk, label, f"now come from the dataset “{dataset}”")
    text = f"were changed; it now has {dataset.case_count:,} of its own"
    return Value([dataset.pk, dataset.version], label, text)


@edit_page
def preview(request: PageRequest, scope: Scope, pk: str) -> HttpResponse:
    suite, context = scope.get(Suite, pk), {}
    if chosen := request.GET.get("dataset"):
        dataset = scope.get(public_datasets(scope.project), chosen)
        names = [field.name for field in dataset.fields][:PREVIEW_FIELDS]
        context = {
            "dataset": dataset,
            "names": names,
            "rows": [
                _preview_row(case.value, names) for case in dataset.cases_at()[:PREVIEW_CASES]
            ],
            "gaps": check_references(suite.spec.requests, dataset.fields),
        }
    return render(request, "suites/cases/preview.html", context)


def _preview_row(case: Any, names: list[str]) -> list[str]:
    values = case.turn_data()[0]
    return [case.name, *(as_text(values.get(name, ""))[:200] for name in names)]


class DetachForm(Form):
    cases = forms.ChoiceField(
        label="What happens to the test cases",
        initial="keep",
        choices=[("keep", "Keep current test cases"), ("empty", "Start with empty table")],
        widget=ChoiceCards(
            {
                "keep": "They become private to this suite. You can edit them and their schema.",
                "empty": "The suite keeps the schema, and has no cases.",
            }
        ),
        help_text="The dataset itself stays unchanged, so other suites are not affected.",
    )


@edit_page
def detach(request: PageRequest, scope: Scope, pk: str) -> HttpResponse:
    suite, form = scope.get(Suite, pk), DetachForm(request)
    request.seen.watch({"cases": _watched_cases(suite)})
    if form.is_valid():
        with form.catching(), request.seen.saving(suite):
            request.seen.require()
            detach_dataset(
                suite, keep_cases=form.cleaned_data["cases"] == "keep", actor=scope.actor
            )
            return redirect(scope.url("suite-cases", suite.pk))
    context = {"title": "Detach from dataset", "form": form, "submit": "Detach"}
    return render(request, "dialog.html", context)


@edit_page
def publish(request: PageRequest, scope: Scope, pk: str) -> HttpResponse:
    suite = scope.get(Suite, pk)
    form = DescriptionForm(request, initial={"name": suite.name})
    form.fields["name"].help_text = "Other suites can then use it. This one stays linked to it."
    request.seen.watch({"cases": _watched_cases(suite)})
    if form.is_valid():
        with form.catching(), request.seen.saving(suite, suite.dataset):
            request.seen.require()
            dataset = publish_cases(suite, **form.cleaned_data, actor=scope.actor)
            messages.success(request, f"Published {dataset}.")
            return redirect(scope.url("suite-cases", suite.pk))
    context = {"title": "Publish to a new dataset", "form": form, "submit": "Create"}
    return render(request, "dialog.html", context)


def _chosen(chips: list[Condition], request: PageRequest) -> Condition | None:
    """A chip is named by its content, so that another user's edit can't shift which is meant."""
    return next((each for each in chips if fingerprint(each) == request.GET.get("chip")), None)


@edit_page
def edit_condition(request: PageRequest, scope: Scope, pk: str) -> HttpResponse:
    suite, errors = scope.get(Suite, pk), []
    chips = conditions_of(suite.spec.filter)
    chip = _chosen(chips, request)
    if "chip" in request.GET and chip is None and request.method != "POST":
        raise Conflict(GONE)
    gone = "was changed or removed, so yours would be added as a new one"
    request.seen.watch({"This filter": Value(chip, text=gone)})
    editor = ChipEditor(suite.fields, chip)
    if request.method == "POST":
        editor.read(request.POST)
    if "apply" in request.POST:
        try:
            with suppress(Stale), request.seen.saving(suite):
                request.seen.require()
                if chip:
                    chips[chips.index(chip)] = editor.chip()
                else:
                    chips.append(editor.chip())
                update_suite(suite, actor=scope.actor, filter=chips)
                return return_to_cases(request, suite)
        except InvalidInput as error:
            errors = error.problems
    title = "Edit the filter" if chip else "Add a filter"
    context = {"title": title, "editor": editor, "errors": errors}
    return render(request, "suites/cases/condition.html", context)


@action
def remove_condition(request: PageRequest, scope: Scope, pk: str) -> HttpResponse:
    suite = scope.get(Suite, pk)
    chips = conditions_of(suite.spec.filter)
    if (chip := _chosen(chips, request)) is None:
        raise Conflict(GONE)
    chips.remove(chip)
    with request.seen.saving(suite):
        update_suite(suite, actor=scope.actor, filter=chips or None)
    return back(request, scope.url("suite-cases", suite.pk))
