"""Checks a metric's configuration, and builds the metric from it."""

import re
from typing import Any

import msgspec

from evalsite.core.metrics.declarations import Declaration, declare
from evalsite.core.metrics.interface import Metric, NotScorable
from evalsite.core.metrics.schemas import properties_of, required_of, violations
from evalsite.errors import InvalidInput, Problem, in_plain_words, suggest


def build(metric: type[Metric], config: dict[str, Any]) -> Metric:
    """The metric with this configuration, or InvalidInput with paths that start at `config`."""
    _check_names(declare(metric), config)
    try:
        return msgspec.convert(config, metric)
    except msgspec.ValidationError as error:
        raise InvalidInput(type_problem(error, "config")) from error


def configure(metric: type[Metric], config: dict[str, Any]) -> Metric:
    """Like `build`, and the metric's own check has passed too."""
    configured = build(metric, config)
    try:
        configured.check()
    except NotScorable as error:
        setting = [error.details["setting"]] if "setting" in error.details else []
        raise InvalidInput(Problem(str(error), ("config", *setting))) from error
    return configured


def check_provider_config(declaration: Declaration, config: dict[str, Any]) -> None:
    _check_names(declaration, config)
    try:
        found = violations(declaration.config_schema, config)
    except NotScorable as error:
        found = [str(error)]
    if found:
        raise InvalidInput(
            *(Problem(each.removeprefix("$."), ("config",), "TYPE") for each in found)
        )


def type_problem(error: msgspec.ValidationError, root: str) -> Problem:
    message, _, place = str(error).partition(" - at `$")
    path = [int(index) if index else name for name, index in re.findall(r"\.(\w+)|\[(\d+)]", place)]
    if missing := re.fullmatch(r"Object missing required field `(.+)`", message):
        return Problem("A value is required.", (root, *path, missing[1]), "REQUIRED")
    return Problem(in_plain_words(message), (root, *path), "TYPE")


def _check_names(declaration: Declaration, config: dict[str, Any]) -> None:
    known = properties_of(declaration.config_schema)
    problems = [
        Problem(
            f"{declaration.name} has no setting '{name}'.{suggest(name, known)}",
            ("config", name),
            "ADDITIONAL",
        )
        for name in config
        if name not in known
    ]
    problems += [
        Problem(f"The setting '{name}' needs a value.", ("config", name), "REQUIRED")
        for name in required_of(declaration.config_schema)
        if name not in config
    ]
    if problems:
        raise InvalidInput(*problems)
