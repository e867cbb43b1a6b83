"""A run plays the document that was read, whatever is stored under its name meanwhile."""

import io
import json
import sys

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from datasets.files import FileStore
from datasets.models import Dataset
from evalsite.cli.playing import load_suite
from evalsite.errors import InvalidInput
from evalsite.targets.models import Target
from evalsite.targets.services import open_endpoint
from runs.estimates.estimate import estimate_run
from runs.models import Run
from runs.results.changes import changes_between
from runs.services import RunOptions, create_run, rescore_run, resume_run
from runs.uploads.answers.importing import AnswerOptions, ListedAnswers, import_answers
from runs.uploads.services import PlannedCases, add_trials, finish_upload, open_file_upload
from suites.models import Suite
from suites.services import delete_suite, suite_document
from tests.fixtures.model_server import ModelServer
from tests.fixtures.runs import echo_cases, echo_suite

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def load(project, tmp_path):
    def load(folder, document):
        path = tmp_path / folder / "suite.json"
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(document))
        return load_suite(project, path, overwrite=False)

    return load


@pytest.mark.parametrize("other_name", ["scripted", "renamed"])
def test_another_file_of_the_name_changes_nothing(
    load, play, model_server, monkeypatch, other_name
):
    model_server.key = "branch-key"
    monkeypatch.setenv("BRANCH_KEY", "branch-key")
    monkeypatch.setenv("MAIN_KEY", "main-key")
    target = model_server.target(api_key_env="BRANCH_KEY")
    branch = load("branch", echo_suite(target, echo_cases(4, wrong=[0, 1, 2])))
    with ModelServer() as other:
        target = other.target(name=other_name, api_key_env="MAIN_KEY")
        load("main", echo_suite(target, 9, prompt="Say ${{q}}"))

        run = play(branch)
        answers = ListedAnswers([{"case": f"c{n}", "answer": f"q{n}"} for n in range(4)])
        scored, _ = import_answers(branch, answers, AnswerOptions(), actor="tests", local=True)
        rescored = rescore_run(run, branch, actor="tests", local=True)

    assert (len(model_server.requests), len(other.requests)) == (4, 0)
    assert (run.score, play(scored).score, play(rescored).score) == (0.25, 0.25, 0.25)
    assert estimate_run(branch).trials == 4


@pytest.mark.parametrize("other_script", ["tools.py", "other.py"])
def test_a_command_starts_in_its_own_files_folder(load, tmp_path, other_script):
    def document(script):
        target = {"name": "tools", "protocol": "mcp", "command": [sys.executable, script]}
        return echo_suite(target, prompt=None, requests=[{"tool": "echo"}])

    branch = load("branch", document("tools.py"))
    load("main", document(other_script))

    frozen = create_run(branch, actor="tests").frozen.targets[0]

    assert open_endpoint(frozen, local=True).folder == str(tmp_path / "branch")
    if other_script != "tools.py":
        with pytest.raises(InvalidInput, match="command has changed"):
            open_endpoint(frozen)


def test_a_stored_suite_is_never_half_one_file(load, model_server):
    load("one", echo_suite(model_server.target(model="one"), 2, prompt="One ${{q}}"))
    read_earlier = Suite.objects.get()
    load("two", echo_suite(model_server.target(model="two"), 3, prompt="Two ${{q}}"))

    run = create_run(read_earlier, actor="tests")

    assert (run.frozen.targets[0].spec.model, run.cases_selected) == ("two", 3)
    assert "Two" in json.dumps(run.snapshot["requests"])


def test_commands_at_once_each_play_their_own(cli, model_server):
    gate = {"score": {"threshold": 0.9}}
    wrong = echo_cases(3, wrong=[0, 1])
    cli.write("branch.json", json.dumps(echo_suite(model_server.target(), wrong, **gate)))
    cli.write("main.json", json.dumps(echo_suite(model_server.target(), 5, **gate)))
    cli.write("other.json", json.dumps(echo_suite(model_server.target(), 300, name="other")))

    branch = cli.start("run", "branch.json", "other.json", "--json")
    main = cli.start("run", "main.json", "--json")

    assert json.loads(branch.communicate()[0])[0]["trials"]["total"] == 3
    assert json.loads(main.communicate()[0])["trials"]["total"] == 5
    assert (branch.returncode, main.returncode) == (1, 0)


@pytest.fixture
def send(project):
    def send(document, cases=None, **choices):
        file = SimpleUploadedFile("suite.json", json.dumps(document).encode())
        cases = cases and SimpleUploadedFile("cases.csv", cases.encode())
        return open_file_upload(project, file, RunOptions(), cases=cases, **choices, actor="ci")

    return send


def echo(run, count=None):
    cases = PlannedCases(run)[:count]
    trials = [
        {"position": case["position"], "steps": [{"columns": {"answer": case["data"]["q"]}}]}
        for case in cases
    ]
    return add_trials(run, {"trials": trials})


def all_that_is_stored():
    suite = Suite.objects.get()
    targets = list(Target.objects.values_list("id", "definition", "updated_at"))
    cases = [(case.id, case.data) for case in suite.dataset.cases_at()]
    return suite_document(suite), suite.updated_at, suite.dataset.version, targets, cases


@pytest.mark.parametrize("as_file", [False, True])
def test_a_pipelines_file_leaves_the_stored_suite_alone(send, play, as_file):
    def send_branch(model, cases, **choices):
        target = {"url": f"http://127.0.0.1:9/{model}", "model": model}
        if not as_file:
            return send(echo_suite(target, cases), **choices)
        rows = "".join(f"{case['name']},{case['q']},{case['a']}\n" for case in cases)
        document = echo_suite(target, None, dataset="cases.csv")
        return send(document, f"testCaseName,q,a\n{rows}", **choices)

    main = play(finish_upload(echo(send_branch("main", echo_cases(4)))))
    before = all_that_is_stored()

    branch = send_branch("branch", echo_cases(5, wrong=[4]), baseline="latest")
    second = send_branch("second", echo_cases(2, wrong=[0]))
    same = send_branch("main", echo_cases(4))

    assert all_that_is_stored() == before
    assert (Dataset.objects.count(), changes_between(main.snapshot, same.snapshot, (0, 0))) == (
        2,
        [],
    )
    assert branch.frozen.targets[0].spec.model == "branch"
    branch = play(finish_upload(echo(branch)))
    assert (branch.suite, branch.score) == (main.suite, 0.8)
    assert branch.summary["targets"][0]["comparison"]["difference"] == 0
    assert play(rescore_run(branch, actor="tests", local=True)).trials_finished == 4
    second = finish_upload(echo(second, 1), stop_reason="interrupted")
    assert play(resume_run(second, actor="tests")).score == 0

    send_branch("next", echo_cases(6), overwrite=True)
    suite = Suite.objects.get()
    assert (suite.targets[0].model, suite.dataset.case_count) == ("next", 6)
    delete_suite(suite, actor="tests")
    assert not Dataset.objects.exists()


def test_a_refused_file_stores_nothing(send):
    target = {"url": "http://127.0.0.1:9/v1", "model": "m"}
    send(echo_suite(target))
    before = all_that_is_stored()

    with pytest.raises(InvalidInput, match=r"suite\.json"):
        send(echo_suite(target, 7, prompt="${{nothing}}"))
    with pytest.raises(InvalidInput, match="baseline"):
        send(echo_suite(target, 7), baseline="pinned", overwrite=True)

    assert (all_that_is_stored(), Dataset.objects.count(), Run.objects.count()) == (before, 1, 1)


def test_a_pipeline_gets_the_files_of_its_own_cases(send, api):
    target = {"url": "http://127.0.0.1:9/v1", "model": "m"}
    send(echo_suite(target))
    cases = send(echo_suite(target, 7)).dataset
    reference = FileStore(cases.pk).add("scan.txt", io.BytesIO(b"ink"))

    reply = api.get(f"/api/v1/datasets/{cases.pk}/files?reference={reference}")

    assert (cases.archived, reply.getvalue()) == (True, b"ink")
