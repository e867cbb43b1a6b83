"""What a rename or a delete owes to the suites that name a target, a provider or a field.

Suites hold these names in their documents, where no foreign key guards them, and the apps that own
the names can't import `suites`. The setting DEPENDENTS names the module that answers for it.
"""

from collections.abc import Iterable, Mapping
from importlib import import_module
from typing import Any

from django.conf import settings
from django.db.models import Model
from msgspec import Struct

from evalsite.errors import Conflict

MAX_NAMED = 5


class Effect(Struct):
    """What a change of schema does to one suite."""

    name: str
    updated: list[str]  # its parts that follow a rename
    problems: list[str]


def follow_rename(row: Model, old_name: str, *, actor: str) -> None:
    """Call it in the transaction that renames the row."""
    import_module(settings.DEPENDENTS).follow_rename(row, old_name, actor=actor)


def follow_schema(
    dataset: Model, fields: list[Any], renames: Mapping[str, str], *, preview: bool, actor: str
) -> list[Effect]:
    """Call it before the dataset is locked and changed, in the same transaction."""
    module = import_module(settings.DEPENDENTS)
    return module.follow_schema(dataset, fields, renames, preview=preview, actor=actor)


def users_of(row: Model, others: Iterable[Model] = ()) -> list[str]:
    """What uses the row, in words. `others` are users that the caller knows of."""
    users = [f"{each._meta.verbose_name} '{each}'" for each in others]
    return users + import_module(settings.DEPENDENTS).users_of(row)


def refuse_if_used(row: Model, others: Iterable[Model] = ()) -> None:
    if users := users_of(row, others):
        raise still_used(f"'{row}'", users)


def still_used(what: str, users: Iterable[str]) -> Conflict:
    names = sorted(set(users))
    more = f" and {len(names) - MAX_NAMED:,} more" if len(names) > MAX_NAMED else ""
    return Conflict(f"{what} is still used by: {', '.join(names[:MAX_NAMED])}{more}.")
