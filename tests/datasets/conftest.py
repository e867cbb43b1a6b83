import itertools

import pytest

from datasets import services
from datasets.reading import ReadOptions


@pytest.fixture
def write(tmp_path):
    """`write("a.csv", text_or_bytes)` gives the path."""

    def make(name, content):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return make


@pytest.fixture
def imported(project, write):
    """Imports as a new dataset, or `into` one, and checks that the preview told the truth."""
    names = itertools.count()

    def run(content, filename="cases.csv", *, into=None, mode="append", **options):
        path, name = write(filename, content), into.name if into else f"import {next(names)}"
        given = {"actor": "tests", "mode": mode, "options": ReadOptions(**options)}
        _, preview = services.import_into(project, name, path, preview=True, **given)
        dataset, report = services.import_into(project, name, path, **given)
        assert preview.document() | {"version": report.version} == report.document()
        if into:
            into.refresh_from_db()
        return dataset, report

    return run
