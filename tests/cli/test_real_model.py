"""The main job against a real server of all three protocols, such as llama.cpp."""

import json
import os

import pytest

from evalsite import examples
from tests.targets.calling import each_chat_protocol, streamed_or_not

pytestmark = pytest.mark.real_model


@each_chat_protocol
@streamed_or_not
def test_twenty_capitals_are_scored(cli, protocol, stream):
    suite = {
        "name": "capitals",
        "target": {
            "protocol": protocol,
            "url": os.environ["EVALSITE_TEST_MODEL_URL"],
            "model": os.environ.get("EVALSITE_TEST_MODEL", "smol"),
            "api_key_env": "EVALSITE_TEST_MODEL_KEY",
            "params": {"temperature": 0, "max_tokens": 16, "stream": stream},
        },
        "dataset": str(examples.FOLDER / "starter" / "cases.csv"),
        "prompt": "What is the capital of ${{country}}?",
        "metrics": [
            {
                "name": "named",
                "type": "contains",
                "inputs": {"actual": {"response": "answer"}, "ground_truth": {"data": "capital"}},
            }
        ],
        "run": {"concurrency": 4},
    }

    summary = cli.json("run", cli.write("suite.json", json.dumps(suite)))

    (target,) = summary["targets"]
    print(f"\n{protocol}, stream={stream}: {target['score']:.2f} {target['interval']}")
    steps = [json.loads(line) for line in cli("export", "latest").stdout.splitlines()]
    right = [step["data"]["capital"] in step["columns"]["answer"] for step in steps]
    assert summary["trials"]["scored"] == 20
    assert 0 < target["score"] == pytest.approx(sum(right) / 20)


def test_it_calls_a_real_toolset_and_talks_with_a_simulated_user(cli, mcp_server):
    model = {
        "url": os.environ["EVALSITE_TEST_MODEL_URL"],
        "model": os.environ.get("EVALSITE_TEST_MODEL", "smol"),
        "api_key_env": "EVALSITE_TEST_MODEL_KEY",
        "params": {"temperature": 0, "max_tokens": 80},
    }
    suite = {"name": "sums", "cases": [{"goal": "Learn what 2 plus 3 is."}]}
    # A small model calls a tool only when it is told how.
    prompt = "Call the function add with a=2 and b=3, inside <tool_call></tool_call> tags."
    loop = {"target": model, "prompt": prompt, "max_steps": 2}
    loop["tools"] = [{"target": mcp_server.target(), "only": ["add"]}]
    talk = {"target": model, "user": {"target": model, "goal": "${{goal}}", "max_turns": 2}}

    looped, talked = (
        cli.json("run", cli.write("suite.json", json.dumps(suite | each)))["targets"][0]["activity"]
        for each in (loop, talk)
    )

    assert (looped["steps"], looped["tool_errors"]) == (2, {})
    assert talked["turns"] >= 1
