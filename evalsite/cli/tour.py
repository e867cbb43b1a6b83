"""The runs that `evalsite demo` makes. Import it once Django has started."""

import csv
import random
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

import click
from django.conf import settings
from django.utils import timezone

from evalsite import examples
from evalsite.accounts.models import Project
from evalsite.cli import playing
from evalsite.cli.common import local_actor, write_output
from evalsite.examples import faq_bot
from runs.engine.local import play_here
from runs.live import batches
from runs.live.models import Monitor
from runs.live.monitors import monitors_of, save_monitor
from runs.live.receiving import receive_conversations
from runs.live.watching import alarm_sentence
from runs.models import Run
from runs.results.baselines import pin_baseline
from runs.review.calibration import calibrate
from runs.review.label_import import import_labels
from runs.review.queues import create_queue
from runs.review.terminal import calibration_lines
from runs.services import RunOptions, create_run, rescore_run
from suites.models import Suite

# What the packaged suite files say in place of the bot's address, which is new each time.
STAND_IN_URL = "http://127.0.0.1:1/v1"
AGENT_MODEL = """target: &model
  url: https://api.openai.com/v1
  model: gpt-4.1-mini
  api_key_env: OPENAI_API_KEY"""
TALKS, NEW_TALKS = 1400, 300
ANSWERED = {"name": "answered", "type": "regex_match", "config": {"pattern": "(?!Sorry).*"}}
MONITOR: dict[str, Any] = {"name": "Shop FAQ", "metrics": [ANSWERED], "settle_seconds": 0}
LENIENT_RUBRIC = "Pass the answer if it sounds relevant."
STRICT_RUBRIC = "Pass the answer only if it is about the topic of the question."


def take_tour(project: Project, url: str) -> Iterator[Run]:
    tour = _Tour(project, url)
    yield from _find_changes(tour)
    yield from _check_a_judge(tour)
    yield from _catch_an_agent(_Tour(project, url, "agent"), url)
    _watch_traffic(tour.folder, project)


def _find_changes(tour: "_Tour") -> Iterator[Run]:
    def version(model: str) -> Suite:
        return tour.suite("suite.yaml", ("model: faq-v1", f"model: {model}"))

    _say("First the bot as it is today, which becomes the baseline.")
    old = _run(version("faq-v1"), name="Keywords")
    pin_baseline(old, actor=local_actor())
    yield old
    _say("Then a version that reads less. The run stops as soon as the comparison is settled.")
    early = {"until_decided": True, "concurrency": 2}
    yield _run(version("faq-short"), name="First words only", baseline=old, **early)
    _say("Then one that matches word stems. Is the change real?")
    yield _run(version("faq-v2"), name="Word stems", baseline=old)


def _check_a_judge(tour: "_Tour") -> Iterator[Run]:
    actor = local_actor()
    _say("Now a judge grades a bot that guesses. 100 model-labelled answers check the judge.")
    run = _run(tour.suite("judged.yaml"), name="Lenient rubric")
    queue = create_queue(run, instructions="Does this answer the customer's question?", actor=actor)
    import_labels(queue, tour.folder / "model-labels.csv", model_labelled=True, actor=actor)
    yield run
    _say("The judge is too generous. The same replies are scored again, by a stricter rubric.")
    stricter = tour.suite("judged.yaml", (LENIENT_RUBRIC, STRICT_RUBRIC))
    yield _play(
        rescore_run(run, stricter, RunOptions(name="Strict rubric"), actor=actor, local=True)
    )
    click.echo("\n".join(calibration_lines(calibrate(queue))) + "\n", err=True)


def _catch_an_agent(tour: "_Tour", url: str) -> Iterator[Run]:
    def model(name: str) -> str:
        return f'{{url: "{url}", model: {name}, price: {{input: 0.4, output: 1.6}}}}'

    def version(name: str) -> Suite:
        user = ("target: *model", f"target: {model('shop-customer')}")
        return tour.suite("suite.yaml", (AGENT_MODEL, f"target: {model(name)}"), user)

    _say("Next, an agent that refunds orders with tools, and talks with a simulated customer.")
    old = _run(version("shop-v1"), name="Checks first")
    pin_baseline(old, actor=local_actor())
    yield old
    _say("Its next version sounds just as good. But what does it do?")
    yield _run(version("shop-v2"), name="Refunds at once", baseline=old)


def _watch_traffic(folder: Path, project: Project) -> None:
    if monitors_of(project).filter(name=MONITOR["name"]).exists():
        return
    _say("And in production? A monitor reads a week of made-up traffic, over two releases.")
    with (folder / "questions.csv").open(encoding="utf-8") as file:
        questions = [row["question"] for row in csv.DictReader(file)]
    pick, now, talks = random.Random(0).choice, timezone.now(), []
    for number in range(TALKS):
        is_new, question = number >= TALKS - NEW_TALKS, pick(questions)
        answer = (faq_bot.first_keyword if is_new else faq_bot.most_stems)(question)
        said = [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]
        talk = {"conversation_id": f"chat-{number + 1}", "messages": said}
        at = now - timedelta(days=7) * (1 - number / TALKS)
        metadata = {"release": "2.1" if is_new else "2.0", "channel": pick(("web", "app"))}
        talks.append(talk | {"started_at": at.isoformat(), "metadata": metadata})
    monitor, _ = save_monitor(Monitor(project=project), **MONITOR, local=True, actor=local_actor())
    receive_conversations(project, talks)
    while run := batches.look(monitor, local=True):
        play_here(run)
    click.echo(f"{alarm_sentence(monitor)}\n", err=True)


class _Tour:
    def __init__(self, project: Project, url: str, example: str = "faq") -> None:
        self._project = project
        self._url = url
        self._source = examples.FOLDER / example
        self.folder = settings.HOME / "demo" / ("" if example == "faq" else example)
        for file in filter(Path.is_file, self._source.iterdir()):
            write_output(self.folder / file.name, [file.read_bytes()])

    def suite(self, file: str, *edits: tuple[str, str]) -> Suite:
        text = (self._source / file).read_text(encoding="utf-8")
        for old, new in ((STAND_IN_URL, self._url), *edits):
            text = text.replace(old, new)
        path = self.folder / file
        write_output(path, [text])
        return playing.load_suite(self._project, path, overwrite=True)


def _run(suite: Suite, **options: Any) -> Run:
    return _play(create_run(suite, RunOptions(**options), actor=local_actor()))


def _play(run: Run) -> Run:
    run = playing.play(run)
    if run.status != Run.Status.COMPLETED:
        click.echo(run.stop_message, err=True)
        raise click.Abort
    return run


def _say(text: str) -> None:
    click.secho(text, bold=True, err=True)
