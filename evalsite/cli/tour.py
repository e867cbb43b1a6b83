"""The runs that `evalsite demo` makes. Import it once Django has started."""

import shutil
from collections.abc import Iterator
from typing import Any

import click
from django.conf import settings

from evalsite import examples
from evalsite.accounts.models import Project
from evalsite.cli import playing
from evalsite.cli.common import local_actor
from runs.models import Run
from runs.results.baselines import pin_baseline
from runs.services import RunOptions, create_run

# What the packaged suite files say in place of the bot's address, which is new each time.
STAND_IN_URL = "http://127.0.0.1:1/v1"


def take_tour(project: Project, url: str) -> Iterator[Run]:
    tour = _Tour(project, url)
    _say("First the bot as it is today, which becomes the baseline.")
    old = tour.run("suite.yaml", "faq-v1", name="Keywords")
    if old.status != Run.Status.COMPLETED:
        raise click.Abort
    pin_baseline(old, actor=local_actor())
    yield old
    _say("Then a new version. Is the change real?")
    yield tour.run("suite.yaml", "faq-v2", name="Word stems", baseline=old)


class _Tour:
    def __init__(self, project: Project, url: str) -> None:
        self._project = project
        self._url = url
        self._source = examples.FOLDER / "faq"
        self._folder = settings.HOME / "demo"
        shutil.copytree(
            self._source, self._folder, dirs_exist_ok=True, copy_function=shutil.copyfile
        )

    def run(self, file: str, model: str, **options: Any) -> Run:
        text = (self._source / file).read_text(encoding="utf-8")
        path = self._folder / file
        text = text.replace(STAND_IN_URL, self._url).replace("model: faq-v1", f"model: {model}")
        path.write_text(text, encoding="utf-8")
        suite = playing.load_suite(self._project, path, overwrite=True)
        return playing.play(create_run(suite, RunOptions(**options), actor=local_actor()))


def _say(text: str) -> None:
    click.secho(text, bold=True, err=True)
