"""Builds the TypeScript client from a real server's schema, and runs its tests against that."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[2] / "clients" / "typescript"
IMPORT = (
    "import { EvaluationClient } from 'evalsite-client';"
    "console.log(typeof EvaluationClient.prototype.waitForRun)"
)


def judge(request):
    if request.json["model"] == "judge":
        return json.dumps({"reason": "As it reads.", "passed": "rude" not in request.prompt})
    return None


@pytest.mark.node
@pytest.mark.timeout(600)  # it may have to download its packages
def test_the_client_builds_and_works(served, model_server, tmp_path):
    model_server.respond = judge
    made = shutil.ignore_patterns("node_modules", "dist", "schema.ts")
    folder = shutil.copytree(PACKAGE, tmp_path / "client", ignore=made)
    env = os.environ | {
        "EVALSITE_URL": served.url,
        "EVALSITE_API_KEY": served.key,
        "MODEL_URL": model_server.url,
        "REDOCLY_TELEMETRY": "off",
    }

    def run(*command):
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    run("npm", "install", "--prefer-offline", "--ignore-scripts")
    run("npm", "run", "generate", "--", f"{served.url}/api/v1/schema")
    run("npm", "run", "build")
    run("npm", "test")
    assert run("node", "--input-type=module", "--eval", IMPORT) == "function\n"
    (packed,) = json.loads(run("npm", "pack", "--dry-run", "--json"))
    assert {"dist/src/index.js", "dist/src/schema.d.ts"} <= {f["path"] for f in packed["files"]}
