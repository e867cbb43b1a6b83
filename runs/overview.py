"""A project at a glance: what needs attention, and how each suite stands."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Any, Literal

from django.db.models import Count, Exists, F, OuterRef, Subquery, Window
from django.db.models.functions import RowNumber
from msgspec import Struct

from evalsite.accounts.models import Project
from evalsite.core.summary import Bounds, Document, Id, Verdict, about
from evalsite.core.wording import count, figure
from runs.live.models import Monitor
from runs.live.watching import alarm_sentence
from runs.models import Run
from runs.results.headlines import Change, headlines_of
from runs.review.models import Label, ReviewItem
from suites.models import Suite
from suites.services.freezing import check_suite

Kind = Literal["worse", "alarm", "failed", "incomplete", "invalid", "review"]
KINDS: tuple[Kind, ...] = ("worse", "alarm", "failed", "incomplete", "invalid", "review")
RUNS_IN_A_HISTORY = 20
SUITES_CHECKED_WHILE_WAITING = 10


class Concern(Struct):
    kind: Annotated[Kind, about("`failed` missed a threshold.")]
    id: Annotated[Id, about("Of the suite; of the monitor for an alarm, or the queue for review.")]
    name: str
    sentence: str


class SuiteStanding(Struct):
    """By its latest run that was asked for all the cases, and that nobody cancelled."""

    id: Id
    name: str
    run: Id | None = None
    finished_at: datetime | None = None
    score: Annotated[float | None, about("The lowest of its targets'.")] = None
    interval: Bounds | None = None
    targets: int = 1
    verdict: Verdict | None = None
    is_baseline: bool = False
    change: Change | None = None
    history: Annotated[list[float], about("The scores of its last 20 runs, oldest first.")] = []


class Overview(Document):
    attention: Annotated[list[Concern], about("The most urgent first.")]
    suites: Annotated[list[SuiteStanding], about("Those that need attention, then the latest.")]


def overview(project: Project) -> Overview:
    found, _ = glance(project, patient=True)
    add_histories(found.suites)
    return found


def glance(project: Project, *, patient: bool) -> tuple[Overview, bool]:
    """With no histories, and whether it is whole: unless `patient`, what is slow is left out."""
    suites = Suite.listed().filter(project=project)
    rows, is_whole = standings(suites, patient=patient)
    attention = [*_alarms(project), *_waiting_for_review(project)]
    attention += (concern for row in rows for concern in _concerns(row))
    if patient or len(rows) <= SUITES_CHECKED_WHILE_WAITING:
        attention += _invalid(suites)
    else:
        is_whole = False
    attention.sort(key=lambda each: KINDS.index(each.kind))
    places = {each.id: -place for place, each in enumerate(reversed(attention), start=1)}
    rows.sort(key=lambda row: places.get(row.id, 0))
    return Overview(attention, rows), is_whole


def standings(suites: Any, *, patient: bool = False) -> tuple[list[SuiteStanding], bool]:
    """The latest first, and whether each has its change."""
    latest = Run.objects.filter(Run.TELLING, suite=OuterRef("pk")).values("pk")[:1]
    listed = list(suites.annotate(latest=Subquery(latest)).values_list("pk", "name", "latest"))
    run_ids = [run_id for *_, run_id in listed if run_id]
    columns = ("pk", "finished_at", "score", "verdict", "status", "pin")
    runs = {row[0]: row for row in Run.objects.filter(pk__in=run_ids).values_list(*columns)}
    headlines, rows = headlines_of(runs, patient=patient), []
    for suite_id, name, run_id in listed:
        rows.append(row := SuiteStanding(str(suite_id), name))
        if run_id in runs:
            _, row.finished_at, row.score, verdict, status, pin = runs[run_id]
            row.run, row.is_baseline = str(run_id), pin is not None
            row.verdict = (verdict or None) if status == Run.Status.COMPLETED else "incomplete"
        if headline := headlines.get(run_id):
            row.interval, row.targets = headline.interval, headline.targets
            row.change = None if row.is_baseline else headline.change
    rows.sort(key=lambda row: -row.finished_at.timestamp() if row.finished_at else 0)
    return rows, len(headlines) == len(runs)


def add_histories(rows: list[SuiteStanding]) -> None:
    place = Window(RowNumber(), partition_by=F("suite"), order_by=F("created_at").desc())
    runs = Run.objects.filter(Run.TELLING, suite__in=[row.id for row in rows], score__isnull=False)
    recent = runs.annotate(place=place).filter(place__lte=RUNS_IN_A_HISTORY).order_by("created_at")
    scores: dict[str, list[Any]] = defaultdict(list)
    for suite_id, score in recent.values_list("suite", "score"):
        scores[str(suite_id)].append(score)
    for row in rows:
        row.history = scores[row.id]


def _concerns(row: SuiteStanding) -> Iterator[Concern]:
    """One at most, so that a suite is listed once."""
    if (change := row.change) and (change.verdict == "worse" or change.has_worse_slice):
        drop = "A real drop" if change.verdict == "worse" else "A real drop in some cases"
        whose = f" for {change.target}" if row.targets > 1 else ""
        sentence = f"{drop}{whose}, against {change.against}: {change.sentence}"
        yield Concern("worse", row.id, row.name, sentence)
    elif row.verdict == "incomplete":
        yield Concern("incomplete", row.id, row.name, "Its latest run lacks results.")
    elif row.verdict == "fail":
        sentence = f"Its latest run scored {figure(row.score)}, and misses a threshold."
        yield Concern("failed", row.id, row.name, sentence)


def _alarms(project: Project) -> Iterator[Concern]:
    for monitor in Monitor.objects.filter(project=project, rang_at__isnull=False):
        if sentence := alarm_sentence(monitor):
            yield Concern("alarm", str(monitor.pk), monitor.name, sentence)


def _invalid(suites: Any) -> Iterator[Concern]:
    loaded = suites.select_related("project", "dataset", "judge", "embeddings")
    for suite in loaded.prefetch_related("target_links"):
        if problems := check_suite(suite):
            sentence = f"It can't be run. {problems[0].message}"
            yield Concern("invalid", str(suite.pk), suite.name, sentence)


def _waiting_for_review(project: Project) -> Iterator[Concern]:
    labels = Label.objects.filter(
        project=project, subject=OuterRef("subject"), output=OuterRef("queue__output")
    )
    waiting = ReviewItem.objects.filter(~Exists(labels), queue__project=project)
    queues = waiting.values_list("queue", "queue__run__name").annotate(Count("pk"))
    for queue_id, name, answers in queues.order_by("-queue__created_at"):
        sentence = f"{count(answers, 'answer')} waiting for a label."
        yield Concern("review", str(queue_id), name, sentence)
