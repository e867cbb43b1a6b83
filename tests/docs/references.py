"""Writes the pages of docs/reference/ from the code: `scripts/write-references`."""

import inspect
import re
from collections import defaultdict
from pathlib import Path

import click

from evalsite.cli import main
from evalsite.settings.variables import TOPICS
from evalsite.startup import start

FOLDER = Path(__file__).parents[2] / "docs" / "reference"
NOTICE = "`scripts/write-references` writes this page from the code."
CLI_INTRODUCTION = f"""\
# Command reference

Every command and option; `evalsite COMMAND --help` shows the same.
{NOTICE}

Commands keep their data where [the settings](settings.md#storage) say. `RUN` is a run's id or its
start, `latest` or `pinned`. With `--json`, standard output is one JSON value, and progress and
errors go to standard error. [The exit codes](../results.md#the-gate) are 0 for a pass, 1 for a
failure, 2 for bad input and 3 for "could not tell".
"""
SETTINGS_INTRODUCTION = f"""\
# Settings reference

evalsite is set up with environment variables, and starts with none. They are read when a process
starts. {NOTICE}
"""


def contexts(parent=None):
    """A context for each command that does something, those inside groups included."""
    parent = parent or click.Context(main, info_name="evalsite")
    for name in parent.command.list_commands(parent):
        command = parent.command.get_command(parent, name)
        context = click.Context(command, parent, name)
        if isinstance(command, click.Group):
            yield from contexts(context)
        elif not command.hidden:
            yield context


def options_of(context):
    return [p for p in context.command.params if isinstance(p, click.Option) and not p.hidden]


def table(header, rows):
    cells = ([cell.replace("|", r"\|") for cell in row] for row in rows)
    lines = [header, ["---"] * len(header), *cells]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def help_and_default(option, context):
    """Click's help, split from the notes that it ends with in brackets."""
    text, _, notes = option.get_help_record(context)[1].replace("\n", " ").partition("[default: ")
    default = re.split(r"[;\]]", notes)[0]
    text = re.sub(r"\s*\[[^\]]*(<|>|required)[^\]]*\]$", "", text).strip()
    if option.required:
        return text, "Required"
    return text, f"`{default}`" if default and " " not in default else default


def command_section(context):
    command = context.command
    usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
    text = inspect.cleandoc(command.help).replace("\b\n", "")
    rows = [
        (f"`{option.get_help_record(context)[0]}`", *help_and_default(option, context))
        for option in options_of(context)
    ]
    options = "\n" + table(("Option", "Meaning", "Default"), rows) if rows else ""
    return f"## {context.command_path}\n\n`{usage}`\n\n{text}\n{options}"


def link_to(context, page=""):
    path = context.command_path
    return f"[`{path.removeprefix('evalsite ')}`]({page}#{path.replace(' ', '-')})"


def cli_page():
    found = list(contexts())
    rows = [(link_to(each), each.command.get_short_help_str(limit=200)) for each in found]
    index = table(("Command", "Does"), rows)
    return "\n".join([CLI_INTRODUCTION, index, *map(command_section, found)])


def option_variables():
    """Each variable that stands for an option, with the commands and options that read it."""
    readers = defaultdict(list)
    for context in contexts():
        for option in options_of(context):
            if option.envvar:
                readers[option.envvar].append((context, option))
    return readers


def option_row(variable, readers):
    context, option = readers[0]
    meaning, default = help_and_default(option, context)
    links = [link_to(each, "cli.md") for each, _ in readers]
    commands = ", ".join(links) if len(links) < 5 else "most commands"
    return f"`{variable}`", default, meaning, f"`{option.opts[0]}` of {commands}"


def settings_page():
    sections = [SETTINGS_INTRODUCTION]
    for title, page, variables in TOPICS:
        rows = [(f"`{name}`", default, meaning) for name, default, meaning in variables]
        listing = table(("Variable", "Default", "Meaning"), rows)
        sections.append(f"## {title}\n\n{listing}\n[More about these](../{page})\n")
    described = {variable.name for topic in TOPICS for variable in topic.variables}
    rows = [
        option_row(*each) for each in sorted(option_variables().items()) if each[0] not in described
    ]
    listing = table(("Variable", "Default", "Meaning", "Option"), rows)
    sections.append(f"## In place of options\n\nThe option wins where both are given.\n\n{listing}")
    return "\n".join(sections)


def pages():
    from metrics.reference import reference_page  # needs Django

    return {"cli.md": cli_page(), "settings.md": settings_page(), "metrics.md": reference_page()}


if __name__ == "__main__":
    start()
    for name, page in pages().items():
        (FOLDER / name).write_text(page, "utf-8")
