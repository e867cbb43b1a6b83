"""Users' JSON Schemas."""

import json
import re
from functools import lru_cache
from itertools import islice
from typing import Any
from urllib.parse import quote

from jsonschema import Draft202012Validator, FormatChecker, SchemaError
from jsonschema.validators import validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable

# The latest draft's, for every draft: an older one would let `format: date` pass unread.
FORMATS = FormatChecker(())
FORMATS.checkers.update(Draft202012Validator.FORMAT_CHECKER.checkers)


@FORMATS.checks("idn-email")
@FORMATS.checks("email")
def _is_email(value: Any) -> bool:
    """The library asks only for an @ somewhere."""
    atom = r'[^\s@.,;:<>()\[\]"]+'
    address = rf'(?:{atom}(?:\.{atom})*|"[^"]+")@(?:[\w-]+(?:\.[\w-]+)*|\[[\w:.]+])'
    return not isinstance(value, str) or re.fullmatch(address, value) is not None


@FORMATS.checks("iri")
def _is_iri(value: Any) -> bool:
    return FORMATS.conforms(_as_uri(value), "uri")


@FORMATS.checks("iri-reference")
def _is_iri_reference(value: Any) -> bool:
    return FORMATS.conforms(_as_uri(value), "uri-reference")


def _as_uri(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return re.sub(r"[^\x00-\x7f]", lambda found: quote(found[0]), value)


def mistake(schema_text: str) -> str | None:
    schema = json.loads(schema_text)
    try:
        validator_for(schema, Draft202012Validator).check_schema(schema)
    except SchemaError as error:
        return f"{error.message} (at {error.json_path})"
    return None


def violations(schema_text: str, value: Any, limit: int, formats: bool) -> list[str]:
    try:
        errors = list(islice(_validator(schema_text, formats).iter_errors(value), limit))
    except Unresolvable as error:
        raise ValueError(f"The schema refers to '{error.ref}', which is not in it.") from error
    return [f"{error.json_path}: {error.message[:300]}" for error in errors]


@lru_cache(maxsize=64)
def _validator(schema_text: str, formats: bool) -> Any:
    schema = json.loads(schema_text)
    # An empty registry: the default one would fetch a `$ref` from the network.
    return validator_for(schema, Draft202012Validator)(
        schema, registry=Registry(), format_checker=FORMATS if formats else None
    )
