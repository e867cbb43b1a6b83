"""What the browser journeys leave out: refusals, races, and values that a form might alter."""

import html
import re

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from datasets import services
from datasets.views.cells import field_key
from evalsite.core.cases.values import Field
from tests.datasets.content import content_of, data_of, exactly, names_of
from tests.tabs import Tab

BY = {"actor": "tests"}
Q = field_key("q")


@pytest.fixture
def dataset(make_dataset):
    return make_dataset([{"name": "a", "q": "<script>x</script>", "n": 1}, {"name": "b", "n": 2}])


def at(dataset, path=""):
    return f"/p/default/datasets/{dataset.pk}/{path}"


def hidden_inputs(response):
    found = re.findall(r'<input type="hidden" name="(\w+)" value="([^"]*)"', response.text)
    return {name: html.unescape(value) for name, value in found}


def test_text_stays_text_and_viewers_get_no_editor(dataset, web, web_as):
    viewer = web_as("viewer")
    for path in ("", "cases/1/", "history/1/"):
        for client in (web, viewer):
            page = client.get(at(dataset, path)).text
            assert "&lt;script&gt;x" in page
            assert "<script>x" not in page
    assert "Edit q" in web.get(at(dataset)).text
    assert "Edit q" not in viewer.get(at(dataset)).text


def test_saving_a_case_keeps_untouched_values_exactly(make_dataset, web):
    data = {"q": "a\r\nb\x00", "blank": "", "none": None, "x": 1.0, "o": {"b": 1, "a": 2}}
    dataset = make_dataset([{"name": "a", **data}])
    keys = [f"data-{field_key(name)}" for name in data]
    typed = dict(
        zip(keys, ["a\r\nb\ufffd", "", "", "1.0", '{\r\n  "b": 1,\r\n  "a": 2\r\n}'], strict=True)
    )
    web.post(at(dataset, "cases/1/"), {"name": "renamed", "shown": keys, **typed})
    assert exactly(content_of(dataset)) == exactly([("renamed", data, None)])


def test_only_what_was_previewed_is_imported(dataset, web):
    url, file = at(dataset, "import/"), SimpleUploadedFile("more.csv", b"\xef\xbb\xbfq\nnew")
    previewed = hidden_inputs(web.post(url, {"file": file, "mode": "append"}))
    again = web.post(url, {**previewed, "mode": "replace", "go": ""})
    assert "2 to remove" in again.text
    assert names_of(dataset) == ["a", "b"]
    web.post(url, {**hidden_inputs(again), "mode": "replace", "go": ""})
    assert data_of(dataset) == [{"q": "new"}]


def test_a_reimport_updates_and_shows_what_changes(dataset, web):
    url = at(dataset, "import/")
    file = SimpleUploadedFile("a.csv", b"a,Is it <b>new</b>?\nb,Why?,extra\nc,How?")
    refused = web.post(url, {"file": file})
    assert "seems to have no header" in refused.text
    named = {**hidden_inputs(refused), "columns": "testCaseName, q"}
    preview = web.post(url, named)
    assert "<ins>Is it &lt;b&gt;new&lt;/b&gt;?</ins>" in preview.text
    done = web.post(url, {**named, **hidden_inputs(preview), "go": ""}, follow=True)
    (message,) = done.context["messages"]
    assert message.level_tag == "warning"
    assert "1 added, 1 changed, 1 skipped" in message.message


def test_deleting_all_means_the_rows_that_the_filter_showed(dataset, web):
    web.post(at(dataset, "cases/delete/?field=n&op=gt&value=1"), {"select_all": "1"})
    assert names_of(dataset) == ["a"]


def test_an_earlier_version_is_shown_as_it_was(dataset, web):
    services.set_case_field(dataset, "a", "q", "Edited since", **BY)
    assert "Edited since" in web.get(at(dataset)).text
    assert "Edited since" not in web.get(at(dataset, "?version=1")).text
    assert web.get(at(dataset, "?version=3")).status_code == 404


def test_a_number_is_shown_edited_and_copied_as_it_was_written(project, web):
    dataset = services.create_dataset(project, "prices", fields=[Field("n", "number")], **BY)
    services.add_case(dataset, {"n": 2.5}, name="a", spellings={"n": {"2.5": "2.50"}}, **BY)
    n = field_key("n")

    def written():
        dataset.refresh_from_db()
        return [case.value.text_of("n", case.data["n"]) for case in dataset.cases_at()]

    assert ">2.50<" in web.get(at(dataset)).text
    web.post(at(dataset, "cases/1/copy/"))
    assert written() == ["2.50", "2.50"]

    cell = Tab(web, at(dataset, f"cases/1/cell/?field={n}"))
    assert cell.values[f"cell-{n}"] == ["2.50"]
    cell.send(**{f"cell-{n}": "2.5"})
    Tab(web, at(dataset, "cases/2/")).send(name="renamed")
    Tab(web, at(dataset, "cases/new/")).send(**{f"data-{n}": "1e3"})
    assert written() == ["2.5", "2.50", "1e3"]

    Tab(web, at(dataset, "cases/1/")).send(**{f"data-{n}": "19.90"})
    Tab(web, at(dataset, f"cases/2/cell/?field={n}")).send(**{f"cell-{n}": "3.10"})
    assert written() == ["19.90", "3.10", "1e3"]
