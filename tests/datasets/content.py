"""A dataset's content as plain values, for comparing."""

from datasets.revisions import scan


def cases_of(dataset, version=None):
    return [revision.value() for revision in scan(dataset.cases_at(version))]


def data_of(dataset, version=None):
    return [case.data for case in cases_of(dataset, version)]


def content_of(dataset, version=None):
    return [(case.name, case.data, case.turns) for case in cases_of(dataset, version)]


def types_of(dataset):
    return {field.name: field.type for field in dataset.fields}
