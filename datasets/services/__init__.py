"""What the pages, the API, the command line and the other apps do with datasets."""

from datasets.files import read_file
from datasets.importing.report import ImportReport
from datasets.services.catalogue import (
    copy_dataset,
    create_dataset,
    delete_dataset,
    find_dataset,
    public_datasets,
    publish_dataset,
    update_dataset,
)
from datasets.services.following import follow_cases, follow_file
from datasets.services.selection import Selection, fields_at, load_cases, select_cases

__all__ = [
    "ImportReport",
    "Selection",
    "copy_dataset",
    "create_dataset",
    "delete_dataset",
    "fields_at",
    "find_dataset",
    "follow_cases",
    "follow_file",
    "load_cases",
    "public_datasets",
    "publish_dataset",
    "read_file",
    "select_cases",
    "update_dataset",
]
