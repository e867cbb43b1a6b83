import pytest

from evalsite.core.targets import client as clients


@pytest.fixture
def short_waits(monkeypatch):
    monkeypatch.setattr(clients, "FIRST_WAIT_S", 0.001)
    monkeypatch.setattr(clients, "UNREACHED_WAIT_S", 0.001)
