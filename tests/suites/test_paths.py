"""Images and documents that cases name by a path."""

import base64

import pytest
import yaml

from evalsite.errors import InvalidInput
from suites.services import load_suite_file


@pytest.fixture
def load(project, tmp_path, model_server):
    folder = tmp_path / "suite"
    (folder / "data/images").mkdir(parents=True)
    (folder / "data/images/cat.png").write_bytes(b"a cat")
    (tmp_path / "private.png").write_bytes(b"private")

    def load(*paths, prompt="What is this? ${{image}}"):
        rows = (f"{path},images/cat.png" for path in paths)
        (folder / "data/cases.csv").write_text("\n".join(["image,expected", *rows]))
        document = {"name": "s", "target": model_server.target(), "dataset": "data/cases.csv"}
        (folder / "suite.yaml").write_text(yaml.safe_dump(document | {"prompt": prompt}))
        return load_suite_file(project, folder / "suite.yaml", actor="tests")[0]

    return load


def test_the_file_is_sent_as_it_is_now(load, play_suite, model_server, tmp_path):
    for content in (b"a cat", b"another cat"):
        (tmp_path / "suite/data/images/cat.png").write_bytes(content)
        suite = load("images/cat.png", r".\images\cat.png")
        play_suite(suite)
        assert base64.b64encode(content) in model_server.requests[-1].raw
    assert [each.type for each in suite.fields] == ["file", "string"]


@pytest.mark.parametrize("other", ["images/dog.png", "../../private.png"])
def test_a_path_that_leads_nowhere_or_outside_is_a_mistake(load, other):
    with pytest.raises(InvalidInput, match=f"3.*'image' names '{other}'"):
        load("images/cat.png", other)


@pytest.mark.parametrize(
    ("values", "prompt"),
    [
        (["images/cat.png"], "${{image|string}}"),
        (["https://example.org/cat.png"], "${{image}}"),
        (["Open a.pdf", "b.pdf", "Hello"], "${{image}}"),
    ],
)
def test_text_stays_text(load, values, prompt):
    assert load(*values, prompt=prompt).fields[0].type == "string"


def test_a_server_reads_no_path(make_suite):
    with pytest.raises(InvalidInput, match="Only the local command line"):
        make_suite(cases=[{"country": "maps/peru.png", "capital": "Lima"}])
