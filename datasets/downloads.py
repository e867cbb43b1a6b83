"""Exports and stored files as HTTP replies, for the pages and the API."""

import json

from django.http import FileResponse, StreamingHttpResponse
from django.utils.http import content_disposition_header

from datasets.files import FileStore, file_name
from datasets.models import Dataset
from datasets.services.exports import Export

WARNINGS_HEADER = "Evalsite-Warnings"
MAX_WARNING_LENGTH = 400


def export_response(export: Export) -> StreamingHttpResponse:
    response = StreamingHttpResponse(export.chunks, content_type=export.content_type)
    response["Content-Disposition"] = content_disposition_header(True, export.filename) or ""
    if export.warnings:
        response[WARNINGS_HEADER] = json.dumps([w[:MAX_WARNING_LENGTH] for w in export.warnings])
    return response


def file_response(dataset: Dataset, reference: str) -> FileResponse:
    """Always a download, so that an uploaded page or script never runs on this site."""
    return FileResponse(
        FileStore(dataset.pk).open(reference),
        as_attachment=True,
        filename=file_name(reference),
        content_type="application/octet-stream",
    )
