"""Keeps a small installation as this version stores it, for every later version to open.

python -m tests.releases.keep
"""

import json
import os
import sqlite3
import subprocess
import zipfile
from contextlib import closing
from pathlib import Path

import httpx

from evalsite import __version__
from tests.benchmarks.api_fuzz import confine, fill_database
from tests.benchmarks.harness import evalsite, scratch_home, web_server
from tests.crawl import crawl_api
from tests.fixtures.model_server import ModelServer

FOLDER = Path(__file__).parent
CREDENTIAL = "a-made-up-credential"
# These tell of the running program, or change when they are read.
NOT_STORED = ("/health", "/metrics", "/keys", "/me", "/estimate", "/presets", "/discover")


def stored_replies(origin, key):
    """Each JSON reply of the API that tells of what is stored."""
    with httpx.Client(base_url=origin, headers={"Api-Key": key}, trust_env=False) as client:
        return {
            url: json.loads(reply.text.replace(origin, ""))
            for url, reply in crawl_api(client.get)
            if reply.status_code == 200 and reply.headers["Content-Type"] == "application/json"
            if not any(part in url for part in NOT_STORED)
        }


def add_an_unfinished_run(origin, key, model):
    """Its target has a stored credential."""
    with httpx.Client(
        base_url=f"{origin}/api/v1", headers={"Api-Key": key}, trust_env=False
    ) as api:
        target = {"name": "keyed", "api_key": CREDENTIAL, **model.target()}
        api.post("/targets", json=target).raise_for_status()
        inputs = {"actual": {"response": "answer"}, "ground_truth": {"data": "q"}}
        document = {
            "name": "unfinished",
            "target": "keyed",
            "cases": [{"q": "one"}, {"q": "two"}],
            "prompt": "${{q}}",
            "metrics": [{"name": "same", "type": "exact_match", "inputs": inputs}],
        }
        suite = api.post("/suites", json=document).raise_for_status().json()
        return api.post(f"/suites/{suite['id']}/runs", json={}).raise_for_status().json()["id"]


def add_a_long_conversation(folder, model):
    """Its steps are stored with marks."""
    (folder / "dot.png").write_bytes(b"\x89PNG" + bytes(range(256)))
    turns = [{"q": f"Question {number}? " * 10} for number in range(3)]
    document = {
        "name": "long",
        "target": model.target(),
        "cases": [{"context": "A fact. " * 200, "image": "dot.png", "turns": turns}],
        "system": "Keep to the facts. " * 10 + "${{context}}",
        "prompt": "${{q}} ${{image}}",
    }
    (folder / "long.json").write_text(json.dumps(document))
    subprocess.run(evalsite("run", "long.json"), cwd=folder, check=True)


def main():
    from evalsite.startup import start

    with scratch_home() as (home, env), ModelServer() as model:
        os.environ.update(env)
        confine(model)
        start(server=True)
        fill_database(model)
        add_a_long_conversation(home, model)
        create = evalsite("key", "create", "--user", "keeper", "--role", "owner")
        key = subprocess.check_output(create, text=True).strip()
        with web_server(os.environ) as (origin, _):
            unfinished = add_an_unfinished_run(origin, key, model)
            replies = stored_replies(origin, key)
        subprocess.run(evalsite("backup", home / "backup.zip"), check=True)
        with closing(sqlite3.connect(home / "evalsite.sqlite3")) as database:
            database.execute("VACUUM INTO ?", [str(home / "copy.sqlite3")])
        # A released version's file is never written again.
        with zipfile.ZipFile(FOLDER / f"{__version__}.zip", "x", zipfile.ZIP_DEFLATED) as kept:
            kept.write(home / "backup.zip", "backup.zip")
            kept.write(home / "copy.sqlite3", "home/evalsite.sqlite3")
            for file in [home / "encryption.key", *home.glob("files/**/*")]:
                kept.write(file, "home" / file.relative_to(home))
            facts = {"key": key, "unfinished": unfinished, "replies": replies}
            kept.writestr("facts.json", json.dumps(facts))


if __name__ == "__main__":
    main()
