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

# What differs between the databases: locks, raw SQL, search, order, migrations and backups. The
# walk adds every route's queries.
BOTH_DATABASES = """
    accounts/test_members accounts/test_scope datasets/test_api datasets/test_filters
    datasets/test_schemas datasets/test_versions live/test_conversations live/test_monitors
    operations/test_backup operations/test_retention results/test_api
    results/test_home results/test_summaries review/test_routes routes/test_walk runs/test_api
    runs/test_configs runs/test_copies runs/test_engine runs/test_workers suites/test_renaming
    targets/test_upgrade uploads/test_upload_api web/test_grid web/test_stale_forms
"""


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
    """Mark what depends on the database, and leave out what needs something that is not there."""
    available = {
        "judges": find_spec("deepeval") is not None,
        "node": shutil.which("npm") is not None,
        "postgres": bool(os.environ.get("EVALSITE_TEST_DATABASE_URL")),
        "real_model": bool(os.environ.get("EVALSITE_TEST_MODEL_URL")),
    }
    kept, left_out = [], []
    for item in items:
        marks = {mark.name for mark in item.iter_markers()}
        file = f"{item.path.parent.name}/{item.path.stem}"
        if "postgres" in marks or file in BOTH_DATABASES.split():
            item.add_marker(pytest.mark.both_databases)
        runnable = all(available.get(mark, True) for mark in marks)
        (kept if runnable else left_out).append(item)
    config.hook.pytest_deselected(items=left_out)
    items[:] = kept
    yield
    # The longest go first, so that no process is left to finish one alone.
    items.sort(key=lambda item: not any(map(item.get_closest_marker, ("browser", "postgres"))))
