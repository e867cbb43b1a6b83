"""A judge sees a case's images and files, or gives no verdict."""

from io import BytesIO

import pytest

from datasets.services import add_case, add_file
from evalsite.core.cases.values import Field
from evalsite.core.metrics.attachments import Attachments
from evalsite.core.metrics.interface import NotScorable

URL = "data:image/png;base64,UE5H"
PDF = "data:application/pdf;base64,UE5H"
SOURCE = {"type": "base64", "media_type": "image/png", "data": "UE5H"}
IMAGES = {
    "chat": {"type": "image_url", "image_url": {"url": URL}},
    "responses": {"type": "input_image", "image_url": URL},
    "messages": {"type": "image", "source": SOURCE},
}
FILES = {
    "chat": {"type": "file", "file": {"filename": "cat.pdf", "file_data": PDF}},
    "responses": {"type": "input_file", "filename": "cat.pdf", "file_data": PDF},
    "messages": {"type": "document", "source": SOURCE | {"media_type": "application/pdf"}},
}
JUDGE = {"type": "llm_judge", "config": {"prompt": "Is it right?"}}


@pytest.fixture
def judged(make_dataset, make_suite, play, model_server, judge_server):
    def run(file="cat.png", target="chat", judge="chat", metric=JUDGE, **request):
        dataset = make_dataset(name="pictures", fields=[Field("picture", "file")])
        add_case(dataset, {"picture": add_file(dataset, file, BytesIO(b"PNG"))}, actor="tests")
        model_server.respond = lambda _: "A cat."
        suite = make_suite(
            target=model_server.target(protocol=target),
            judge=judge_server.target(protocol=judge),
            cases=None,
            dataset=dataset.name,
            metrics=[metric],
            **{"prompt": "What is this? ${{picture}}"} | request,
        )
        return play(suite).trials.get()

    return run


def parts_sent(server):
    body = server.requests[-1].json
    return (body.get("messages") or body["input"])[-1]["content"]


@pytest.mark.parametrize(
    ("target", "judge"), [("chat", "messages"), ("messages", "responses"), ("responses", "chat")]
)
def test_the_judge_gets_the_image_in_its_own_protocol(judged, judge_server, target, judge):
    trial = judged(target=target, judge=judge)

    material, label, image = parts_sent(judge_server)
    assert "What is this?" in material["text"]
    assert label["text"] in material["text"]
    assert image == IMAGES[judge]
    assert trial.outputs == {"llm_judge::passed": 1}


@pytest.mark.parametrize("judge", FILES)
def test_the_judge_gets_a_document(judged, judge_server, judge):
    judged("cat.pdf", judge=judge)

    assert parts_sent(judge_server)[-1] == FILES[judge]


@pytest.mark.parametrize("source", [{"data": "picture"}, {"response": "prompt"}])
def test_the_judge_gets_the_image_of_any_input(judged, judge_server, source):
    inputs = {"conversation": {"constant": "What is this?"}, "context": source}

    judged(metric=JUDGE | {"inputs": inputs})

    assert parts_sent(judge_server)[-1] == IMAGES["chat"]


def test_an_image_inside_a_services_json_is_sent_as_an_image(judged, judge_server):
    judged(target="http", prompt=None, requests=[{"body": {"photo": "${{picture}}"}}])

    assert URL not in parts_sent(judge_server)[0]["text"]
    assert parts_sent(judge_server)[-1] == IMAGES["chat"]


def test_an_uploaded_file_is_not_judged_by_its_name(judged, judge_server):
    trial = judged(target="http", prompt=None, requests=[{"multipart": {"f": "${{picture}}"}}])

    assert "can't be shown the file" in trial.error
    assert judge_server.requests == []


@pytest.mark.judges
def test_a_metric_that_reads_only_text_gives_no_verdict(judged, judge_server):
    trial = judged(metric={"type": "deepeval.answer_relevancy"})

    assert "reads only text" in trial.error
    assert judge_server.requests == []


def test_a_file_that_only_the_targets_provider_has_gives_no_verdict():
    with pytest.raises(NotScorable, match="can't be shown"):
        Attachments().take_from([{"type": "input_image", "file_id": "file-1"}])


def test_a_chunk_that_calls_itself_a_document_stays_text():
    chunks = [{"type": "document", "source": "faq.md", "text": "Open daily."}]

    assert Attachments().take_from(chunks) == chunks
