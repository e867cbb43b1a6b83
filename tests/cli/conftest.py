import pytest


@pytest.fixture
def in_project(project, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EVALSITE_PROJECT", project.name)
