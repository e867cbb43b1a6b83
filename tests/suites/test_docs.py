import re
from pathlib import Path

import pytest

from evalsite.core.checks.syntax import check_syntax
from evalsite.core.documents.parsing import parse_suite
from evalsite.core.documents.source import include_prompts, parse_source
from evalsite.core.spec import RequestSpec, SuiteSpec

REFERENCE = (Path(__file__).parents[2] / "docs" / "suite-file.md").read_text()
EXAMPLES = re.findall(r"```yaml\n(.*?)```", REFERENCE, re.DOTALL)


@pytest.mark.parametrize("example", EXAMPLES, ids=range(len(EXAMPLES)))
def test_an_example_has_no_mistake(example):
    source = parse_source(example.encode(), "example.yaml")
    is_request = "bindings" in source.document
    source.document = {"name": "a"} | (
        {"requests": [source.document]} if is_request else source.document
    )

    include_prompts(source, lambda name: "Text")
    parsed = parse_suite(source)

    assert parsed.problems + check_syntax(parsed.spec.chain, ()) == []


def test_the_reference_names_every_key():
    keys = [*SuiteSpec.__struct_fields__, *RequestSpec.__struct_fields__]

    assert [key for key in keys if f"`{key}`" not in REFERENCE] == []
