"""What real shapes cost: expressions, long conversations, and the disk that results take.

python -m tests.benchmarks.shapes [expressions] [turns] [disk]
"""

import json
import random
import sys
from statistics import median
from time import process_time

from tests.benchmarks import harness
from tests.fixtures.runs import EXACT

COLUMNS = {
    "shout": "$uppercase(choices[0].message.content)",
    "tokens": "usage.prompt_tokens + usage.completion_tokens",
    "stopped": "choices[finish_reason = 'stop'].message.role",
}


def run(home, env, suite, cases, *options):
    (home / "cases.jsonl").write_text("".join(f"{json.dumps(case)}\n" for case in cases))
    suite = {"name": "shape", "dataset": "cases.jsonl", "run": {"concurrency": 32}} | suite
    (home / "suite.json").write_text(json.dumps(suite))
    command = harness.evalsite("run", home / "suite.json", "--json", *options)
    summary, costs = harness.measure(command, env)
    assert summary["trials"]["scored"] == summary["trials"]["total"]
    return costs


def ms_a_trial(suite, case_of, trials):
    """Wall time and CPU time, from two sizes, so that start-up is left out."""

    def costs(count):
        with harness.scratch_home() as (home, env):
            harness.measure(harness.evalsite("runs", "--json"), env)
            return run(home, env, suite, map(case_of, range(count)))

    pairs = [(costs(trials // 10), costs(trials + trials // 10)) for _ in range(3)]
    return [median(b[k] - a[k] for a, b in pairs) / trials * 1000 for k in ("wall_s", "cpu_s")]


def expressions(origin):
    from jsonata import Jsonata

    from tests.benchmarks.echo_target import completion

    def case_of(number):
        return {"q": f"Case {number}", "a": f"Case {number}"}

    suite = {"target": {"url": f"{origin}/v1", "model": "echo"}, "metrics": [EXACT]}
    request = {"prompt": "${{q}}"}
    plain, with_columns = (
        ms_a_trial(suite | {"requests": [each]}, case_of, 5000)
        for each in (request, request | {"columns": COLUMNS})
    )
    body = completion(b'{"messages": [{"role": "user", "content": "Case 1"}]}', 1)
    compiled, began = [Jsonata(text) for text in COLUMNS.values()], process_time()
    for _ in range(5000):
        for each in compiled:
            each.evaluate(body)
    direct = (process_time() - began) / 5
    wall, cpu = (b - a for a, b in zip(plain, with_columns, strict=True))
    print(
        f"Three expressions add {wall:.2f} ms to {plain[0]:.2f}, and {cpu:.2f} ms of CPU. "
        f"The library alone takes {direct:.2f}: {wall / direct:.1f} and {cpu / direct:.1f} times."
    )


def conversation(number):
    turns = [{"q": f"Question {turn} of case {number}"} for turn in range(10)]
    return {"data": {"context": harness.context_of(number)}, "turns": turns}


def talking(origin):
    judged = harness.judged_suite(origin)
    parts = {"system": "Use this: ${{context}}", "prompt": "${{q}}"}
    return judged | parts | {"metrics": judged["metrics"][2:]}


def turns(origin):
    wall, cpu = ms_a_trial(talking(origin), conversation, 300)
    print(f"Ten turns with 20 kB of context and a judge: {wall:.1f} ms a trial, {cpu:.1f} of CPU.")


def disk(origin):
    def weight(home):
        files = (each for each in home.rglob("*") if each.is_file())
        return sum(each.stat().st_size for each in files if "given" not in each.parts)

    def weigh(title, suite, cases, given, replies, *, again=False):
        with harness.scratch_home() as (home, env):
            (folder := home / "given").mkdir()
            for case in cases:
                if name := case.get("image"):
                    (folder / name).write_bytes(b"\x89PNG" + random.Random(name).randbytes(200_000))
            harness.measure(harness.evalsite("runs", "--json"), env)
            empty = weight(home)
            run(folder, env, suite, cases)
            first = weight(home)
            print(f"{title}: {(first - empty) / (given + replies * 2000):.2f} times")
            if again:
                run(folder, env, suite, cases, "--cache")
                before = weight(home)
                run(folder, env, suite, cases, "--cache")
                cached = weight(home)
                harness.measure(harness.evalsite("rescore", "latest", "--json"), env)
                shares = [(b - a) / given for a, b in ((before, cached), (cached, weight(home)))]
                print(
                    "A cached rerun adds {:.2f} of the images, and a rescore {:.2f}".format(*shares)
                )

    one = {"target": {"url": f"{origin}/v1", "model": "writer"}}
    many = {"targets": [one["target"] | {"name": f"t{n}"} for n in range(20)]}
    checked = {"metrics": [{"type": "regex_match", "config": {"pattern": harness.PATTERN}}]}
    cases = [{"q": "Why?", "context": harness.context_of(n)} for n in range(100)]
    suite = many | checked | {"prompt": "Use this: ${{context}}\n\n${{q}}"}
    weigh("20 kB of context on 20 targets", suite, cases, 100 * 20_000, 2000)
    weigh("Ten turns", talking(origin), list(map(conversation, range(100))), 100 * 20_000, 1000)
    cases = [{"q": "What is this?", "image": f"{n}.png"} for n in range(30)]
    looking = checked | {"prompt": "${{q}} ${{image}}"}
    weigh("An image on 20 targets", many | looking, cases, 30 * 200_000, 600)
    weigh("An image on one", one | looking, cases, 30 * 200_000, 30, again=True)


if __name__ == "__main__":
    with harness.echo_target(0) as address:
        for name in sys.argv[1:] or ("expressions", "turns", "disk"):
            {"expressions": expressions, "turns": turns, "disk": disk}[name](address)
