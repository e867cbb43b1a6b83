import io
import json
import re
from datetime import timedelta

import pytest
from django.apps import apps
from django.core import serializers
from django.utils import timezone

from datasets.models import Dataset
from evalsite.errors import InvalidInput
from runs.engine.local import play_here
from runs.live import batches
from runs.live.conversations import chosen
from runs.live.deleting import expire
from runs.live.files import import_file
from runs.live.inbox import change_inbox, inbox_of
from runs.live.models import Conversation
from runs.live.receiving import receive_conversations
from runs.models import Run
from tests.live.conftest import EXPORTS, POLITE, export, talk, work_off
from tests.tabs import Tab

URL, PAGES = "/api/v1/conversations", "/p/default/live/conversations/"


def names(api, query=""):
    return [each["conversation_id"] for each in api.get(f"{URL}?{query}").json()["results"]]


def test_sending_again_replaces_and_a_bad_list_stores_nothing(api, project):
    assert (
        api.post(URL, [talk("a", user="Ann"), talk("b", user="ann")], format="json").status_code
        == 201
    )
    api.post(URL, talk("a", "Zoë's <b>\x00", user="Ann"), format="json")
    api.post(URL, talk("b", user="ann"), format="json")
    refused = api.post(URL, [talk("c"), {"messages": [{"content": "?"}]}], format="json")

    assert refused.status_code == 400 and "[1].messages" in refused.json()["error"]["message"]
    assert (names(api), inbox_of(project).count) == (["a", "b"], 2)
    assert names(api, "metadata=user=ann") == ["b"]
    assert names(api, "search=zoë's") == names(api, "conversation_id=a") == ["a"]
    assert api.get(f"{URL}/a").json()["messages"][1]["content"] == "Zoë's <b>\ufffd"


LINES = "\n".join(json.dumps(talk(n)) for n in range(2))


@pytest.mark.parametrize(
    ("name", "content", "added"),
    [
        ("a.jsonl", f"\ufeff\r\n{LINES}\n\n".encode(), 2),
        ("a.json", json.dumps([talk(1), talk(2)], indent=2).encode(), 2),
        ("a.txt", json.dumps(talk(1)).encode(), 1),
        *(
            (name, (EXPORTS / name).read_bytes(), 1)
            for name in (
                "vercel-ai-7.1.json",
                "pydantic-ai.1.pb",
                "pydantic-ai-gzip.1.pb.gz",
                "otel-v2-events-logs.1.pb",
            )
        ),
    ],
    ids=range(7),
)
def test_files(project, name, content, added):
    assert import_file(project, io.BytesIO(content), name).added == added


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (f"{LINES}\n{{oops", "a.jsonl, line 3"),
        (f"{LINES}\n{{}}", "a.jsonl, line 3"),
        ("", "no conv"),
    ],
)
def test_a_bad_file_names_its_line_and_stores_nothing(project, content, said):
    with pytest.raises(InvalidInput, match=said):
        import_file(project, io.BytesIO(content.encode()), "a.jsonl")
    assert not Conversation.objects.exists()


@pytest.mark.parametrize(
    ("as_reference", "field"), [(False, "observed_output"), (True, "expected_output")]
)
def test_an_answer_is_a_reference_only_on_request(api, as_reference, field):
    for file in EXPORTS.glob("pydantic-ai.*"):
        export(api, file)
    asked = {"ids": ["conv-1"], "dataset": "seen", "as_reference": as_reference}

    counts = [api.post(f"{URL}/add-to-dataset", asked, format="json").json()["count"] for _ in "12"]

    data = Dataset.objects.get().cases_at().get().data
    assert (counts, list(data), data[field]) == ([1, 0], ["input", field], "You are welcome.")
    assert [each["role"] for each in data["input"]["messages"]][::4] == ["user", "user"]


def test_scoring_now_gives_a_run_and_a_review_queue_but_no_sample(
    api, project, make_monitor, play_started
):
    monitor = make_monitor(sample=0)
    receive_conversations(project, [talk(1, release="b"), talk(2, "No", release="b"), talk(3)])
    asked = {"metadata": {"release": "b"}, "monitor": "support", "review": True}

    run_id = api.post(f"{URL}/score", asked, format="json").json()["id"]
    play_started()
    batches.look(monitor)

    run = Run.objects.get(pk=run_id)
    assert (run.score, run.review_queues.get().items.count(), monitor.scored) == (0.5, 2, 0)
    assert api.get(f"{URL}/2").json()["scores"][0]["outputs"] == {"polite::regex_match": 0}
    assert names(api, "score_below=0.5") == ["2"]
    assert (
        api.post(f"{URL}/score", {"ids": ["3"], "metrics": [POLITE]}, format="json").status_code
        == 201
    )
    assert [api.get(f"/api/v1/{each}").json()["count"] for each in ("monitors", "suites")] == [1, 0]


@pytest.mark.parametrize("way", ["metadata", "age"])
def test_deleting_leaves_no_copy(api, web, project, make_monitor, way):
    monitor = make_monitor()
    receive_conversations(
        project, [talk("x", "A private word", user="u-77"), talk("y", user="u-1")]
    )
    for file in EXPORTS.glob("pydantic-ai.*"):
        export(api, file)
    work_off(monitor)
    run = play_here(batches.score_now(monitor, chosen(project), review=True, actor="t", local=True))
    work_off(monitor)

    if way == "age":
        long_ago = timezone.now() - timedelta(days=31)
        Conversation.objects.exclude(conversation_id="y").update(received_at=long_ago)
        monitor.tallies.filter(value="u-77").update(hour=long_ago)
        expire()
    else:
        assert api.post(f"{URL}/delete", {"metadata": {"user": "u-77"}}, format="json").json() == {
            "count": 1
        }
        assert api.delete(f"{URL}/conv-1").status_code == 204

    rows = "".join(serializers.serialize("json", m.objects.all()) for m in apps.get_models())
    assert re.findall(r".{0,300}(?:private word|u-77|rder 1042|Help x)", rows) == []
    assert (names(api), inbox_of(project).count) == (["y"], 1)
    assert b"[deleted]" in web.get(f"/p/default/runs/{run.pk}/cases/0/").content
    assert api.post(f"{URL}/delete", {}, format="json").status_code == 400


@pytest.mark.parametrize("mask", ["(", "a*"])
def test_a_mask_that_cannot_work_is_refused(project, mask):
    with pytest.raises(InvalidInput, match="masks"):
        change_inbox(project, masks=[mask], actor="t")


def test_the_pages_show_text_as_text_and_act_on_what_they_showed(web, project):
    (key, _) = receive_conversations(project, [talk("<b>", "<script>", k="<i>"), talk("other")])
    for url in (PAGES, f"{PAGES}{key}/", f"{PAGES}?metadata=oops"):
        page = web.get(url).content.decode()
        assert "&lt;b&gt;" in page and "<i>" not in page and "<script>" not in page

    web.post(f"{PAGES}add/?q=other", {"select_all": 1, "asked": 1, "dataset": "seen"})
    assert Dataset.objects.get().cases_at().get().name == "other"
    tab = Tab(web, PAGES, "grid-bulk")
    receive_conversations(project, [talk("newer")])
    web.post(f"{PAGES}delete/", {**tab.values, "select_all": 2})
    assert Conversation.objects.get().conversation_id == "newer"


def test_the_commands(cli):
    file = cli.write("talks.jsonl", "\n".join(json.dumps(talk(n, user=n)) for n in range(3)))
    cli("conversations", "settings", "--mask", "Help 2")
    assert "3 conversations added" in cli("conversations", "import", file).stdout
    cli("monitor", "save", cli.write("m.json", json.dumps({"name": "m", "metrics": [POLITE]})))

    assert cli.json("conversations", "score", "0", "1", "--monitor", "m")["score"] == 1
    assert "Deleted 1 " in cli("conversations", "delete", "--metadata", "user=0").stdout
    two, one = cli.json("conversations", "list")
    assert (two["messages"][0]["content"], one["scores"][0]["score"]) == ("[masked]", 1)
    assert cli.json("monitor", "show", "m")["status"] == "learning"
    cli("conversations", "delete", exit_code=2)
