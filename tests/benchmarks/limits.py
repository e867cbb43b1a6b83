"""Goes past each stated limit, on a server whose processes may each take 1 GB of memory.

python -m tests.benchmarks.limits
"""

import gzip
import io
import resource
import subprocess
import sys
import time
import zipfile
from functools import partial
from pathlib import Path

import httpx
import psutil
import xlsxwriter

from tests.benchmarks.harness import evalsite, scratch_home, web_server
from tests.fixtures.model_server import Answer, ModelServer
from tests.fixtures.runs import echo_suite

MEMORY_CAP = 2**30
TIME_CAP_S = 60
MB = 2**20
# Lowered, since the real ones take minutes to reach. They are checked by the same code.
SETTINGS = {"EVALSITE_DATASET_MAX_FILE_MB": "120", "EVALSITE_DATASET_MAX_CASES": "50000"}


def zipped(entries):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, pieces in entries:
            with archive.open(name, "w") as entry:
                entry.writelines(pieces)
    return content.getvalue()


def sparse_workbook():
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "q")
        sheet.write("XFD1048576", "far")
    return content.getvalue()


def aliased_yaml():
    levels = [f"    l{n + 1}: &l{n + 1} [{', '.join([f'*l{n}'] * 10)}]" for n in range(12)]
    return "\n".join(["name: a", "cases:", "  - q:", "    l0: &l0 text", *levels])


def api_limits(api):
    send = partial(api.post, "datasets", headers={"Content-Type": "application/json"})
    yield "JSON body: size", partial(send, content=b" " * 65 * MB)
    yield "JSON body: nesting", partial(send, content=b"[" * MB)
    yield "JSON body: values", partial(send, content=b"[" + b"[]," * 20 * MB + b"0]")


def dataset_limits(api):
    def upload(name, content):
        return partial(
            api.post, "datasets/import", data={"name": name}, files={"file": (name, content)}
        )

    yield "File: size", upload("big.csv", b"q\n" + b"a" * 121_000_000)
    yield "ZIP: unpacked", upload("big.zip", zipped([("a.csv", [b"a" * MB] * 1000)]))
    yield "ZIP: entries", upload("many.zip", zipped((f"{n}.txt", []) for n in range(50_001)))
    yield "Sheet: cells", upload("sparse.xlsx", sparse_workbook())
    yield "Cases", upload("long.csv", "q\n" + "\n".join(map(str, range(50_001))))
    yield "Fields", upload("wide.csv", "\n".join([",".join(f"f{n}" for n in range(100_000))] * 2))
    yield "Value: nesting", upload("deep.jsonl", '{"q": ' + "[" * 100_000 + "]" * 100_000 + "}")
    yield "Case: size", upload("case.csv", b"q\n" + b"a" * 17_000_000)
    yield "JSON row: size", upload("row.jsonl", b'{"q": "' + b"a" * 101_000_000 + b'"}')
    files = f"datasets/{api.post('datasets', json={'name': 'files'}).json()['id']}/files"
    yield "Attached file", partial(api.post, files, files={"file": ("a", b"a" * 51_000_000)})


def suite_limits(api, model):
    def upload(content):
        return partial(api.post, "suites/upload", files={"file": ("suite.yaml", content)})

    def create(**changes):
        return partial(api.post, "suites", json=echo_suite(model.target(), 1, **changes))

    def try_out(name, answer=None, **changes):
        model.respond = lambda _: answer
        suite = create(name=name, run={"retries": 0}, **changes)().raise_for_status().json()
        return name, partial(api.post, f"suites/{suite['id']}/try-out", json={})

    yield "Suite file: size", upload("#" * 21 * MB)
    yield "Suite file: nesting", upload("name: " + "[" * 100_000)
    yield "Suite file: aliases", upload(aliased_yaml())
    yield "Targets", create(targets=[model.target(name=f"t{n}") for n in range(10_000)])
    yield "Requests", create(prompt=None, requests=[{"prompt": "a"}] * 10_000)
    yield "Columns", create(columns={f"c{n}": "a" for n in range(10_000)})
    yield "JSONata: length", create(columns={"c": "1+" * 100_000 + "1"})
    expressions = {
        "JSONata: time": '$match($pad("", 40, "a") & "!", /^(a+)+$/)',
        "JSONata: memory": '$pad("", 2000000000)',
        "JSONata: recursion": "($f := function($n) {1 + $f($n + 1)}; $f(0))",
        "JSONata: list": "[1..9000000]",
    }
    for name, expression in expressions.items():
        yield try_out(name, prompt=None, requests=[{"jsonata": expression}])
    inputs = {"actual": {"response": "answer"}}
    slow = {"type": "regex_match", "config": {"pattern": "^(a|aa)+$"}, "inputs": inputs}
    yield try_out("Pattern: time", "a" * 100 + "!", metrics=[slow])
    yield try_out("Reply: size", Answer(raw=b" " * 17 * MB))
    packed = gzip.compress(b" " * 500 * MB, compresslevel=1)
    yield try_out("Reply: unpacked", Answer(raw=packed, headers={"Content-Encoding": "gzip"}))


def refusal_in(reply):
    """A try-out reports a step's or a metric's error with status 200."""
    body = reply.json()
    if reply.is_client_error:
        return body["error"]["message"]
    found = [*body.get("steps", []), *(each["outcome"] for each in body.get("scores", []))]
    error = next((each["error"] for each in found if each.get("error")), None)
    return error["message"] if isinstance(error, dict) else error


def peak_mb(pid):
    status = Path(f"/proc/{psutil.Process(pid).children()[0].pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) // 1024


def main():
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))

    missed = 0
    with scratch_home() as (_, env), ModelServer() as model:
        create_key = evalsite("key", "create", "--user", "limits", "--role", "editor")
        headers = {"Api-Key": subprocess.check_output(create_key, env=env, text=True).strip()}
        with web_server(env | SETTINGS, preexec_fn=cap) as (origin, pid):
            api = httpx.Client(base_url=f"{origin}/api/v1", headers=headers, timeout=TIME_CAP_S)
            for limits in (api_limits(api), dataset_limits(api), suite_limits(api, model)):
                for name, call in limits:
                    started, reply = time.monotonic(), call()
                    refusal = refusal_in(reply)
                    missed += not refusal
                    costs = f"{time.monotonic() - started:5.1f} s, peak {peak_mb(pid):4} MB"
                    said = ascii(refusal or f"NOT REFUSED: {reply.text}")[:130]
                    print(f"{name:20} {reply.status_code} {costs}  {said}", flush=True)
    sys.exit(1 if missed else 0)


if __name__ == "__main__":
    main()
