"""A label belongs to all that its reviewer was shown and asked.

Each queue keeps the labels that it showed. Where queues that ask different things shared a label,
each gets its own copy.
"""

from collections import defaultdict
from uuid import uuid4

from django.db import migrations, models

from runs.review.answers import subject_of


def give_subjects(apps, schema_editor):
    Case = apps.get_model("datasets", "Case")
    Label = apps.get_model("review", "Label")
    Label.objects.update(subject=models.F("answer_id"))
    shown = defaultdict(dict)
    for queue in apps.get_model("review", "ReviewQueue").objects.order_by("created_at"):
        for item in queue.items.all():
            case_id = queue.run.trials.filter(number=item.trial_number).values("case_id")
            case = Case.objects.filter(id__in=case_id).first()
            turns = [case.data | turn for turn in case.turns or [{}]] if case else []
            item.subject = subject_of(
                item.answer_id, turns, queue.run.snapshot, queue.output, queue.instructions
            )
            item.save(update_fields=["subject"])
            shown[queue.project_id, queue.output, item.answer_id].setdefault(item.subject, queue)
    for label in Label.objects.all():
        queues = shown[label.project_id, label.output, label.answer_id]
        for copies, (label.subject, label.queue) in enumerate(queues.items()):
            label.pk = uuid4() if copies else label.pk
            label.save_base(raw=True)  # which leaves its times alone
    # PostgreSQL alters no table that has checks waiting.
    schema_editor.connection.check_constraints()


class Migration(migrations.Migration):
    dependencies = [("review", "0001_initial")]

    operations = [
        migrations.RemoveConstraint("label", "one_label_a_reviewer"),
        migrations.AddField(
            "label", "subject", models.CharField(default="", max_length=32), preserve_default=False
        ),
        migrations.AddField(
            "label",
            "queue",
            models.ForeignKey(
                "review.ReviewQueue",
                models.SET_NULL,
                blank=True,
                null=True,
                related_name="+",
                help_text="Where it was given.",
            ),
        ),
        migrations.AddField(
            "reviewitem",
            "subject",
            models.CharField(
                default="",
                max_length=32,
                help_text="A hash of all that a reviewer is shown and asked.",
            ),
            preserve_default=False,
        ),
        migrations.RunPython(give_subjects),
        migrations.AddConstraint(
            "label",
            models.UniqueConstraint(
                "project", "subject", "output", "reviewer", name="one_label_a_reviewer"
            ),
        ),
    ]
