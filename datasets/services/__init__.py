"""What the pages, the API, the command line and the other apps do with datasets."""

from datasets.files import read_file
from datasets.importing.report import ImportReport
from datasets.services.cases import (
    add_case,
    add_file,
    delete_cases,
    edit_case,
    find_case,
    set_case_field,
    validator_for,
)
from datasets.services.catalogue import (
    copy_dataset,
    create_dataset,
    delete_dataset,
    delete_public_dataset,
    find_dataset,
    public_datasets,
    publish_dataset,
    suites_using,
    update_dataset,
)
from datasets.services.exports import EXPORT_FORMATS, export_dataset, export_warnings, inline_cases
from datasets.services.history import find_version, restore_version
from datasets.services.imports import add_cases, import_file, import_into
from datasets.services.schemas import change_schema
from datasets.services.selection import Selection, fields_at, load_cases, select_cases
from datasets.services.suite_cases import SuiteCases

__all__ = [
    "EXPORT_FORMATS",
    "ImportReport",
    "Selection",
    "SuiteCases",
    "add_case",
    "add_cases",
    "add_file",
    "change_schema",
    "copy_dataset",
    "create_dataset",
    "delete_cases",
    "delete_dataset",
    "delete_public_dataset",
    "edit_case",
    "export_dataset",
    "export_warnings",
    "fields_at",
    "find_case",
    "find_dataset",
    "find_version",
    "import_file",
    "import_into",
    "inline_cases",
    "load_cases",
    "public_datasets",
    "publish_dataset",
    "read_file",
    "restore_version",
    "select_cases",
    "set_case_field",
    "suites_using",
    "update_dataset",
    "validator_for",
]
