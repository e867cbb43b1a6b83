"""A dataset's content as plain values, for comparing."""

import io
import json
import zipfile

import xlsxwriter

from datasets.models import Dataset
from datasets.revisions import scan
from datasets.services import SuiteCases, export_dataset


def cases_of(dataset, version=None):
    return [revision.value() for revision in scan(dataset.cases_at(version))]


def data_of(dataset, version=None):
    return [case.data for case in cases_of(dataset, version)]


def content_of(dataset, version=None):
    return [(case.name, case.data, case.turns) for case in cases_of(dataset, version)]


def types_of(dataset):
    return {field.name: field.type for field in dataset.fields}


def names_of(dataset):
    return [case.name for case in cases_of(dataset)]


def exactly(value):
    """Python holds 1, 1.0 and True equal, and ignores the order of keys. JSON text does not."""
    return json.dumps(value)


def exported(dataset, format, **options):
    return b"".join(export_dataset(dataset, format, **options).chunks)


def zipped(entries):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def workbook(**sheets):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"default_date_format": "dd/mm/yyyy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return buffer.getvalue()


def formatted(code, *values):
    """A sheet whose column `v` has this number format."""
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer) as book:
        sheet, style = book.add_worksheet(), book.add_format({"num_format": code})
        sheet.write_row(0, 1, ["q", "v"])
        for row, value in enumerate(values, start=1):
            sheet.write(row, 1, f"q{row}")
            sheet.write(row, 2, value, style)
    return buffer.getvalue()


def follow_file(project, path, dataset=None):
    """Stores a file as a suite's cases, and gives their dataset and the report."""
    dataset = dataset or Dataset(project=project, name="s", private=True)
    with SuiteCases.of_file(dataset, path) as cases:
        return dataset, cases.store(actor="t")
