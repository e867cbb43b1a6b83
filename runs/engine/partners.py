"""Finds, for a pairwise metric, the answer that a trial's is compared with."""

from collections.abc import Collection

from datasets.services import load_cases
from evalsite.core.grading import Others
from evalsite.core.metrics.spec import Against
from evalsite.core.transcript import PlayedStep
from runs.engine.database import Database
from runs.engine.jobs import PlayJob, ScoreJob
from runs.models import Run
from runs.records import fingerprint, steps_by_trial


class Partners:
    def __init__(self, run: Run, database: Database) -> None:
        self._run = run
        self._database = database
        self._against = {each.name: each.against for each in run.frozen.metrics if each.against}
        self._earlier: dict[str, tuple[Run | None, dict[str, int]]] = {}

    async def steps_for(self, job: PlayJob | ScoreJob, metrics: Collection[str]) -> Others:
        position, target, repeat = self._run.trial_place(job.number)
        others: dict[str, list[PlayedStep]] = {}
        for name, against in self._against.items():
            if name not in metrics or against == Against(target):
                continue
            if against.run:
                steps = await self._database.call(self._of_earlier_run, against, job, repeat)
            else:
                number = self._run.trial_number(position, against.target, repeat)
                if under_way := job.claim.partners.get(number):
                    await under_way.is_played.wait()
                steps = under_way.steps if under_way else None
                steps = steps or await self._database.call(_steps, self._run, number)
            if steps is not None:
                others[name] = steps
        return others

    def _of_earlier_run(
        self, against: Against, job: PlayJob | ScoreJob, repeat: int
    ) -> list[PlayedStep] | None:
        """None for a case that the run did not have, or that asked something else then."""
        if against.run not in self._earlier:
            run = Run.objects.filter(id=against.run).defer("summary").first()
            names = run.trials.values_list("case_name", "position").distinct() if run else ()
            self._earlier[against.run] = (run, dict(names))
        run, positions = self._earlier[against.run]
        if run is None:
            return []
        if (position := positions.get(job.case.name)) is None:
            return None
        number = run.trial_number(position, against.target, repeat % run.repeats)
        then = load_cases(list(run.trials.filter(number=number).values_list("case_id", flat=True)))
        asked = run.frozen.request_fields
        if not then or fingerprint(then[0], asked) != fingerprint(job.case, asked):
            return None
        return _steps(run, number)


def _steps(run: Run, number: int) -> list[PlayedStep]:
    ids = list(run.trials.filter(number=number).values_list("id", flat=True))
    return next(iter(steps_by_trial(run, ids).values()), [])
