"""A project in which every text that a user or a model supplies is a formula with markup in it."""

import io
import json

from datasets.models import Dataset
from datasets.services import add_file
from evalsite.core.metrics.declarations import output_schema
from evalsite.core.metrics.spec import Output
from metrics.models import Provider, ProviderMetric
from runs.models import Run
from tests.fixtures.model_server import Answer

# It leaves any attribute or text element that it isn't escaped for, and makes an element.
MARKUP = "\"'></textarea></title><i data-planted>"


def marked(word):
    return f"=1+{word} {MARKUP}"


QUESTION, EXPECTED, TAG, FILE = map(marked, ("question", "expected", "tag", "file"))


def _answer(request):
    """Right, wrong with a tool call, or an error, by the case and the model."""
    if not request.messages:
        return None
    if request.json.get("model") == marked("judge"):
        return json.dumps({"reason": marked("reason"), "passed": marked("q1") in request.prompt})
    if marked("q3") in request.prompt:
        return Answer(marked("error"), status=400)
    if request.json.get("model") == marked("beta") or marked("q2") in request.prompt:
        return Answer(marked("wrong"), [{"name": marked("tool"), "args": {TAG: MARKUP}}])
    return marked("right")


class _Maker:
    def __init__(self, api):
        self.api = api

    def __call__(self, path, method="post", **body):
        reply = getattr(self.api, method)(f"/api/v1/{path}", body)
        assert reply.status_code < 300, reply.text
        return reply.json()


def populate(project, api, model_server, play):
    """Makes targets, a dataset, a suite, two runs and a review. Gives the runs' ids."""
    make = _Maker(api)
    model_server.respond = _answer
    make("projects/default", "patch", description=marked("project"))
    targets = {name: _target(make, model_server, name) for name in ("alpha", "beta", "judge")}
    texts = {"name": marked("kind"), "description": marked("about"), "prompt": marked("kind?")}
    evaluator = make("evaluators", **texts, judge=targets["judge"])["id"]
    _provider(project)
    suite = make("suites", **_suite_document(_dataset(make, project)))["id"]
    agents = [targets["alpha"], targets["beta"]]
    chosen = {"suite": suite, "targets": agents, "evaluators": [evaluator]}
    config = make("run-configs", name=marked("config"), **chosen)["id"]
    runs = [make(f"run-configs/{config}/run", name=marked(f"run{n}"))["id"] for n in (1, 2)]
    for run in runs:
        play(Run.objects.get(pk=run))
    make(f"suites/{suite}/baseline", "put", run=runs[0])
    queue = make("review-queues", run=runs[1], instructions=marked("instructions"))["id"]
    for number in (1, 2):
        label = {"verdict": "fail", "comment": marked("comment")}
        make(f"review-queues/{queue}/items/{number}/label", "put", **label)
    return runs


def _target(make, model_server, name):
    texts = {key: marked(name) for key in ("name", "model", "description", "version")}
    extras = {"headers": {"X-Note": marked("header")}, "params": {TAG: MARKUP}}
    url = f"{model_server.url}?note=\"'><i/data-planted>"
    return make("targets", url=url, price={"input": 1, "output": 2}, **texts, **extras)["id"]


def _provider(project):
    name, about = marked("provided"), marked("about")
    provider = Provider.objects.create(project=project, name=name, url="none", sync_error=about)
    takes = {"type": "object", "properties": {TAG: {"type": "string", "description": about}}}
    schemas = {"config_schema": takes, "input_schema": takes}
    document = {"name": name, "display_name": name, "description": about, **schemas}
    document["output_schema"] = output_schema([Output(name, about)])
    ProviderMetric.objects.create(provider=provider, name=name, version=1, document=document)


def _dataset(make, project):
    fields = [
        {"name": QUESTION, "description": marked("about"), "per_turn": True},
        *({"name": name} for name in (EXPECTED, TAG)),
        {"name": FILE, "type": "file"},
    ]
    made = make("datasets", name=marked("dataset"), description=marked("about"), fields=fields)
    page = add_file(Dataset.objects.get(pk=made["id"]), "page.html", io.BytesIO(MARKUP.encode()))
    for number in range(1, 7):
        data = {EXPECTED: marked("right"), TAG: marked(f"tag{number % 2}"), FILE: page}
        turns = [{QUESTION: marked(f"q{number}")}] * (2 if number == 1 else 1)
        make(f"datasets/{made['id']}/cases", name=marked(f"case{number}"), data=data, turns=turns)
    return made["name"]


def _suite_document(dataset):
    request = {
        "name": marked("request"),
        "system": marked("system"),
        "prompt": "${{" + QUESTION + "}}",
        "headers": {"X-Asked": marked("header")},
        "columns": {"noted": json.dumps(marked("column"))},
    }
    inputs = {"actual": {"response": "answer"}, "ground_truth": {"data": EXPECTED}}
    return {
        "name": marked("suite"),
        "description": marked("about"),
        "target": marked("alpha"),
        "dataset": dataset,
        "filter": [{"field": TAG, "op": "contains", "value": MARKUP}],
        "requests": [request],
        "metrics": [{"name": marked("metric"), "type": "exact_match", "inputs": inputs}],
        "score": {"threshold": 0.5, "max_error_rate": 0.5},
    }
