from django.db import migrations, models

import evalsite.storage


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0003_run_is_receiving"),
    ]

    operations = [
        migrations.AddField(
            model_name="step",
            name="protocol",
            field=models.TextField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="step",
            name="unsent",
            field=evalsite.storage.OrderedJSONField(
                blank=True,
                help_text="The messages that neither `sent` nor `body` holds.",
                null=True,
            ),
        ),
    ]
