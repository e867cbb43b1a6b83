"""Checks a value against a document's types, and finds every mistake rather than the first."""

import math
import re
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import msgspec

from evalsite.core.documents.yaml_text import MAX_NESTING, NO_BREAK_SPACE, plain_scalar
from evalsite.core.templating.values import preview
from evalsite.errors import InvalidInput, Path, Problem, suggest
from evalsite.jsontext import as_text, storable

_KINDS = {
    str: "text",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    list: "a list",
    dict: "a mapping of keys to values",
}
_LIMITS = {"<=": "at most", ">=": "at least", "<": "less than", ">": "more than"}
# Keys that people bring from other tools, and that look nothing like ours.
_HINTS = {
    "api_key": " A key is never written here: name its variable with `api_key_env`.",
    "base_url": " Did you mean 'url'?",
    "tests": " Did you mean 'cases'?",
    "provider": " Did you mean 'target'?",
    "providers": " Did you mean 'targets'?",
    "client_secret": " A secret is never written here: name its variable, `client_secret_env`.",
    "temperature": " Sampling settings go under the target's `params`.",
    "max_tokens": " Sampling settings go under the target's `params`.",
    "stream": " It goes under the target's `params`.",
    "threshold": " The suite's threshold goes under `score`.",
}


def _is_struct(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, msgspec.Struct)


def _bare(kind: Any) -> Any:
    return get_args(kind)[0] if get_origin(kind) is Annotated else kind


def _options(kind: Any) -> list[Any]:
    options = get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)
    return [option for option in options if option is not msgspec.UnsetType]


def _json_class(kind: Any) -> Any:
    kind = _bare(kind)
    if get_origin(kind) is Literal:
        return type(get_args(kind)[0])
    if _is_struct(kind):
        return dict
    origin = get_origin(kind) or kind
    return list if origin in (tuple, set, frozenset) else origin


class ShapeChecker:
    """`check` gives the value back, as text or as a number where only that can be meant."""

    def __init__(self, spellings: dict[Path, str] | None = None) -> None:
        self.problems: list[Problem] = []
        self._spellings = spellings or {}

    def _refuse(self, message: str, path: Path) -> None:
        self.problems.append(Problem(message, path))

    def check(self, value: Any, kind: Any, path: Path = ()) -> Any:
        options = _options(kind)
        if Any in options:
            return self._check_json(value, path)
        classes = {_json_class(option): option for option in options}
        if isinstance(value, str) and str not in classes:
            unquoted = plain_scalar(value.strip())
            value = unquoted if isinstance(unquoted, int | float) else value
        option = classes.get(type(value), classes.get(float) if type(value) is int else None)
        if option is None and str in classes and isinstance(value, int | float):
            value, option = self._spellings.get(path, as_text(value)), classes[str]
        if option is None:
            wanted = " or ".join(
                _KINDS.get(each, "a value") for each in classes if each != NoneType
            )
            found = "nothing" if value is None else preview(value, 40)
            if isinstance(value, dict | list):
                found = "a list" if isinstance(value, list) else "a mapping"
            return self._refuse(f"Expected {wanted}, but found {found}.", path)
        return self._check_option(value, option, path)

    def _check_option(self, value: Any, kind: Any, path: Path) -> Any:
        count, bare = len(self.problems), _bare(kind)
        arguments = get_args(bare)
        if _is_struct(bare):
            value = self._check_struct(value, bare, path)
        elif isinstance(value, list) and arguments:
            value = [self.check(item, arguments[0], (*path, at)) for at, item in enumerate(value)]
        elif isinstance(value, dict) and arguments:
            value = {
                storable(key): self.check(item, arguments[1], (*path, key))
                for key, item in value.items()
            }
        elif get_origin(bare) is Literal:
            return self._check_choice(value, arguments, path)
        else:
            value = self._check_json(value, path)
        if len(self.problems) == count:
            self._check_rules(value, kind, path)
        return value

    def _check_choice(self, value: Any, choices: tuple[Any, ...], path: Path) -> Any:
        for choice in choices:
            if as_text(choice).casefold() == as_text(value).casefold():
                return choice
        names = [as_text(choice) for choice in choices]
        hint = suggest(as_text(value), names)
        return self._refuse(f"{preview(value)} is not one of {', '.join(names)}.{hint}", path)

    def _check_struct(self, value: dict[str, Any], kind: Any, path: Path) -> dict[str, Any]:
        fields = {field.encode_name: field for field in msgspec.structs.fields(kind)}
        checked, misspelt = {}, ""
        for key, item in value.items():
            if (field := fields.get(key)) is None:
                hint = _HINTS.get(key) or suggest(key, fields)
                misspelt += hint
                hint = f" {NO_BREAK_SPACE}" if "\xa0" in key else hint
                known = f" The keys here are {', '.join(fields)}."
                self._refuse(f"Unknown key '{key}'.{hint or known}", (*path, key))
            elif item is not None or field.required or Any in _options(field.type):
                checked[key] = self.check(item, field.type, (*path, key))
        for key, field in fields.items():
            if field.required and key not in value and f"'{key}'" not in misspelt:
                self._refuse(f"The key '{key}' is required.", path)
        return checked

    def _check_json(self, value: Any, path: Path) -> Any:
        if len(path) > MAX_NESTING:
            message = f"Values are nested more than {MAX_NESTING} levels deep."
            raise InvalidInput(Problem(message, path[:4]))
        if isinstance(value, dict):
            return {key: self._check_json(item, (*path, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [self._check_json(item, (*path, at)) for at, item in enumerate(value)]
        if isinstance(value, float) and not math.isfinite(value):
            self._refuse(f"{value} is not a JSON number.", path)
        return storable(value) if isinstance(value, str) else value

    def _check_rules(self, value: Any, kind: Any, path: Path) -> None:
        """The limits and the rules that the type itself states."""
        try:
            msgspec.convert(value, kind)
        except InvalidInput as error:
            self.problems += [Problem(each.message, path + each.path) for each in error.problems]
        except msgspec.ValidationError as error:
            message = str(error)
            if limit := re.fullmatch(r"Expected `\w+` ([<>]=?) (\S+?)(\.0)?", message):
                message = f"Expected {_LIMITS[limit[1]]} {limit[2]}, but found {preview(value)}"
            self._refuse(message.removesuffix(".") + ".", path)


def convert_document(value: Any, kind: Any, path: Path = ()) -> Any:
    """The value as that type, or InvalidInput with each of its mistakes."""
    checker = ShapeChecker()
    checked = checker.check(value, kind, path)
    if checker.problems:
        raise InvalidInput(*checker.problems)
    return msgspec.convert(checked, kind)
