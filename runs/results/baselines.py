"""Baselines: the pinned one of a suite, references to runs, and the gate that uses them."""

from dataclasses import dataclass
from pathlib import Path

from evalsite.accounts import audit
from evalsite.accounts.models import Project
from evalsite.core.summary import FullComparison
from evalsite.errors import Conflict, NotFound
from runs.models import Run
from runs.results.compared import RunSide, Side, run_sides
from runs.results.comparisons import (
    check_margin,
    compare_sides,
    pair_names,
    pair_sides,
    pick,
)
from runs.results.exported_runs import ExportedRun
from runs.results.models import BaselineFile, Headline, PinnedBaseline
from runs.results.references import resolve_run, split_reference
from runs.results.trends import completed_runs
from suites.models import Suite


@dataclass(frozen=True)
class Baseline:
    """A stored run or an exported file, and perhaps one of its targets."""

    run: Run | None = None
    file: ExportedRun | None = None
    target: str | None = None

    def sides(self, run: Run) -> list[Side]:
        sides = run_sides(self.run) if self.run else self.file.sides(run) if self.file else []
        return pick(sides, self.target)

    def check(self, targets: list[str], margin: float | None = None) -> None:
        """Refuse now, before any call is paid for, what could not be compared afterwards."""
        check_margin(margin)
        names = [t.name for t in self.run.frozen.targets] if self.run else []
        names += list(self.file.targets) if self.file else []
        if self.target and self.target not in names:
            raise NotFound(f"The baseline has no target '{self.target}', only {', '.join(names)}.")
        pair_names([self.target] if self.target else names, targets, picked=bool(self.target))


def resolve_baseline(
    project: Project, reference: str, *, suite: Suite | None = None, allow_files: bool = False
) -> Baseline:
    """`RUN` or `RUN:TARGET`. With `suite`, `latest` and `pinned` are that suite's.

    Only a local command may allow files: on a server, a path would name the server's own.
    """
    if allow_files:
        # A path may hold colons too, so each place where a target could begin is tried.
        for end in [len(reference), *(at for at, c in enumerate(reference) if c == ":")]:
            path = Path(reference[:end])
            if path.suffix.lower() in (".jsonl", ".ndjson", ".json") or _is_file(path):
                return Baseline(file=ExportedRun.read(path), target=reference[end + 1 :] or None)
    name, target = split_reference(reference, project)
    return Baseline(resolve_run(project, name, suite=suite, whole=True), target=target)


def _is_file(path: Path) -> bool:
    return str(path) not in ("latest", "pinned") and len(str(path)) < 255 and path.is_file()


def compare_with(
    baseline: Baseline, run: Run, *, target: str | None = None, margin: float | None = None
) -> list[FullComparison]:
    """A comparison for each pair of targets, with the cases that moved most."""
    candidates = pick(run_sides(run), target)
    pairs = pair_sides(baseline.sides(run), candidates, picked=bool(baseline.target or target))
    return [compare_sides(*pair, margin) for pair in pairs]


def targets_left_out(run: Run, comparisons: list[FullComparison], target: str | None) -> list[str]:
    """Those that were to be compared, and have no partner."""
    sides = (side for each in comparisons for side in (each.base, each.candidate))
    compared = {side.target for side in sides if side.run == str(run.id)}
    return [] if target else [each.name for each in run.frozen.targets if each.name not in compared]


def keep_baseline_file(run: Run, file: ExportedRun, target: str | None) -> None:
    """Gate a new run on the file, however often it is resumed or retried."""
    file.sides(run)  # refuses values that don't suit the run, before any call
    BaselineFile.objects.create(run=run, name=file.name, packed=file.pack())
    run.has_baseline, run.baseline_target = True, target or ""
    run.save(update_fields=["has_baseline", "baseline_target"])


def baseline_of(run: Run) -> Baseline | None:
    """What the run was started against, unless that has been deleted."""
    target = run.baseline_target or None
    if run.baseline:
        return Baseline(run.baseline, target=target)
    if kept := BaselineFile.objects.filter(run=run).first():
        return Baseline(file=ExportedRun.unpack(kept.name, kept.packed), target=target)
    return None


def pinned_run(suite: Suite) -> Run | None:
    return Run.objects.filter(pin__suite=suite).first()


def pin_baseline(run: Run, *, actor: str) -> PinnedBaseline:
    """Make the run its suite's baseline, in place of any other."""
    if run.status != Run.Status.COMPLETED:
        raise Conflict(f"Run {run.short_id} is {run.status}: only a completed run can be pinned.")
    if run.early_stop:
        raise Conflict(f"Run {run.short_id} stopped early. Resume it before you pin it.")
    if run.is_partial:
        raise Conflict(f"Run {run.short_id} is partial: only a run of all the cases can be pinned.")
    if run.score is None:
        raise Conflict(f"Run {run.short_id} has no score, so nothing could be compared with it.")
    pin, _ = PinnedBaseline.objects.update_or_create(
        suite=run.suite, defaults={"run": run, "project": run.project, "created_by": actor}
    )
    _forget_latest_headline(run.suite)
    audit.record(actor, "pin baseline", run.suite, run=str(run.id))
    return pin


def unpin_baseline(suite: Suite, *, actor: str) -> None:
    if PinnedBaseline.objects.filter(suite=suite).delete()[0]:
        _forget_latest_headline(suite)
        audit.record(actor, "unpin baseline", suite)


def _forget_latest_headline(suite: Suite) -> None:
    """Earlier runs keep what was said of them at the time."""
    latest = suite.runs.filter(Run.TELLING).values_list("pk", flat=True).first()
    Headline.objects.filter(run=latest).delete()


def usual_sides(run: Run, target: int | None = None) -> tuple[RunSide | None, RunSide]:
    """The base is the run's baseline, the pinned one, another of its targets, or the run before."""
    candidate, pinned = RunSide(run, target or 0), pinned_run(run.suite)
    if run.baseline:
        return partner(run.baseline, candidate, run.baseline_target), candidate
    if pinned and pinned != run:
        return partner(pinned, candidate), candidate
    if len(run.frozen.targets) > 1:
        index = 1 if target is None else target
        return RunSide(run, 0 if index else 1), RunSide(run, index)
    others = completed_runs(run.suite).filter(Run.WHOLE).exclude(pk=run.pk)
    other = others.filter(created_at__lt=run.created_at).first() or others.last()
    return (partner(other, candidate) if other else None), candidate


def partner(run: Run, candidate: RunSide, picked: str = "") -> RunSide:
    """The run's target that was picked, or of the candidate's name, or else its first."""
    names, name = [target.name for target in run.frozen.targets], picked or candidate.target
    return RunSide(run, names.index(name) if name in names else 0)
