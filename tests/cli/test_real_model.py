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
