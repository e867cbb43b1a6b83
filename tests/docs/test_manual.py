"""Whatever the manual points at, or tells the reader to type, exists."""

import re
from functools import cache
from urllib.parse import urlsplit

import click
import pytest
import yaml

from evalsite.cli import main
from evalsite.core.checks.syntax import check_syntax
from evalsite.core.documents.parsing import parse_suite
from evalsite.core.documents.source import parse_source
from tests.docs.manual import PAGES, ROOT, Page, commands_in

each_page = pytest.mark.parametrize("page", PAGES, ids=repr)


def destination(page, link):
    path = urlsplit(link).path
    return (page.path.parent / path).resolve() if path else page.path


@cache
def anchors_of(path):
    return Page(path).anchors


def resolves(page, link):
    path, anchor = destination(page, link), urlsplit(link).fragment
    return path.exists() and (not anchor or anchor in anchors_of(path))


def find_command(words):
    """The context of the command that these words start with, and the rest of them."""
    context = click.Context(main, info_name="evalsite")
    while isinstance(context.command, click.Group) and words and words[0][0].islower():
        name, command, words = context.command.resolve_command(context, words)
        context = click.Context(command, context, name)
    return context, words


def mistake_in(words):
    """What click would refuse. Files need not exist, and the shell's variables have no value."""
    try:
        context, rest = find_command(words)
        values, extra, _ = context.command.make_parser(context).parse_args(list(rest))
        for parameter in context.command.params:
            given = values.get(parameter.name)
            if not isinstance(given, str | list | tuple):
                if parameter.required:
                    return f"{parameter.name} is missing"
            elif not isinstance(parameter.type, click.Path | click.File) and "$" not in str(given):
                parameter.type_cast_value(context, given)
    except click.UsageError as error:
        return error.format_message()
    return f"{extra} is left over" if extra else None


@each_page
def test_links_and_anchors_resolve(page):
    relative = [link for link in page.links if not urlsplit(link).scheme]

    assert [link for link in relative if not resolves(page, link)] == []


def test_the_contents_list_every_page():
    contents = Page(ROOT / "docs" / "README.md")
    listed = {destination(contents, link) for link in contents.links}

    assert set(ROOT.glob("docs/**/*.md")) - listed == {contents.path}


@each_page
def test_the_commands_in_code_blocks_parse(page):
    assert [(words, fault) for words in page.commands if (fault := mistake_in(words))] == []


@each_page
def test_the_commands_in_sentences_exist_with_their_options(page):
    for span in page.spans:
        if span.type == "code_inline" and span.content.startswith("evalsite "):
            context, rest = find_command(span.content.split()[1:])
            known = {flag for each in context.command.get_params(context) for flag in each.opts}

            assert set(re.findall(r"--[a-z-]+", " ".join(rest))) <= known, span.content


@pytest.mark.parametrize(
    "line", ["runn a.yaml", "run --repeat 3", "run --repeats many", "compare latest", "runs now"]
)
def test_a_wrong_command_would_be_noticed(line):
    (words,) = commands_in(f"$ cd here && KEY=1 evalsite {line} > out  # evalsite runs")

    assert mistake_in(words)


@each_page
def test_yaml_parses_and_whole_suites_are_valid(page):
    for block in page.blocks("yaml"):
        document = yaml.safe_load(block)
        if "name" in document and {"target", "targets"} & set(document):
            parsed = parse_suite(parse_source(block.encode(), page.name))

            assert parsed.problems + check_syntax(parsed.spec.chain, ()) == []
