"""A run's progress and what can be done with it: `{% load run_progress %}`."""

from django import template

from runs import progress

register = template.Library()

for reading in (
    progress.can_rescore,
    progress.can_resume,
    progress.can_retry,
    progress.evaluation_job,
    progress.lack_a_worker,
    progress.rough_time,
    progress.seconds_left,
):
    register.filter(reading.__name__, reading)
