import gc
import os
import pkgutil
import shutil
from importlib.util import find_spec

import pytest
from hypothesis import HealthCheck, settings

from tests import fixtures

pytest_plugins = [f"tests.fixtures.{each.name}" for each in pkgutil.iter_modules(fixtures.__path__)]
# One of them may import another before pytest does.
pytest.register_assert_rewrite(*pytest_plugins)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=50,
    database=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")

DATABASE_FIXTURES = {"db", "transactional_db", "live_server", "cli", "served"}


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What the imports make lives for ever, so looking for garbage among it is waste."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(20_000)
        gc.enable()


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    """Mark what touches a database, and leave out what needs something that is not there."""
    available = {
        "judges": find_spec("deepeval") is not None,
        "node": shutil.which("npm") is not None,
        "postgres": bool(os.environ.get("EVALSITE_TEST_DATABASE_URL")),
        "real_model": bool(os.environ.get("EVALSITE_TEST_MODEL_URL")),
    }
    kept, left_out = [], []
    for item in items:
        marks = {mark.name for mark in item.iter_markers()}
        if marks & {"django_db", "postgres"} or DATABASE_FIXTURES & set(item.fixturenames):
            item.add_marker(pytest.mark.database)
        runnable = all(available.get(mark, True) for mark in marks)
        (kept if runnable else left_out).append(item)
    config.hook.pytest_deselected(items=left_out)
    items[:] = kept
    yield
    # The longest go first, so that no process is left to finish one alone.
    items.sort(key=lambda item: not any(map(item.get_closest_marker, ("browser", "postgres"))))
