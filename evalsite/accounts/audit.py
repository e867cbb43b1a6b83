"""The log of who changed what."""

from typing import Any

from django.db import models

from evalsite.accounts.models import AuditEntry, Project
from evalsite.jsontext import cleaned, storable


def record(actor: str, action: str, obj: models.Model, /, **details: Any) -> None:
    """Note a change: `record(actor, "rename", suite, old_name="a")`.

    `action` is a plain verb such as `create`, `update` or `delete`. Record a deletion before
    making it. A project's owners read the details, so they never hold a secret.
    """
    AuditEntry.objects.create(
        actor=storable(actor)[:255],
        action=action,
        project_id=obj.pk if isinstance(obj, Project) else getattr(obj, "project_id", None),
        object_type=str(obj._meta.verbose_name),
        object_id=str(obj.pk),
        object_name=storable(str(obj))[:255],
        details=cleaned(details),
    )
