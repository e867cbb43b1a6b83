import json
import subprocess

KEY = "planted-command-key"


def test_a_target_is_added_tested_and_deleted(cli, model_server):
    model_server.key = KEY
    arguments = ("target", "add", "small", "--url", model_server.url, "--model", "scripted")
    cli.start(*arguments, "--store-key", stdin=subprocess.PIPE).communicate(f"{KEY}\n")

    assert cli.json("target", "test", "small")["ok"]
    added = cli("target", "discover", "small", "--add", "scripted-large", "--json").stdout
    assert [(each["model"], each["has_api_key"]) for each in json.loads(added)] == [
        ("scripted-large", True)
    ]

    cli("target", "add", "small", "--update", "--url", f"{model_server.origin}/other")
    assert "has no key" in cli("target", "test", "small", exit_code=1).stdout
    cli("target", "delete", "small")
    assert [line.split()[0] for line in cli("target", "list").stdout.splitlines()] == [
        "NAME",
        "scripted-large",
    ]
