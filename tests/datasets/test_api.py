import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from datasets.models import Dataset
from evalsite.core.cases.values import Field
from tests.datasets.content import data_of

ITEM = {
    "input": {"messages": [{"role": "user", "content": "Ping"}]},
    "expectedOutput": [{"role": "assistant", "content": "Pong"}],
}


def body(response, status=200):
    assert response.status_code == status, response.content
    return response.json()


def upload(api, url, name, content, /, **options):
    return api.post(url, {"file": SimpleUploadedFile(name, content), **options}, format="multipart")


@pytest.fixture
def url(api):
    given = {
        "name": "faq",
        "fields": [{"name": "q", "required": True}, {"name": "n", "type": "integer"}],
        "cases": [{"name": "a", "q": "Why?", "n": 1}, {"name": "b", "data": {"n": 2}}],
    }
    return f"/api/v1/datasets/{body(api.post('/api/v1/datasets', given), 201)['id']}"


def test_a_dataset_is_renamed_copied_and_deleted(api, url, make_dataset):
    make_dataset(name="a suite's", private=True)
    assert body(api.patch(url, {"name": "help"}))["case_count"] == 2
    assert body(api.post(f"{url}/copy", {"name": "copy"}), 201)["case_count"] == 2
    assert api.post("/api/v1/datasets", {"name": "copy"}).status_code == 409
    assert api.delete(url).status_code == 204
    assert [each["name"] for each in body(api.get("/api/v1/datasets"))["results"]] == ["copy"]


def test_cases_are_listed_and_narrowed(api, url):
    def names(**query):
        return [each["name"] for each in body(api.get(f"{url}/cases", query))["results"]]

    assert names() == ["a", "b"]
    assert names(valid="false") == names(name="b") == ["b"]
    assert names(search="why") == names(filter='{"field": "n", "op": "lt", "value": 2}') == ["a"]
    assert body(api.get(f"{url}/cases/2"))["problems"] == [
        {"path": "data.q", "code": "REQUIRED", "message": "'q' is required."}
    ]
    for bad in ({"filter": "{"}, {"filter": '{"field": "x"}'}, {"version": "x"}):
        assert api.get(f"{url}/cases", bad).status_code == 400
    assert api.get(f"{url}/cases", {"version": 9}).status_code == 404


def test_cases_are_edited_and_a_version_restored(api, url):
    read = api.get(f"{url}/cases/1")
    assert body(api.patch(f"{url}/cases/1", {"data": {"n": None}}))["data"] == {"q": "Why?"}
    stale = api.put(f"{url}/cases/1", read.json(), headers={"If-Match": read["ETag"]})
    assert stale.status_code == 412
    assert body(api.put(f"{url}/cases/1", read.json())) == read.json()
    assert api.post(f"{url}/cases", {"name": "a"}).status_code == 409
    assert body(api.post(f"{url}/cases", {"q": "How?"}), 201)["id"] == 3
    assert api.delete(f"{url}/cases/3").status_code == 204
    assert body(api.post(f"{url}/cases/bulk-delete", {"ids": [1, 2, 9]})) == {"deleted": 2}

    latest = body(api.get(f"{url}/versions"))["results"][0]
    assert (latest["removed"], latest["summary"]) == (2, "Deleted 2 cases")
    assert "editor" in latest["created_by"]
    (change,) = body(api.get(f"{url}/versions/3/changes"))["results"]
    assert (change["kind"], change["after"]["data"]) == ("changed", {"q": "Why?"})
    assert body(api.get(f"{url}/cases", {"version": 2}))["count"] == 2
    assert body(api.post(f"{url}/versions/2/restore"))["case_count"] == 2


def test_the_bulk_route_takes_conversation_items_all_or_none(api, make_dataset):
    dataset = make_dataset()
    url = f"/api/v1/datasets/{dataset.pk}/cases/bulk"
    refused = api.post(url, {"cases": [ITEM, "text"]})
    assert (refused.status_code, data_of(dataset)) == (400, [])
    assert "[1]" in refused.text
    assert body(api.post(url, {"items": [ITEM] * 1500}), 201)["ids"] == [*range(1, 1501)]
    assert body(api.post(url, [ITEM]), 201)["ids"] == [1501]
    assert data_of(dataset) == [ITEM] * 1501


def test_a_schema_change_is_previewed(api, url):
    change = {"fields": [{"name": "question"}], "renames": {"q": "question"}}
    preview = body(api.put(f"{url}/schema", {**change, "preview": True}))
    assert (preview["mended"], preview["kept_values"]) == (1, {"n": 2})
    assert body(api.put(f"{url}/schema", change)) == {**preview, "version": preview["version"] + 1}


def test_a_file_is_previewed_imported_and_exported(api):
    content, url = "q,a\ncafé,\n1,2,3\nx,y".encode("cp1252"), "/api/v1/datasets/import"
    assert "encoding" in upload(api, url, "a.csv", content, name="faq").text
    options = {"name": "faq", "encoding": "cp1252"}
    preview = body(upload(api, url, "a.csv", content, preview=True, **options))
    assert (preview["added"], preview["skipped_rows"][0]["line"]) == (2, 3)
    assert not Dataset.objects.exists()
    report = body(upload(api, url, "a.csv", content, **options))
    assert report == {**preview, "dataset": report["dataset"], "version": 1}

    url = f"/api/v1/datasets/{report['dataset']}"
    for format in ("jsonl", "csv", "xlsx", "zip"):
        export = api.get(f"{url}/export", {"format": format})
        assert f"faq.{format}" in export["Content-Disposition"]
        again = upload(api, f"{url}/import", f"a.{format}", export.getvalue(), mode="replace")
        assert body(again)["unchanged"] == 2


def test_a_byte_order_mark_is_not_part_of_a_header(api):
    reply = upload(api, "/api/v1/datasets/import", "a.csv", b"\xef\xbb\xbfq,a\nhi,yo", name="a")
    assert body(reply)["sample"][0]["data"] == {"q": "hi", "a": "yo"}


def test_an_upload_over_the_limit_is_refused(api, url, monkeypatch):
    monkeypatch.setenv("EVALSITE_DATASET_MAX_FILE_MB", "1")
    for size in (1_000_001, 2_100_000):
        assert upload(api, f"{url}/import", "a.csv", b"x" * size).status_code == 413


def test_a_stored_file_is_only_ever_a_download(api, make_dataset):
    url = f"/api/v1/datasets/{make_dataset(fields=[Field('page', 'file')]).pk}"
    reference = body(upload(api, f"{url}/files", "a.html", b"<b>"), 201)["reference"]
    assert body(api.post(f"{url}/cases", {"page": reference}), 201)["valid"]
    download = api.get(f"{url}/files", {"reference": reference})
    assert download.getvalue() == b"<b>"
    assert download["Content-Disposition"].startswith("attachment")
    assert api.get(f"{url}/files", {"reference": "../a.html"}).status_code == 404
    (warning,) = json.loads(api.get(f"{url}/export", {"format": "csv"})["Evalsite-Warnings"])
    assert "Files are not included" in warning
