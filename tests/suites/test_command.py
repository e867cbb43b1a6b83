import json


def test_checking_trying_storing_exporting_and_deleting(cli, model_server):
    document = {
        "name": "hello",
        "target": model_server.target(),
        "cases": [{"name": "a", "who": "Ann"}, {"name": "b", "who": "Bo"}],
        "prompt": "Hello ${{who}}",
    }
    cli.write("good.json", json.dumps(document))
    cli.write("bad.yaml", "name: bad\npromt: Hi\n")

    good, bad = cli.json("suite", "check", "good.json", "bad.yaml", exit_code=2)
    tried = cli.json("suite", "try", "good.json", "--case", "b")

    assert (good["valid"], bad["problems"][0]["line"]) == (True, 2)
    assert tried["steps"][0]["columns"]["answer"] == "Hello Bo"
    assert cli.json("suite", "list") == []

    assert cli.json("suite", "import", "good.json")["cases"] == 2
    assert cli.json("suite", "export", "hello") == document | {"fields": [{"name": "who"}]}
    assert cli("suite", "delete", "hello", "--yes").stdout == "Deleted hello.\n"
