"""Reads a target's mapping, as the pages, the API and the command line give it."""

from typing import Any

import msgspec

from evalsite.core.protocols import kind_of
from evalsite.core.targets.presets import with_preset
from evalsite.core.targets.spec import TargetSpec
from evalsite.errors import InvalidInput, Problem
from evalsite.jsontext import cleaned


def read_target(document: dict[str, Any], *, preset: str | None = None) -> TargetSpec:
    """An empty or null value is the same as one that is left out."""
    given = {key: value for key, value in document.items() if value not in (None, "")}
    try:
        spec = msgspec.convert(cleaned(with_preset(preset, given) if preset else given), TargetSpec)
    except msgspec.ValidationError as error:
        message, _, place = str(error).partition(" - at `$.")
        path = place.rstrip("`").partition("[")[0].split(".")
        raise InvalidInput(Problem(f"{message}.", tuple(filter(None, path)))) from None
    except RecursionError:
        raise InvalidInput("The target is nested too deeply.") from None
    # A kind that follows from the protocol should go on following it.
    implied = msgspec.structs.replace(spec, kind=None)
    return implied if kind_of(implied) == spec.kind else spec
