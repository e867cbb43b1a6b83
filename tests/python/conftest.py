import sys

import pytest


@pytest.fixture
def home(cli, monkeypatch):
    """`evaluate` works in the folder and on the database of `cli`."""
    for name in ("EVALSITE_HOME", "EVALSITE_DATABASE_URL"):
        monkeypatch.setenv(name, cli.env[name])
    monkeypatch.chdir(cli.folder)
    monkeypatch.setattr("sys.path", list(sys.path))
    return cli
