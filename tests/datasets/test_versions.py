"""Import modes, edits, history, and a suite's private cases."""

import random

import pytest

from datasets import services
from datasets.models import Case
from datasets.naming import NameLedger
from datasets.services.history import changes_of, touched_cases
from evalsite.errors import Conflict, InvalidInput
from tests.datasets.content import content_of, data_of, follow_file, names_of

BY = {"actor": "tests"}
FILE = "testCaseName,q\nb,changed\nc,new"


@pytest.fixture
def dataset(make_dataset):
    return make_dataset([{"name": "a", "q": "one", "n": 1}, {"name": "b", "q": "two", "n": 2}])


@pytest.mark.parametrize(
    ("mode", "words", "data"),
    [
        ("append", "1 added, 1 skipped", [{"q": "one", "n": 1}, {"q": "two", "n": 2}]),
        ("update", "1 added, 1 changed", [{"q": "one", "n": 1}, {"q": "changed", "n": 2}]),
        ("replace", "1 added, 1 changed, 1 removed", [{"q": "changed"}]),
    ],
)
def test_import_modes(mode, words, data, dataset, imported):
    before = content_of(dataset)
    _, report = imported(FILE, into=dataset, mode=mode)
    assert report.in_words() == words
    assert data_of(dataset) == [*data, {"q": "new"}]
    assert content_of(dataset, 1) == before


def test_an_import_that_fails_late_stores_nothing(dataset, write):
    rows = "".join(f'{{"q": {number}}}\n' for number in range(2500))
    path = write("a.jsonl", rows + '{"q": ' + "[" * 70 + "]" * 70 + "}")
    with pytest.raises(InvalidInput, match="line 2501"):
        services.import_file(dataset, path, mode="replace", **BY)
    dataset.refresh_from_db()
    assert (dataset.version, Case.objects.count()) == (1, 2)


def test_an_import_is_refused_if_its_preview_is_out_of_date(dataset, write):
    services.add_case(dataset, {"q": "three"}, **BY)
    with pytest.raises(Conflict):
        services.import_file(dataset, write("a.csv", FILE), previewed_version=1, **BY)


def test_unnamed_cases_are_named_by_content_with_a_counter(imported, monkeypatch):
    monkeypatch.setattr(NameLedger, "IN_MEMORY", 1)
    dataset, _ = imported("question,n\nWhy?,1\nHow so?,2\nHow so?,2\nWhy?,1")
    why, how, *copies = names_of(dataset)
    assert how.startswith("how-so-")
    assert copies == [f"{how}-2", f"{why}-2"]
    assert names_of(imported("n,question\n1,Why?\nNA,Other")[0])[0] == why
    imported("question,n\nWhy?,1", into=dataset)
    assert names_of(dataset)[-1] == f"{why}-3"


def test_a_pinned_version_outlives_edits_and_copies_nothing(dataset):
    pinned = services.select_cases(dataset, 1).ids
    services.set_case_field(dataset, "a", "q", "edited", actor="editor")
    services.delete_cases(dataset, [2], actor="owner")
    assert [case.data["q"] for case in services.load_cases(pinned)] == ["one", "two"]
    assert services.select_cases(dataset, 1).ids == pinned
    assert Case.objects.count() == 3
    history = [
        (each.created_by, change.kind, change.name)
        for each in dataset.versions.order_by("number")
        for change in changes_of(dataset, each.number, touched_cases(dataset, each.number))
    ]
    assert history[2:] == [("editor", "changed", "a"), ("owner", "removed", "b")]


def test_an_edit_that_changes_nothing_makes_no_version(dataset):
    services.set_case_field(dataset, "a", "q", "one", **BY)
    assert dataset.version == 1


def test_an_edit_does_not_overwrite_a_newer_one(dataset):
    seen = services.find_case(dataset, "a").pk
    services.set_case_field(dataset, "a", "q", "theirs", **BY)
    with pytest.raises(Conflict):
        services.edit_case(dataset, "a", lambda case: case.data.clear(), seen_revision=seen, **BY)


def test_every_version_reads_and_restores_as_it_was(dataset):
    chance = random.Random(4)
    states = {1: content_of(dataset)}
    for step in range(60):
        names = chance.sample("abcdef", chance.randint(1, 6))
        cases = [{"name": name, "q": chance.choice("xy")} for name in names]
        if step % 4 == 3:
            version = chance.choice(list(states))
            services.restore_version(dataset, version, **BY)
            assert content_of(dataset) == states[version]
        elif step % 4 == 2:
            services.delete_cases(dataset, [dataset.cases_at()[0].number], **BY)
        else:
            services.add_cases(dataset, cases, mode=("replace", "update")[step % 4], **BY)
            assert step % 4 or names_of(dataset) == names
        states[dataset.version] = content_of(dataset)
        assert dataset.case_count == len(states[dataset.version])
    assert {version: content_of(dataset, version) for version in states} == states


def test_private_cases_follow_their_file(project, write):
    def follow(text, existing):
        return follow_file(project, write("a.csv", text), existing)

    dataset, _ = follow("q\none\ntwo", None)
    assert follow("q\none\ntwo", dataset)[1].in_words() == "2 unchanged"
    assert follow("q\nzero\none\ntwo", dataset)[1].in_words() == "1 added, 2 unchanged"
    assert (dataset.private, dataset.version) == (True, 2)
    services.delete_cases(dataset, [1], **BY)
    follow("q\nzero\none\ntwo", dataset)
    assert [each["q"] for each in data_of(dataset)] == ["zero", "one", "two"]
    with pytest.raises(InvalidInput, match="line 3"):
        follow("q,a\nx,y\nx,y,z\nx,z", dataset)


def test_an_unchanged_file_is_not_read_again(project, write, monkeypatch):
    path = write("a.csv", "q\none")
    dataset, _ = follow_file(project, path)
    monkeypatch.delattr("datasets.services.suite_cases.open_rows")
    assert follow_file(project, path, dataset)[1].in_words() == "1 unchanged"


def test_a_copy_has_its_own_files(make_dataset, django_capture_on_commit_callbacks):
    original = make_dataset([{"scan": {"$file": "a.txt", "base64": "aGk="}}])
    copy = services.copy_dataset(original, name="copy", private=False, **BY)
    with django_capture_on_commit_callbacks(execute=True):
        services.delete_dataset(original, **BY)
    assert services.read_file(copy.pk, data_of(copy)[0]["scan"])[2] == b"hi"
