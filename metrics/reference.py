"""A metric's reference as text, for the command line and the manual."""

import json
import re
from collections.abc import Iterable, Sequence

from evalsite.core.metrics.catalog import built_in_metrics
from evalsite.core.metrics.inputs import obvious_source
from metrics.listing import Entry, Parameter, local_entries

INTRODUCTION = """\
# Metric reference

The inputs, settings and outputs of each built-in metric. [Metrics](../metrics.md) says how to use
them. `scripts/write-references` writes this page from the code.
"""


def example_for(entry: Entry) -> str:
    """The least that a suite file needs to use it."""
    lines = [f"{key}: {_scalar(value)}" for key, value in entry.reference.items()]
    if entry.evaluator:
        return f"metrics:\n  - {lines[0]}"
    if settings := [each for each in entry.settings if each.required]:
        lines += ["config:", *(f"  {_scalar(each.name)}: …  # {each.type}" for each in settings)]
    if inputs := [each.name for each in entry.inputs if each.required]:
        lines += ["inputs:", *(f"  {_scalar(name)}: {_source(name)}" for name in inputs)]
    return "metrics:\n  - " + "\n    ".join(lines)


def as_markdown(entry: Entry) -> str:
    rows = [
        *(_parameter_row("Input", each) for each in entry.inputs),
        *(_parameter_row("Setting", each) for each in entry.settings),
        *(("Output", f"`{each.name}`", each.span, each.description) for each in entry.outputs),
    ]
    table = _table(("", "Name", "Type", "Meaning"), rows)
    return f"## `{entry.id}`\n\n**{entry.display_name}.** {entry.description}\n\n{table}\n"


def reference_page() -> str:
    """The manual's `reference/metrics.md`."""
    entries = [each for each in local_entries() if each.id in built_in_metrics()]
    rows = [
        (
            f"[`{each.id}`](#{each.id.replace('.', '')})",
            each.display_name,
            each.kind,
            ", ".join(f"`{output.name}`" for output in each.outputs),
        )
        for each in entries
    ]
    index = _table(("Type", "Name", "Scored by", "Outputs"), rows)
    return "\n".join([INTRODUCTION, f"{index}\n", *map(as_markdown, entries)])


def _parameter_row(role: str, parameter: Parameter) -> tuple[str, ...]:
    optional = f"; default `{parameter.default}`" if parameter.default else "; optional"
    kind = parameter.type + ("" if parameter.required else optional)
    return role, f"`{parameter.name}`", kind, parameter.description


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = (f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
    return "\n".join(lines)


def _source(name: str) -> str:
    source = obvious_source(name, (), ())
    return f"{{response: {source.response}}}" if source else "{data: FIELD}"


def _scalar(text: str) -> str:
    return text if re.fullmatch(r"[A-Za-z_][\w.-]*", text) else json.dumps(text, ensure_ascii=False)
