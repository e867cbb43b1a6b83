import pytest

from evalsite.core.targets import base_client


@pytest.fixture
def short_waits(monkeypatch):
    monkeypatch.setattr(base_client, "FIRST_WAIT_S", 0.001)
    monkeypatch.setattr(base_client, "UNREACHED_WAIT_S", 0.001)
