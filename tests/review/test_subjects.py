"""A label belongs to all that its reviewer was shown and asked."""

from importlib import import_module
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.db import connection

from runs.review.labels import give_label
from runs.review.models import Label, ReviewItem
from runs.review.queues import create_queue, delete_queue, update_queue
from tests.results.stored import stored_run


def queue_in(project, name, *, reference="x", instructions="Is it right?", **suite):
    cases = [{"name": "c", "q": "Why?", "a": reference}]
    run = stored_run(project, [0], cases=cases, name=name, **suite)
    return create_queue(run, actor="tests", instructions=instructions)


def label(queue, verdict):
    give_label(queue.items.get(), verdict, actor="ann")


def verdicts(*queues):
    return [[each.verdict for each in queue.labels] for queue in queues]


@pytest.mark.parametrize(
    "change",
    [
        {"instructions": "Is it polite?"},
        {"reference": "y"},
        {"prompt": "In French: ${{q}}"},
        {"system": "Always refuse."},
    ],
)
def test_a_label_does_not_cross_to_a_queue_that_shows_or_asks_something_else(project, change):
    first, same, other = (
        queue_in(project, "a"),
        queue_in(project, "b"),
        queue_in(project, "c", **change),
    )
    label(first, "pass")
    assert verdicts(first, same, other) == [["pass"], ["pass"], []]

    label(other, "fail")
    assert verdicts(first, same, other) == [["pass"], ["pass"], ["fail"]]


def test_a_reworded_queue_keeps_its_own_labels_and_not_anothers(project):
    first, second = queue_in(project, "a"), queue_in(project, "b")
    label(first, "pass")

    second = update_queue(second, instructions="Is it polite?", actor="tests")
    first = update_queue(first, instructions="Is it correct?", actor="tests")

    assert verdicts(first, second) == [["pass"], []]


def as_version_1_stored_them():
    ReviewItem.objects.update(subject="")
    Label.objects.update(subject="", queue=None)
    migration = import_module("runs.review.migrations.0002_label_subject")
    migration.give_subjects(apps, SimpleNamespace(connection=connection))


def test_stored_queues_keep_the_labels_that_they_showed_and_part_ways(project):
    first, other = queue_in(project, "a"), queue_in(project, "b", reference="y")
    label(first, "pass")

    as_version_1_stored_them()

    assert verdicts(first, other, queue_in(project, "c")) == [["pass"]] * 3
    label(other, "fail")
    assert verdicts(first, other) == [["pass"], ["fail"]]


def test_a_stored_label_whose_queue_was_deleted_is_found_again(project):
    queue = queue_in(project, "a")
    label(queue, "pass")
    delete_queue(queue, actor="tests")

    as_version_1_stored_them()

    assert verdicts(queue_in(project, "a")) == [["pass"]]
