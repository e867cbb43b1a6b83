"""What the pages, the API, the command line and the runs do with suites."""

from suites.services.catalogue import delete_suite, duplicate_suite, find_suite, update_suite
from suites.services.exporting import suite_document
from suites.services.freezing import check_suite, freeze
from suites.services.saving import check_suite_file, load_suite_file, save_suite_document

__all__ = [
    "check_suite",
    "check_suite_file",
    "delete_suite",
    "duplicate_suite",
    "find_suite",
    "freeze",
    "load_suite_file",
    "save_suite_document",
    "suite_document",
    "update_suite",
]
