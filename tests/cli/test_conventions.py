"""What every command does alike: naming a run, writing a file, and printing JSON."""

import json
from datetime import datetime

import pytest

from tests.cli.in_process import evalsite, printed
from tests.fixtures.runs import echo_suite

pytestmark = pytest.mark.usefixtures("in_project")


def test_pinned_names_a_run_for_every_command(make_echo_suite, play):
    suite = make_echo_suite(1)
    pinned = play(suite)
    play(suite)
    evalsite("baseline", "pin", pinned.short_id)

    for command in ("resume", "retry", "show"):
        assert printed(command, "pinned")["id"] == str(pinned.id)
    assert f"{pinned.short_id} has ended" in evalsite("cancel", "pinned", exit_code=2).stderr


@pytest.mark.parametrize("option", ["--baseline", "--target", "--target-url", "--target-key-env"])
def test_an_unset_variable_does_not_turn_an_option_off(option, model_server, tmp_path):
    (tmp_path / "suite.json").write_text(json.dumps(echo_suite(model_server.target())))

    refusal = evalsite("run", "suite.json", option, "", exit_code=2).stderr

    assert f"'{option}': It is empty." in refusal and not model_server.requests


def test_exports_take_the_same_output_option(make_echo_suite, play, tmp_path):
    play(make_echo_suite(1))
    (tmp_path / "cases.csv").write_text("q\nq0\n")
    evalsite("dataset", "import", "cases.csv")

    for export in (
        ["export", "latest"],
        ["dataset", "export", "cases"],
        ["suite", "export", "echo"],
    ):
        evalsite(*export, "-o", f"{export[0]}/new/file")
        written = (tmp_path / export[0] / "new" / "file").read_text()
        assert "q0" in written and written == evalsite(*export, "--output", "-").stdout
        refusal = evalsite(*export, "-o", "cases.csv/file", exit_code=2).stderr
        assert "cases.csv/file: It can't be written" in refusal


def test_json_is_utf_8_in_any_locale_and_its_times_are_iso(db):
    evalsite(
        "key", "create", "--user", "ci", "--role", "viewer", "--name", "é鍵", "--expires-in", 1
    )

    (key,) = printed("key", "list", charset="cp1252")

    assert key["name"] == "é鍵"
    assert key["expires_at"] == datetime.fromisoformat(key["expires_at"]).isoformat()


def test_a_summary_is_printed_in_a_locale_that_lacks_its_characters(make_echo_suite, play):
    play(make_echo_suite(1, name="é鍵"))

    assert evalsite("show", "latest", charset="cp1252").stdout.startswith("é?  run ")


def test_compare_warns_of_a_target_that_it_leaves_out(make_echo_suite, play, model_server):
    old, new = (model_server.target(model=name) for name in ("old", "new"))
    base = play(make_echo_suite(1, name="one", targets=[old]))
    play(make_echo_suite(1, name="two", targets=[old, new]))

    assert "'new' is left out" in evalsite("compare", base.id, "latest", exit_code=3).stderr
    assert evalsite("compare", base.id, "latest:old").stderr == ""


def test_a_home_that_cannot_be_made_is_bad_input(cli):
    home = cli.write("file", "") / "home"

    refusal = cli("runs", exit_code=2, env={"EVALSITE_HOME": str(home)}).stderr

    assert refusal.startswith(f"Error: {home} can't be used") and "EVALSITE_HOME" in refusal
