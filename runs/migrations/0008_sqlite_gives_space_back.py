from contextlib import suppress
from typing import Any

from django.db import OperationalError, migrations


def shrink_after_deletes(apps: Any, schema_editor: Any) -> None:
    """The setting takes a rewrite of the file. With no room for that, space is only reused."""
    connection = schema_editor.connection
    if connection.vendor == "sqlite" and not connection.in_atomic_block:
        with suppress(OperationalError), connection.cursor() as cursor:
            cursor.execute("PRAGMA auto_vacuum = FULL")
            cursor.execute("VACUUM")


class Migration(migrations.Migration):
    atomic = False

    dependencies = [("runs", "0007_steps_without_copies")]

    operations = [migrations.RunPython(shrink_after_deletes, migrations.RunPython.noop)]
