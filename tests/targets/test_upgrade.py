"""A released home, with keys where that release took them in the clear."""

import json
import shutil
import sqlite3
from contextlib import closing

from tests.fixtures.cli import Cli
from tests.releases.keep import CREDENTIAL, FOLDER

QUERY = "?key=planted%2B111111"


def plant_in_target(spec):
    spec["url"] += QUERY
    spec["headers"] = {"Helicone-Auth": "Bearer planted-222222"}
    spec["params"] = {"api_key": "planted-333333"}


def plant_in_requests(document):
    for request in document["requests"]:
        request["query"] = {"key": "planted-444444"}


def plant_in_snapshot(snapshot):
    plant_in_requests(snapshot)
    for target in snapshot["targets"]:
        if target["spec"].get("url"):
            plant_in_target(target["spec"])


def plant(database, table, column, change, where="1"):
    for pk, text in database.execute(f"SELECT id, {column} FROM {table} WHERE {where}").fetchall():
        change(value := json.loads(text))
        database.execute(f"UPDATE {table} SET {column} = ? WHERE id = ?", [json.dumps(value), pk])


def test_keys_become_secrets_and_are_still_sent(tmp_path, model_server):
    shutil.unpack_archive(FOLDER / "1.0.0.zip", tmp_path)
    home = tmp_path / "home"
    with closing(sqlite3.connect(home / "evalsite.sqlite3")) as database, database:
        plant(database, "targets_target", "definition", plant_in_target, "url != ''")
        database.execute("UPDATE targets_target SET url = url || ? WHERE url != ''", [QUERY])
        plant(
            database,
            "suites_suite",
            "definition",
            plant_in_requests,
            "definition LIKE '%requests%'",
        )
        plant(database, "runs_run", "snapshot", plant_in_snapshot)
        sent = {"url": f"http://model/v1{QUERY}", "body": {"api_key": "planted-333333"}}
        database.execute("UPDATE runs_step SET sent = ?", [json.dumps(sent)])
        database.execute("UPDATE runs_run SET stop_message = ?", [f"It broke: {sent['url']}"])
    cli = Cli(tmp_path, home, "")
    cli.env |= {"http_proxy": model_server.origin, "no_proxy": ""}
    model_server.key = CREDENTIAL

    resumed = cli.json("resume", json.loads((tmp_path / "facts.json").read_text())["unfinished"])

    assert resumed["targets"][0]["score"] == 1
    request = model_server.requests[-1]
    assert request.target.endswith(f"{QUERY}&key=planted-444444")
    assert request.headers["helicone-auth"] == "Bearer planted-222222"
    assert request.json["api_key"] == "planted-333333"
    assert not [file for file in home.glob("*.sqlite3*") if b"planted" in file.read_bytes()]
