"""The API, the pages and the admin."""

import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from runs.review.models import Label
from runs.review.queues import create_queue
from tests.results.stored import stored_run
from tests.review.conftest import is_good, label_truly


@pytest.fixture
def run(project):
    return stored_run(project, [1] * 30)


def test_a_review_through_the_api(api, run):
    made = api.post("/api/v1/review-queues", {"run": str(run.pk), "size": 10})
    assert (made.status_code, made.json()["output"]) == (201, "correct::exact_match")
    queue = f"/api/v1/review-queues/{made.json()['id']}"
    assert api.patch(queue, {"size": 25}).json()["progress"]["answers"] == 25
    assert api.patch(queue, {"size": 5}).status_code == 400

    items = api.get(f"{queue}/items").json()["results"]
    assert " ".join(items[0]) == "number case trial_number answer_id question answer answer_b"
    for item in items:
        verdict = "pass" if is_good(item["case"]) else "fail"
        given = api.put(f"{queue}/items/{item['number']}/label", {"verdict": verdict})
        assert given.json()["verdict"] == verdict
    assert api.put(f"{queue}/items/1/label", {"verdict": "so-so"}).status_code == 400
    assert api.put(f"{queue}/items/{10**20}/label", {"verdict": "pass"}).status_code == 404
    assert api.delete(f"{queue}/items/25/label").status_code == 204
    assert [each["number"] for each in api.get(f"{queue}/items?waiting=1").json()["results"]] == [
        25
    ]

    failures = api.get(f"{queue}/labels?verdict=fail").json()["count"]
    (version,) = api.get(f"{queue}/calibration?reveal=true").json()["versions"]
    assert len(version["disagreements"]) == failures > 0
    (score,) = api.get(f"/api/v1/runs/{run.pk}/corrected-scores").json()["results"]
    assert score["corrected"]["value"] == pytest.approx(1 - failures / 24)

    lines = api.get(f"{queue}/export?format=jsonl").getvalue()
    assert json.loads(lines.splitlines()[0])["testCaseName"] == items[0]["case"]
    upload = {"file": SimpleUploadedFile("labels.jsonl", lines)}
    assert api.post(f"{queue}/import", upload, format="multipart").json()["replaced"] == 24
    assert api.delete(queue).status_code == 204
    assert Label.objects.count() == 24


def test_an_answer_goes_back_to_the_data_through_the_api(api, run):
    trial = f"/api/v1/runs/{run.pk}/trials/3"
    added = api.post(f"{trial}/add-case", {"dataset": "hard"})
    assert (added.status_code, added.json()["case"]) == (201, "c3")
    assert api.post(f"{trial}/accept", {}).json()["field"] == "a"
    assert api.post(f"/api/v1/runs/{run.pk}/trials/99/accept", {}).status_code == 404


def test_another_projects_run_can_not_be_drawn_from(api, other_project):
    theirs = stored_run(other_project, [1])
    assert api.post("/api/v1/review-queues", {"run": str(theirs.pk)}).status_code == 400


def test_the_pages_import_a_file_and_show_users_text_as_text(web, run):
    queue = create_queue(run, instructions="<i>Good?</i>", actor="tests")
    base = f"/p/default/review/{queue.pk}"
    bad = web.post(f"{base}/import/", {"file": SimpleUploadedFile("l.csv", b"case,verdict\nc0,ok")})
    assert "l.csv, line 2" in bad.text
    rows = "".join(f"c{n},fail,<b>No</b>,<u>eve</u>\n" for n in range(30))
    upload = SimpleUploadedFile("l.csv", f"case,verdict,comment,reviewer\n{rows}".encode())
    assert "Added 30 labels" in web.post(f"{base}/import/", {"file": upload}, follow=True).text
    for path in ("/", "/labels/", "/label/1/"):
        text = web.get(base + path).text
        assert "&lt;u&gt;eve" in text
        assert not any(markup in text for markup in ("<b>No", "<u>eve", "<i>Good"))
    assert "<b>No</b>" in web.get(f"{base}/export/").getvalue().decode()


def test_the_calibration_takes_no_more_queries_for_more_labels(
    web, project, django_assert_max_num_queries
):
    queue = create_queue(stored_run(project, [1] * 300), size=300, actor="tests")
    label_truly(queue)
    for path in (f"review/{queue.pk}/", f"runs/{queue.run_id}/review/"):
        with django_assert_max_num_queries(40):
            assert "0.667" in web.get(f"/p/default/{path}").text


def test_the_admin_lists_and_opens_queues_and_labels(admin_client, run):
    queue = create_queue(run, size=1, actor="tests")
    label_truly(queue)
    for model, row in (("reviewqueue", queue), ("label", Label.objects.get())):
        for path in ("", f"{row.pk}/change/"):
            assert "correct::exact_match" in admin_client.get(f"/admin/review/{model}/{path}").text
