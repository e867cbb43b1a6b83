"""A queue's labels as an HTTP reply, for the pages and the API."""

from django.http import StreamingHttpResponse

from runs.review.label_export import CONTENT_TYPES, export_labels
from runs.review.models import ReviewQueue


def labels_response(queue: ReviewQueue, file_format: str, *, blank: bool) -> StreamingHttpResponse:
    chunks = export_labels(queue, file_format, blank=blank)
    response = StreamingHttpResponse(chunks, content_type=CONTENT_TYPES[file_format])
    name = f"labels-{queue.short_id}.{file_format}"
    response["Content-Disposition"] = f'attachment; filename="{name}"'
    return response
