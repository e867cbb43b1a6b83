from typing import Any

from django import forms

from datasets.reading import EXTENSIONS
from evalsite.core.metrics.spec import Against
from evalsite.web.forms import Form
from evalsite.web.pages import PageRequest
from runs.models import Run
from runs.review.judges import ReviewedOutput, choose_judge
from runs.review.queues import DEFAULT_SIZE


class QueueSettingsForm(Form):
    size = forms.IntegerField(
        label="Answers to draw",
        initial=DEFAULT_SIZE,
        help_text="At random. 100 labels are a good start; you can draw more later.",
    )
    instructions = forms.CharField(
        label="Question for reviewers",
        required=False,
        widget=forms.Textarea({"rows": 3, "placeholder": "Does the answer solve the problem?"}),
    )
    pass_mark = forms.FloatField(
        help_text="The judge passes an answer that has this score or more.",
        widget=forms.NumberInput({"step": "any"}),
    )


class NewQueueForm(QueueSettingsForm):
    output = forms.ChoiceField(label="Metric to check")
    target = forms.ChoiceField()
    field_order = ["output", "target"]

    def __init__(self, request: PageRequest, run: Run, **kwargs: Any) -> None:
        self.run = run
        super().__init__(request, **kwargs)

    def prepare(self) -> None:
        fields: Any = self.fields
        fields["output"].choices = [(each.key, each.key) for each in ReviewedOutput.all(self.run)]
        fields["target"].choices = [(each.name, each.name) for each in self.run.frozen.targets]
        del fields["pass_mark"]
        if against := choose_judge(self.run).metric.against:
            first = self.run.frozen.targets[min(1, len(self.run.frozen.targets) - 1)]
            fields["target"].initial = first.name if against == Against(0) else None
        if len(self.run.frozen.targets) == 1:
            del fields["target"]


class ImportLabelsForm(Form):
    file = forms.FileField(
        widget=forms.FileInput({"accept": ",".join(EXTENSIONS)}),
        help_text="CSV, XLSX or JSON Lines, with the columns testCaseName and verdict "
        "(pass, fail or unsure; for pairs a, b or tie). An exported file has them.",
    )
    reviewer = forms.CharField(required=False, help_text="For rows that name none. Default: you.")
    encoding = forms.CharField(required=False, help_text="Only if it is not UTF-8, such as cp1252.")
    model_labelled = forms.BooleanField(label="A model made these labels", required=False)
