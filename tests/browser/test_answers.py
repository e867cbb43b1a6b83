import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.browser


def test_answers_are_imported_and_scored(page, make_echo_suite):
    from runs.models import Run

    suite = make_echo_suite(2)
    page.goto(f"/p/default/suites/{suite.pk}/runs/")
    page.get_by_text("Import answers").last.click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download a file to fill in").click()
    header, first, second = download.value.path().read_text("utf-8-sig").splitlines()

    def upload(*lines):
        content = "\n".join((header, *lines)).encode()
        file = {"name": "answers.csv", "mimeType": "text/csv", "buffer": content}
        page.get_by_label("File").set_input_files(file)
        page.get_by_role("button", name="Import and score").click()

    page.get_by_label("Answered by").fill("support team")
    upload(f"{first}q0", "<b>c9</b>,q9,q9")
    expect(page.get_by_text("answers.csv, line 3: There is no case '<b>c9</b>'.")).to_be_visible()
    upload(f"{first}q0", f"{second}wrong")
    expect(page.get_by_text("Read 2 answers from 'response::answer'")).to_be_visible()
    run = Run.objects.get()
    assert page.url.endswith(f"/runs/{run.pk}/")
    assert (run.local, run.frozen.targets[0].name) == (False, "support team")
    assert [trial.preview for trial in run.trials.order_by("number")] == ["q0", "wrong"]
