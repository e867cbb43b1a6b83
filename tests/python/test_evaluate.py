"""`evalsite.evaluate`, with its real engine process. Each call costs a second, so tests share."""

import asyncio
import contextvars
import json
import threading

import pytest

import evalsite
from evalsite import InvalidArgument, Reply, Value, evaluate

CASES = [{"name": f"c{n}", "question": f"q{n}", "expected": f"q{n}"} for n in range(10)]
user = contextvars.ContextVar("user")


async def echo(question: str) -> str:
    return question


def by_case(report, key):
    return {row["case"]: row[key] for row in report.rows()}


def means(report):
    return {key: each.mean for key, each in report.targets[0].outputs.items()}


def test_a_function_is_scored_stored_and_compared_with_its_last_run(home):
    def short(actual: str) -> bool:
        return len(actual) <= 2

    def wordy(question):
        return question if question == "q0" else "<b>I don't know</b>"

    suite = {"cases": CASES, "metrics": ["contains", short], "baseline": "latest"}
    first = evaluate("shop", target=echo, threshold=0.8, **suite)
    second = evaluate("shop", target=wordy, threshold=0.8, junit="out/junit.xml", **suite)

    first.assert_passed()
    assert (first.verdict, first.exit_code, first.targets[0].comparison) == ("pass", 0, None)
    assert means(second) == {"contains::contains": 0.1, "short::score": 0.1}
    comparison = second.targets[0].comparison
    assert (comparison.verdict, comparison.changes) == ("worse", ["target"])
    assert second.as_json() == home.json("show", second.id)
    assert 'failures="9"' in (home.folder / "out/junit.xml").read_text()
    with pytest.raises(AssertionError) as failed:
        second.assert_passed()
    assert str(failed.value).startswith("shop: FAIL, with a score of 0.100 (95% interval 0.003 to")
    assert home("show", second.id).stdout.strip() in str(failed.value)
    assert str(failed.value).endswith(f"/p/default/runs/{second.id}/")
    assert "&lt;b&gt;I don" in second._repr_html_() and "<b>I don" not in second._repr_html_()


def test_parameters_bind_by_name_and_every_kind_of_result_is_read(home):
    home.write("cases.csv", "price,count,note,expected\n19.90,2,,19.90\n5.00,3,x,5.00\n")
    seen = {}

    def till(price: str, count, name, unused="default"):
        return {"price": price, "count": count, "unused": unused}

    def spy(actual, ground_truth: str, note, transcript, latency_ms, limit=3, /):
        seen[ground_truth] = (actual, note, transcript, limit, latency_ms >= 0)
        return {"exact": actual["price"] == ground_truth, "half": Value(0.5, {"why": "so"})}

    class Longer(evalsite.Metric):
        id = "longer"
        outputs = [evalsite.Output("long", binary=True)]
        least: int = 1

        def score(self, *, actual: str):
            return {"long": len(actual) >= self.least}

    metrics = [
        spy,
        lambda note: None if note is None else 1,
        lambda **case: case["count"] == 2,
        {"python": lambda count: count, "name": "items", "outputs": {"score": {"bounded": False}}},
        Longer(least=999),
        {"python": Longer, "name": "long", "config": {"least": 2}},
    ]
    report = evaluate("till", target=till, cases="cases.csv", metrics=metrics)

    assert means(report) == {
        "spy::exact": 1,
        "spy::half": 0.5,
        "lambda::score": 1,
        "lambda_2::score": 0.5,
        "items::score": 2.5,
        "longer::long": 0,
        "long::long": 1,
    }
    assert report.targets[0].outputs["lambda::score"].cases == 1
    actual, note, transcript, *rest = seen["19.90"]
    assert (actual, note, rest) == (
        {"price": "19.90", "count": 2, "unused": "default"},
        None,
        [3, 1],
    )
    assert [each["role"] for each in transcript] == ["user", "assistant"]
    assert "expected" not in json.dumps(transcript)


def test_a_reply_brings_tool_calls_columns_tokens_and_a_cost(home):
    heard = []

    def agent(transcript):
        heard.append([each["content"] for each in transcript])
        call = {"id": "1", "function": {"name": "find", "arguments": '{"order": 7}'}}
        said = [
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "1", "content": "Sent"},
            {"role": "assistant", "content": "<think>Hm.</think>It was sent."},
        ]
        columns = {"chunks": ["Order 7 was sent."], "source": "db"}
        return Reply(messages=transcript + said, columns=columns, input_tokens=5, cost=0.25)

    case = {"turns": ["Where is 7?", "Sure?"], "facts": ["was sent"], "expected": "It was sent."}
    report = evaluate(
        "agent",
        target=agent,
        cases=[case | {"expected_tools": [{"name": "find", "args": {"order": 7}}]}],
        metrics=[
            *("exact_match", "ragas.tool_call_accuracy", "aidial_rag_eval.retrieval"),
            lambda source: source == "db",
        ],
    )

    assert (report.score, report.cost, report.targets[0].tokens.input) == (1, 0.5, 10)
    assert heard == [["Where is 7?"], ["Where is 7?", "", "Sent", "It was sent.", "Sure?"]]


def test_what_goes_wrong_in_one_call_is_that_trials_error(home, monkeypatch, capfd):
    monkeypatch.setenv("SHOP_API_KEY", "sk-0123456789abcdef0123")
    release, attempts = threading.Event(), []

    class Busy(Exception):
        status_code = 429

    def shaky(question):
        attempts.append(question)
        print(f"thinking about {question}")  # in one write, since threads print side by side
        match question:
            case "q0":
                raise ValueError("no stock for sk-0123456789abcdef0123")
            case "q1":
                release.wait()
            case "q2":
                raise SystemExit(4)
            case "q3":
                return object()
            case "q4" if attempts.count("q4") == 1:
                raise Busy
        return question

    def picky(actual):
        return {"q5": "yes", "q6": 7, "q7": float("nan")}.get(actual) or 1 / (actual != "q8")

    report = evaluate("shaky", target=shaky, cases=CASES, metrics=[picky], timeout=1)
    release.set()

    errors = {case: error for case, error in by_case(report, "error").items() if error}
    assert errors["c0"].startswith("ValueError: no stock for [hidden]\n\nTraceback")
    assert "in shaky" in errors["c0"] and "host.py" not in errors["c0"]
    assert errors["c1"] == "The function did not return within 1 s."
    assert errors["c2"].startswith("SystemExit: 4")
    assert "object is not a JSON value" in errors["c3"]
    assert "returned 'yes', not a bool" in errors["c5"] and "outside 0 to 1" in errors["c6"]
    assert "returned nan" in errors["c7"] and "ZeroDivisionError" in errors["c8"]
    assert (report.verdict, report.exit_code, report.trials.scored) == ("incomplete", 3, 2)
    assert (len(attempts), "thinking about q9" in capfd.readouterr().out) == (11, True)

    again = evaluate("shaky", target=lambda question: "fine", metrics=[picky], retry=report)
    assert (again.id, again.trials.target_errors, again.trials.scored) == (report.id, 0, 6)
    with pytest.raises(InvalidArgument, match="retry: Metric 'picky': its function has changed"):
        evaluate("shaky", target=echo, metrics=[{"name": "picky", "python": echo}], retry="latest")
    fixed = evaluate("shaky", target=shaky, cases=CASES, metrics=[lambda actual: 1], rescore=again)
    assert (fixed.trials.scored, len(attempts)) == (10, 11)


def test_plain_functions_run_in_threads_up_to_the_concurrency(home):
    together, busy, most = threading.Barrier(3, timeout=20), [], []
    user.set("ann")

    def slow(question):
        busy.append(question)
        most.append(len(busy))
        together.wait()
        busy.remove(question)
        return user.get()

    metrics = [lambda actual: actual == "ann"]
    report = evaluate("slow", target=slow, cases=CASES[:9], metrics=metrics, concurrency=3)

    assert (report.score, max(most)) == (1, 3)


def test_both_work_inside_a_running_loop(home):
    async def main():
        loop = asyncio.get_running_loop()

        async def here(question):
            return question if asyncio.get_running_loop() is loop else "elsewhere"

        suite = {"cases": iter(CASES), "metrics": ["exact_match"], "repeats": 2}
        targets = {"direct": here, "wrapped": lambda question: here(question)}
        awaited = await evalsite.evaluate_async("loop", targets=targets, **suite)
        return awaited, evaluate("loop", target=echo, cases=CASES, metrics=["exact_match"])

    awaited, blocking = asyncio.run(main())

    assert [(t.name, t.score, t.trials.scored) for t in awaited.targets] == [
        ("direct", 1, 20),
        ("wrapped", 1, 20),
    ]
    assert blocking.score == 1


def test_a_budget_stops_a_run_and_calling_again_resumes_it(home):
    asked = []

    def paid(question):
        asked.append(question)
        return Reply(question, cost=1)

    suite = {
        "target": paid,
        "cases": CASES,
        "metrics": [lambda actual, expected: actual == expected],
    }
    stopped = evaluate("paid", budget=4, **suite)
    assert (stopped.stop_reason, stopped.exit_code, len(asked)) == ("budget", 3, 4)
    assert "`resume=`" in home("resume", stopped.id, exit_code=2).stderr

    whole = evaluate("paid", budget=20, resume=stopped.id, **suite)

    assert (whole.id, whole.score, whole.cost, len(set(asked)), len(asked)) == (
        stopped.id,
        1,
        10,
        10,
        10,
    )


def test_a_run_stops_when_outputs_that_it_had_to_learn_have_decided_it(home):
    def grade(actual, question):
        return {"right": actual == question}

    suite = {"cases": [{"question": f"q{n}"} for n in range(400)], "metrics": [grade]}
    base = evaluate("early", target=echo, **suite)
    worse = evaluate("early", target=lambda: "no", baseline=base, until_decided=True, **suite)

    assert (worse.stop_reason, worse.exit_code, list(means(worse))) == (
        "decided",
        1,
        ["grade::right"],
    )
    assert worse.trials.skipped > 200


def test_keywords_replace_the_sections_of_a_file(home, model_server):
    class Polite(evalsite.JudgedMetric):
        outputs = [evalsite.Output("polite", binary=True)]

        async def score(self, judge, *, actual: str):
            return await judge.ask_json(f"Is {actual} polite?", {"type": "object"})

    model_server.respond = lambda request: json.dumps({"polite": "3.10" in request.prompt})
    suite = f"""
name: filed
target: {{url: "http://127.0.0.1:9/v1", model: gone}}
judge: {json.dumps(model_server.target())}
prompt: "Say ${{{{version}}}}"
cases: [{{version: 3.10}}]
score: {{threshold: 0.1, max_error_rate: 0.5}}
"""
    file = home.write("evals/suite.yaml", suite)

    report = evaluate(file, target=lambda prompt: prompt, metrics=[Polite], threshold=1)

    assert (report.suite, report.threshold, means(report)) == ("filed", 1, {"Polite::polite": 1})
    assert model_server.requests[0].prompt == "Is Say 3.10 polite?"


def test_mistakes_name_their_argument_before_any_call(home):
    def never(qestion) -> str:
        raise AssertionError

    with pytest.raises(ValueError) as refused:
        evaluate(
            "wrong",
            target=never,
            cases=CASES,
            metrics=["contain", lambda actual, context: 1],
            threshold=80,
        )

    assert sorted(str(refused.value).splitlines()) == [
        "metrics[0].type: There is no metric 'contain'. Did you mean 'contains'?",
        "metrics[1].inputs.context: 'lambda' has the parameter 'context', which is no field or "
        "column. The cases have: question, expected.",
        "target: 'never' has the parameter 'qestion', and no case has that field. "
        "Did you mean 'question'?",
        "threshold: Expected at most 1, but found 80.",
    ]
    assert home.json("runs") == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"treshold": 1}, "argument 'treshold'. Did you mean 'threshold'?"),
        ({"target": 3}, "target: Give a function, a mapping or a stored target's name, not a int"),
        ({"metrics": ["contains", 0.5]}, r"metrics\[1\]: Give a type's id"),
        ({"cases": {"train": [], "test": []}}, "cases: .* choose one of: train, test"),
        (
            {"cases": [{"name": "Ann"}, {"name": "Ann"}]},
            "cases: Several cases have the `name` 'Ann'",
        ),
        ({"cases": [{}, {"q": object()}]}, r"cases\[1\]: It can't be stored"),
    ],
)
def test_an_argument_of_the_wrong_kind_is_refused_at_once(arguments, message):
    with pytest.raises((TypeError, InvalidArgument), match=message):
        evaluate("wrong", **arguments)


def test_a_run_is_kept_on_a_server_that_never_gets_the_code(served, tmp_path, monkeypatch):
    monkeypatch.setenv("EVALSITE_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("EVALSITE_API_KEY", served.key)

    def marks(actual):
        return {"odd": int(actual[1]) % 2 == 1, "fair": 0.5}

    suite = {"cases": CASES, "metrics": ["contains", marks], "baseline": "latest"}
    evaluate("far", target=echo, server=served.url, **suite)
    report = evaluate("far", target=lambda: "q1", server=served.url, **suite)

    assert means(report) == {"contains::contains": 0.1, "marks::odd": 1, "marks::fair": 0.5}
    assert report.targets[0].comparison.outputs["marks::odd"].difference == 0.5
    assert report.url == f"{served.url}/p/team/runs/{report.id}/" and len(report.rows()) == 10
    assert not (tmp_path / "home").exists()
    refusal = served.cli("run", "--suite", "far", "--project", "team", exit_code=2).stderr
    assert "its Python function is on another machine" in refusal
