from django.db import migrations, models


def mark_open_uploads(apps, schema_editor):
    """They were kept from the workers by being `local`."""
    runs = apps.get_model("runs", "Run").objects.using(schema_editor.connection.alias)
    uploads = runs.filter(local=True, status="pending", origin="imported")
    uploads.update(local=False, is_receiving=True)


class Migration(migrations.Migration):
    dependencies = [("runs", "0002_time_stopped_and_partial_work")]

    operations = [
        migrations.AddField(
            model_name="run",
            name="is_receiving",
            field=models.BooleanField(
                default=False,
                help_text="Its replies are still being uploaded, imported or copied.",
            ),
        ),
        migrations.RunPython(mark_open_uploads, migrations.RunPython.noop),
    ]
