import json
import socket
from contextlib import suppress
from urllib.parse import parse_qs, urlsplit

import httpx
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

from tests.fixtures.model_server import Answer, ModelServer
from tests.fixtures.runs import echo_suite
from tests.fixtures.waiting import wait_until


def scrape(port):
    with suppress(httpx.ConnectError):
        text = httpx.get(f"http://127.0.0.1:{port}/actuator/prometheus", trust_env=False).text
        families = text_string_to_metric_families(text)
        samples = (sample for family in families for sample in family.samples)
        return {(each.name, *sorted(each.labels.values())): each.value for each in samples}
    return {}


def test_a_server_reports_its_work(cli, model_server):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    model_server.queue(Answer(status=500))
    key = cli("key", "create", "--user", "ci", "--role", "editor").stdout.strip()
    server = cli.start(
        *("serve", "--port", 0, "--processes", 1, "--prometheus-port", port),
        env={"EVALSITE_LOG_FORMAT": "json", "EVALSITE_WORKER_PROCESSES": "1"},
    )
    origin = server.stdout.readline().split()[-1]
    target = model_server.target(price={"input": 1_000_000, "output": 0})

    with httpx.Client(base_url=f"{origin}/api/v1", headers={"Api-Key": key}, timeout=60) as api:
        suite = api.post("suites", json=echo_suite(target, 5, run={"retries": 0})).json()
        run = api.post(f"suites/{suite['id']}/runs").json()
        wait_until(lambda: api.get(f"runs/{run['id']}").json()["status"] == "completed")
        assert api.get("health/ready").json()["checks"] == {"database": "up", "workers": 1}
        assert api.get(f"{origin}/actuator/prometheus").status_code == 404
    findings = {each["check"]: each["state"] for each in cli.json("doctor")}
    counts = scrape(port)
    server.terminate()
    _, log = server.communicate()

    assert counts["evalsite_trials_total", "scored"] == 4
    assert counts["evalsite_target_errors_total", "scripted", "server_error"] == 1
    assert counts["evalsite_target_latency_seconds_count", "scripted"] == 4
    assert counts["evalsite_cost_dollars_total", "targets"] == 4
    assert counts["evalsite_http_request_seconds_count", "201", "POST", "api:suite-list"] == 1
    assert (counts["evalsite_workers",], counts["evalsite_queue_depth",]) == (1, 0)
    assert {findings[name] for name in ("database", "workers", "queue", "files")} == {"ok"}
    assert run["id"] in [json.loads(line).get("run_id") for line in log.splitlines()]
    assert server.returncode == 0 and not scrape(port)


def test_the_doctor_names_what_is_wrong(cli, refusing_url):
    url = f"postgres://me:hunter2@{urlsplit(refusing_url).netloc}/evalsite"
    env = {"EVALSITE_DATABASE_URL": url, "EVALSITE_METRICS_URL": refusing_url}

    findings = cli.json("doctor", env=env, exit_code=1)

    failed = [each["check"] for each in findings if each["state"] == "failed"]
    assert failed == ["database", "judged metrics"] and "hunter2" not in str(findings)


def test_each_call_carries_its_span(make_echo_suite, play, model_server, settings, monkeypatch):
    settings.TRACING = True
    with ModelServer() as collector:
        collector.respond = lambda request: Answer(raw=b"")
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.origin)
        run = play(make_echo_suite(3))

    spans = [
        span
        for request in collector.requests
        for resource in ExportTraceServiceRequest.FromString(request.raw).resource_spans
        for span in resource.scope_spans[0].spans
    ]
    trials = {span.span_id: span for span in spans if span.name == "trial"}
    calls = {span.span_id.hex(): span for span in spans if span.name == "call"}
    assert len(model_server.requests) == len(calls) == 3
    for request in model_server.requests:
        _, trace_id, span_id, _ = request.headers["traceparent"].split("-")
        trial = trials[calls[span_id].parent_span_id]
        facts = {each.key: each.value.string_value for each in trial.attributes}
        assert (trial.trace_id.hex(), facts["eval.run.id"]) == (trace_id, str(run.id))
        assert facts["testcase.name"] == request.prompt.replace("q", "c")


def test_runs_link_to_grafana(make_echo_suite, play, api, web, monkeypatch):
    run = play(make_echo_suite(1))
    assert api.get(f"/api/v1/runs/{run.id}").json()["traces_url"] is None
    monkeypatch.setenv("GRAFANA_BASE_URL", "https://grafana.example/")

    url = urlsplit(api.get(f"/api/v1/runs/{run.id}").json()["traces_url"])

    pane = json.loads(parse_qs(url.query)["panes"][0])["a"]
    assert (url.netloc, url.path) == ("grafana.example", "/explore")
    assert pane["queries"][0]["query"] == f'{{.eval.run.id="{run.id}"}}'
    assert int(pane["range"]["to"]) - int(pane["range"]["from"]) >= 600_000
    assert "testcase.id" in web.get(f"/p/default/runs/{run.id}/cases/0/").text
