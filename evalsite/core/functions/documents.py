"""Gives each `python:` of a suite's document its function's signature."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path as FilePath
from typing import Any

from msgspec import to_builtins
from msgspec.structs import replace

from evalsite.core.documents.source import SuiteFile
from evalsite.core.functions.signature import Signature
from evalsite.errors import InvalidInput, Path, Problem
from evalsite.jsontext import to_json

# From a function's role, its reference and its config.
Describe = Callable[[str, str, dict[str, Any]], Signature]

LOCAL_ONLY = (
    "A Python function can be named only by a suite file that is run from the command line, or by "
    "`evalsite.evaluate`. A server never runs one."
)


def describe_functions(source: SuiteFile, describe: Describe) -> dict[str, Signature]:
    """Puts each signature in its place, or a mistake among the source's. Gives them by key."""
    signatures = {}
    for role, holder, path in _holders(source.document):
        holder.pop("signature", None)
        reference, config = holder.get("python"), holder.get("config")
        if not (reference and isinstance(reference, str)):
            continue
        config = config if isinstance(config, dict) else {}
        try:
            signature = describe(role, reference, config)
        except InvalidInput as error:
            source.problems += [Problem(each.message, (*path, "python")) for each in error.problems]
        else:
            signatures[function_key(role, reference, config)] = signature
            holder["signature"] = to_builtins(signature)
    return signatures


def function_key(role: str, reference: str, config: dict[str, Any]) -> str:
    return f"{role} {reference} {to_json(config)}" if config else f"{role} {reference}"


def _holders(document: Any) -> Iterator[tuple[str, dict[str, Any], Path]]:
    """The document's shape has not been checked yet."""
    if not isinstance(document, dict):
        return
    if isinstance(document.get("target"), dict):
        yield "target", document["target"], ("target",)
    for role in ("target", "metric", "tool"):
        items = document.get(f"{role}s")
        for index, item in enumerate(items if isinstance(items, list) else ()):
            if isinstance(item, dict):
                yield role, item, (f"{role}s", index)
    variants = document.get("variants")
    for name, variant in variants.items() if isinstance(variants, dict) else ():
        yield from ((role, each, ("variants", name, *at)) for role, each, at in _holders(variant))


def found_in(folder: FilePath) -> Describe:
    """For the local command line and `evaluate` alone, since it runs the file's code."""

    def describe(role: str, reference: str, config: dict[str, Any]) -> Signature:
        from evalsite.core.functions import hosts  # most suites have no function

        return hosts.describe(role, reference, config, str(folder.resolve()))

    return describe


def among(signatures: Mapping[str, Signature]) -> Describe:
    """For a server, which knows only the functions that it has been told of."""

    def describe(role: str, reference: str, config: dict[str, Any]) -> Signature:
        if (key := function_key(role, reference, config)) not in signatures:
            raise InvalidInput(LOCAL_ONLY)
        return signatures[key]

    return describe


def as_uploaded(signatures: Mapping[str, Signature]) -> dict[str, Signature]:
    return {key: replace(each, folder="", uploaded=True) for key, each in signatures.items()}
