from datetime import timedelta

from django.utils import timezone
from django_q.models import Schedule

from runs.models import Run, Trial
from runs.results.baselines import pin_baseline
from runs.services import RunOptions, create_run
from runs.services.retention import keep_retention_schedule, prune_on_schedule


def test_old_runs_go_unless_something_rests_on_them(make_echo_suite, play, settings):
    suite, other = make_echo_suite(1), make_echo_suite(1, name="other")
    _old, pinned, compared, recent = (play(suite) for _ in range(4))
    only_one = play(other)
    pin_baseline(pinned, actor="tests")
    going = create_run(suite, RunOptions(baseline=compared), actor="tests")
    long_ago = timezone.now() - timedelta(days=31)
    Run.objects.exclude(id__in=[recent.id, going.id]).update(finished_at=long_ago)

    prune_on_schedule()
    assert Run.objects.count() == 6
    settings.RETENTION_DAYS = 30
    prune_on_schedule()

    assert set(Run.objects.all()) == {pinned, compared, recent, going, only_one}
    assert Trial.objects.count() == 4


def test_workers_keep_one_schedule(db, settings):
    settings.RETENTION_DAYS = 30

    keep_retention_schedule()
    keep_retention_schedule()

    assert Schedule.objects.get().func.endswith("prune_on_schedule")
