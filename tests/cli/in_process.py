"""Calls a command in the test's own process, which is far quicker than the `cli` fixture."""

import json

from click.testing import CliRunner

from evalsite.cli import main


def evalsite(*arguments, exit_code=0, stdin=None, charset="utf-8"):
    result = CliRunner(charset).invoke(main, list(map(str, arguments)), stdin)
    assert result.exit_code == exit_code, result.output
    return result


def printed(*arguments, **options):
    return json.loads(evalsite(*arguments, "--json", **options).stdout_bytes)
