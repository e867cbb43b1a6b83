"""The panel of score settings."""

from typing import Any

from django import forms

from evalsite.core.spec import ScoreSettings
from evalsite.web.forms import Form
from evalsite.web.pages import PageRequest
from metrics.views.widgets import Rows
from suites.models import Suite

MAX_WEIGHT = 1e9
METHODS = [("mean", "Mean of all outputs"), ("weighted", "Weighted mean")]


def _share(**options: Any) -> forms.FloatField:
    widget = forms.NumberInput({"step": "0.01"})
    return forms.FloatField(min_value=0, max_value=1, required=False, widget=widget, **options)


class ScoreForm(Form):
    together = [("method", "weights")]

    method = forms.ChoiceField(choices=METHODS, widget=forms.RadioSelect)
    weights = forms.Field(label="Weights", required=False)
    threshold = _share(
        label="Score threshold",
        help_text="From 0 to 1. A score at or above it passes. Empty: no pass or fail.",
    )
    on_error = forms.ChoiceField(
        label="A target error",
        choices=[("exclude", "Is left out of the score"), ("zero", "Counts as 0")],
    )
    max_error_rate = _share(
        label="Errors allowed",
        help_text="The share of trials, from 0 to 1, that may be left out before a run is "
        "incomplete.",
    )

    def __init__(self, request: PageRequest, suite: Suite, outputs: list[str]) -> None:
        """`outputs` are the keys that can be weighed."""
        self.outputs, score = outputs, suite.spec.score
        initial = {
            "method": "weighted" if score.weights else "mean",
            "weights": [(key, f"{weight:.15g}") for key, weight in (score.weights or {}).items()],
            "threshold": score.threshold,
            "on_error": score.on_error,
            "max_error_rate": score.max_error_rate,
        }
        super().__init__(request, initial=initial, edits=suite)

    def prepare(self) -> None:
        choices = [("", "Choose an output…"), *((key, key) for key in self.outputs)]
        stored = (key for key, _ in self.initial["weights"] if key not in self.outputs)
        choices += [(key, f"{key} (not available)") for key in stored]
        cells = {
            "Output": forms.Select(choices=choices),
            "Weight": forms.NumberInput({"step": "any"}),
        }
        self.fields["weights"].widget = Rows(cells, "Add an output")

    def clean_weights(self) -> dict[str, float] | None:
        if self.cleaned_data.get("method") != "weighted":
            return None
        weights: dict[str, float] = {}
        for key, text in filter(any, self.cleaned_data["weights"]):
            if not key:
                raise forms.ValidationError("Choose an output for each weight.")
            if key not in self.outputs:
                raise forms.ValidationError(
                    f"{key} can't be weighed. Choose another, or remove it."
                )
            if key in weights:
                raise forms.ValidationError(f"{key} can't be added twice.")
            weights[key] = forms.FloatField(required=False).clean(text) or 0
            if not 0 < weights[key] <= MAX_WEIGHT:
                limit = "greater than 0" if weights[key] <= 0 else f"at most {MAX_WEIGHT:,.0f}"
                raise forms.ValidationError(f"The weight of {key} must be {limit}.")
        if not weights:
            raise forms.ValidationError("A weighted mean needs at least one output.")
        return weights

    def settings(self) -> ScoreSettings:
        values = self.cleaned_data
        return ScoreSettings(
            threshold=values["threshold"],
            weights=values["weights"],
            on_error=values["on_error"],
            max_error_rate=values["max_error_rate"] or 0,
        )
