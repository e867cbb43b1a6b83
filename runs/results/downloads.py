"""An export as an HTTP reply, for the pages and the API."""

from collections.abc import Sequence

from django.http import StreamingHttpResponse
from django.utils.http import content_disposition_header

from runs.models import Run
from runs.results.exports import FORMATS, export_run, file_name
from runs.results.listing import CaseListing


def download(
    run: Run, format_name: str, columns: Sequence[str], only: Sequence[CaseListing]
) -> StreamingHttpResponse:
    chunks = export_run(run, format_name, columns, only)
    response = StreamingHttpResponse(chunks, content_type=FORMATS[format_name].content_type)
    disposition = content_disposition_header(True, file_name(run, format_name))
    response["Content-Disposition"] = disposition or ""
    return response
