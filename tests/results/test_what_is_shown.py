"""The grid, the panel, Compare and the exports show the cases and turns that were asked about."""

import csv
import io
import json
import re
from html import unescape

import pytest

from runs.results.exports import export_run
from runs.results.listing import CaseListing, chosen_cases
from runs.results.trends import recent_runs, trends
from runs.services.rescoring import rescore_run
from tests.fixtures.runs import EXACT
from tests.results.stored import ERROR, PENDING, metric, stored_run


def url(run, tab=""):
    return f"/p/default/runs/{run.pk}/{tab}"


def links(page, pattern):
    return [unescape(each) for each in re.findall(f'href="([^"]*{pattern}[^"]*)"', page.text)]


def rows(data):
    return list(csv.DictReader(io.StringIO(b"".join(data).decode("utf-8-sig"))))


def test_a_conversation_shows_the_turn_that_went_wrong(make_echo_suite, play, model_server, web):
    turns = [{"q": word, "a": word} for word in ("first", "second", "third")]
    inputs = {"actual": {"response": "answer"}, "ground_truth": {"data": "a"}}
    suite = make_echo_suite(
        [{"name": "talk", "turns": turns}], metrics=[EXACT | {"inputs": inputs}]
    )
    base = play(suite)
    model_server.respond = lambda request: "mistaken" if request.prompt == "second" else None
    run = play(suite)

    (row,) = CaseListing(run)[:1]
    assert (row["turn"], row["preview"]) == (1, "mistaken")
    assert run.summary["targets"][0]["worst_cases"][0]["preview"] == "mistaken"
    assert "Turn 3: third" in web.get(url(base)).text
    for page in (web.get(url(run)), web.get(url(run, f"compare/?base={base.pk}"))):
        assert "Turn 2: second" in page.text and "mistaken" in page.text
        assert "third" not in page.text


def test_a_failed_row_shows_a_failed_repeat_however_late(project):
    run = stored_run(project, [[1] * 11 + [0]])

    assert CaseListing(run)[:1][0]["preview"] == "The answer is unknown."


def test_the_search_reads_the_inputs_and_survives_a_change_of_kind(project, web):
    cases = [
        {"name": f"c{n}", "q": q, "a": "x"} for n, q in enumerate(["Ärger?", "Refund?", "refund"])
    ]
    run = stored_run(project, [0, 0, 1], cases=cases)

    def found(words):
        return [row["name"] for row in CaseListing(run, search=words)[:9]]

    assert (found("REFUND"), found("refund unknown"), found("ärger")) == (
        ["c1", "c2"],
        ["c1"],
        ["c0"],
    )
    page = web.get(url(run, "?q=refund"))
    assert "q=refund" in links(page, "kind=failing")[0]
    assert re.search(r'hx-select-oob="[^"]*#case-kinds', page.text)


def test_next_case_follows_the_grids_order_and_slice(project, web):
    cases = [{"name": f"c{n}", "q": "q", "a": "a", "topic": "ab"[n % 2]} for n in range(6)]
    run = stored_run(project, [0.2, 0, 0.9, 0, 0.5, 0], cases=cases)

    rows = links(web.get(url(run, "?field=topic&value=a&sort=-score")), "/cases/")
    first = next(each for each in rows if "failure=" not in each)
    (second,) = links(web.get(first), "/cases/")
    around = links(web.get(second), "/cases/")

    positions = [re.search(r"cases/(\d)", each)[1] for each in (first, second, *around)]
    assert positions == ["2", "4", "2", "0"]


def test_the_export_offers_the_cases_that_the_page_shows(project, web):
    run = stored_run(project, [1, 0, 0], [0, 1, 1], targets=("a", "b"))
    here = {
        "HX-Request": "true",
        "HX-Current-URL": f"http://testserver{url(run)}?kind=failing&q=c2",
    }

    dialog = web.get(url(run, "export/"), headers=here).text
    assert "The 1 case that the page shows for a" in dialog
    asked = dict(re.findall(r'type="hidden" name="(\w+)" value="(\w*)"', dialog))
    for cases, count in (("shown", 1), ("all", 6)):
        reply = web.get(url(run, "export/"), asked | {"format": "csv", "cases": cases, "c": [0, 1]})
        found = rows(reply.streaming_content)
        assert (len(found), list(found[0])) == (count, ["testCaseName", "target"])


@pytest.mark.parametrize(("target", "expected"), [(None, ["c0 b", "c1 a"]), ("b", ["c0 b"])])
def test_an_export_is_narrowed_on_one_target_or_on_each(project, target, expected):
    run = stored_run(project, [1, 0], [0, 1], targets=("a", "b"))

    data = export_run(run, "jsonl", only=chosen_cases(CaseListing(run, kind="failing"), target))

    lines = map(json.loads, b"".join(data).splitlines())
    assert [f"{line['case']} {line['target']}" for line in lines] == expected


def test_a_spreadsheet_has_each_cases_result_and_the_zeros_that_count(project):
    settings = {"threshold": 0.5, "on_error": "zero"}
    metrics = [metric(), metric("safe", threshold=1)]
    run = stored_run(project, [(1, 1), (1, 0), ERROR], metrics=metrics, score=settings)

    columns = ["caseResult", "caseScore", "metric::correct::exact_match"]
    found = [list(row.values()) for row in rows(export_run(run, "csv", columns))]

    assert [(result, float(score), float(x)) for result, score, x in found] == [
        ("passed", 1, 1),
        ("failed", 0.5, 1),
        ("error", 0, 0),
    ]


def test_several_targets_are_told_apart(project, web):
    run = stored_run(project, [1, 0], [ERROR, ERROR], targets=("a", "b"))

    assert links(web.get(url(run, "?target=b")), "/fields/") == [url(run, "fields/?target=b")]
    compare = web.get(url(run, f"compare/?target=b&base={run.pk}:b"))
    assert (compare.context["base"].target, compare.context["candidate"].target) == ("a", "b")
    assert f'value="{run.pk}:b"' not in compare.text
    assert "b has no score" in web.get("/p/default/runs/").text


def test_every_tab_notices_that_the_run_has_ended(project, web):
    run = stored_run(project, [1, PENDING])
    type(run).objects.update(status="cancelling", local=False)
    assert url(run, "ended/") in web.get(url(run, "fields/")).text
    assert web.get(url(run, "ended/")).status_code == 204

    type(run).objects.update(status="cancelled")
    assert web.get(url(run, "ended/"))["HX-Refresh"] == "true"


def test_a_rescore_of_an_old_run_is_not_the_latest_score(make_echo_suite, play, model_server):
    suite = make_echo_suite(2)
    old = play(suite)
    model_server.respond = lambda request: "wrong"
    new = play(suite)
    rescored = play(rescore_run(old, actor="tests", local=True))

    runs = recent_runs(suite)

    assert (runs, trends(suite, runs)["latest_score"]) == ([old, rescored, new], 0)
