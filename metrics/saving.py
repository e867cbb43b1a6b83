"""Saves an evaluator or a provider once its fields are valid."""

from typing import Any, TypeVar

from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction

from evalsite.accounts import audit
from evalsite.errors import InvalidInput, Problem
from evalsite.jsontext import cleaned
from metrics.models import Evaluator, Provider

Saved = TypeVar("Saved", Evaluator, Provider)


def save_checked(obj: Saved, values: dict[str, Any], *, actor: str) -> Saved:
    action = "create" if obj._state.adding else "update"
    changed = sorted(name for name, value in values.items() if getattr(obj, name) != value)
    for name, value in values.items():
        setattr(obj, name, cleaned(value))
    obj.name = " ".join(obj.name.split())
    try:
        obj.clean_fields()
        with transaction.atomic():
            obj.save()
            audit.record(actor, action, obj, changed=changed)
    except ValidationError as error:
        problems = (Problem(found[0], (name,)) for name, found in error.message_dict.items())
        raise InvalidInput(*problems) from error
    except IntegrityError:
        message = f"The name '{obj.name}' is taken by another {obj._meta.verbose_name}."
        raise InvalidInput(Problem(message, ("name",))) from None
    return obj
