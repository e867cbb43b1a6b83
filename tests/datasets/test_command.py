import json


def test_import_export_and_restore(cli):
    (cli.folder / "faq.csv").write_bytes(
        "testCaseName;q\na;café\nb;x;extra\nc;007".encode("cp1252")
    )
    assert "--encoding" in cli("dataset", "import", "faq.csv", exit_code=2).stderr
    done = cli("dataset", "import", "faq.csv", "--name", "help", "--encoding", "cp1252")
    assert "2 added, 1 skipped" in done.stdout
    assert "faq.csv, line 3: Skipped." in done.stderr

    cli.write("new.csv", "\ufeffq\nnew")
    report = cli.json("dataset", "import", "new.csv", "--name", "help", "--mode", "replace")
    assert (report["removed"], report["sample"][0]["data"]) == (2, {"q": "new"})
    cli.write("bare.csv", "a,Why?\nc,How?")
    assert cli.json("dataset", "restore", "help", 1)["version"] == 3
    assert cli.json("dataset", "history", "help")[0]["summary"] == "Restored version 1"
    options = ("--name", "help", "--mode", "update", "--preview", "--columns", "testCaseName,q")
    shown = cli("dataset", "import", "bare.csv", *options).stdout
    assert "Changed a (line 1)\n  q: café -> Why?" in shown
    lines = cli("dataset", "export", "help", "--format", "jsonl").stdout.splitlines()
    assert [json.loads(line) for line in lines] == [
        {"name": "a", "data": {"q": "café"}},
        {"name": "c", "data": {"q": "007"}},
    ]
    cli("dataset", "export", "help", "--output", "help.xlsx")
    assert (
        cli.json("dataset", "import", "help.xlsx", "--mode", "update", "--preview")["unchanged"]
        == 2
    )
    cli("dataset", "delete", "help", "--yes")
    assert cli.json("dataset", "list") == []
