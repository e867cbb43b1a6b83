"""`/datasets/{id}/cases` and `/datasets/{id}/versions`."""

import re
from typing import Any

import msgspec
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import mixins
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from datasets import services
from datasets.api import serializers as shapes
from datasets.api.datasets import changeable, query_of, report_body
from datasets.importing.drafts import Draft
from datasets.importing.incoming import listed_draft
from datasets.listing import CaseListing
from datasets.models import Case, Dataset, DatasetVersion
from datasets.revisions import by_id
from datasets.services.history import changes_of, touched_cases
from evalsite.core.cases.filters import Filter
from evalsite.core.cases.values import CaseValue
from evalsite.errors import InvalidInput, NotFound, Problem, suggest
from evalsite.web.api.views import ScopedViewSet

CASE_ID = OpenApiParameter("id", int, "path")


def _number(reference: str, noun: str) -> int:
    if not re.fullmatch("[0-9]{1,18}", reference):
        raise NotFound(f"There is no such {noun}.")
    return int(reference)


class Cases(ScopedViewSet):
    queryset = Case.objects.all()
    serializer_class = shapes.CaseSerializer
    parent_model, parent_field = Dataset, "dataset"
    filter_backends = []

    def find_object(self, reference: str) -> Case:
        number = _number(reference, "case")
        return services.find_case(self.parent, number, version=self._version())

    def get_etag(self, obj: Any) -> str:
        return f'"{obj.pk}"'

    @extend_schema(parameters=[shapes.CaseQuery])
    def list(self, request: Request, **kwargs: Any) -> Response:
        """In the dataset's order."""
        query = query_of(request, shapes.CaseQuery)
        cases = CaseListing(self.parent, query.get("version"))
        if query.get("valid") is not None:
            cases = cases.with_validity(query["valid"])
        if "name" in query:
            cases = cases.named(query["name"])
        if "search" in query:
            cases = cases.containing(query["search"].split())
        cases = cases.found_by(_parsed_filter(query.get("filter", "null")))
        page = self.paginate_queryset(cases)  # type: ignore[arg-type]
        return self.get_paginated_response(self._shown(page, many=True))

    @extend_schema(parameters=[CASE_ID, shapes.VersionQuery])
    def retrieve(self, request: Request, **kwargs: Any) -> Response:
        return self._reply(self.get_object())

    @extend_schema(request=shapes.CaseInputSerializer)
    def create(self, request: Request, **kwargs: Any) -> Response:
        """A case that does not suit the schema is stored, and marked invalid."""
        draft, dataset = self._draft(), changeable(self.parent)
        case = services.add_case(
            dataset, draft.data, name=draft.name, turns=draft.turns, actor=self.scope.actor
        )
        return self._reply(case, 201)

    @extend_schema(parameters=[CASE_ID], request=shapes.CaseInputSerializer)
    def update(self, request: Request, **kwargs: Any) -> Response:
        """Replace the values and the turns. The name stays unless one is given."""
        draft = self._draft()

        def overwrite(case: CaseValue) -> None:
            case.name, case.data, case.turns = draft.name or case.name, draft.data, draft.turns

        return self._edit(overwrite)

    @extend_schema(parameters=[CASE_ID], request=shapes.CaseInputSerializer)
    def partial_update(self, request: Request, **kwargs: Any) -> Response:
        """Set the given fields; null clears one. `turns`, if given, replaces all the turns."""
        draft = self._draft()

        def merge(case: CaseValue) -> None:
            cleared = {key for key, value in draft.data.items() if value is None}
            case.data = {k: v for k, v in (case.data | draft.data).items() if k not in cleared}
            case.name = draft.name or case.name
            case.turns = draft.turns if "turns" in request.data else case.turns

        return self._edit(merge)

    @extend_schema(parameters=[CASE_ID])
    def destroy(self, request: Request, **kwargs: Any) -> Response:
        number = self.get_object().number
        services.delete_cases(changeable(self.parent), [number], actor=self.scope.actor)
        return Response(status=204)

    @extend_schema(request=shapes.BulkCasesSerializer, responses={201: shapes.BulkReportSerializer})
    @action(["POST"], detail=False)
    def bulk(self, request: Request, **kwargs: Any) -> Response:
        """Add many cases, all or none. The body may also be just the list."""
        body = {"cases": request.data} if isinstance(request.data, list) else self.document
        for key in body.keys() - {"cases", "items", "mode"}:
            raise InvalidInput(Problem(f"Unknown key.{suggest(key, ['cases', 'mode'])}", (key,)))
        cases = body.get("cases", body.get("items"))
        if not isinstance(cases, list) or body.keys() >= {"cases", "items"}:
            raise InvalidInput(Problem("Give one list of cases.", ("cases",)))
        dataset, mode = changeable(self.parent), body.get("mode", "append")
        report = services.add_cases(dataset, cases, mode=mode, actor=self.scope.actor)
        last = dataset.last_case_number
        ids = [*range(last - report.added + 1, last + 1)]
        return Response({**report_body(dataset, report), "ids": ids}, 201)

    @extend_schema(request=shapes.CaseIdsSerializer, responses=shapes.CaseIdsSerializer)
    @action(["POST"], detail=False, url_path="bulk-delete")
    def bulk_delete(self, request: Request, **kwargs: Any) -> Response:
        ids = self.validated(shapes.CaseIdsSerializer)["ids"]
        deleted = services.delete_cases(changeable(self.parent), ids, actor=self.scope.actor)
        return Response({"deleted": deleted})

    def _version(self) -> int | None:
        is_read = self.action in ("list", "retrieve")
        return query_of(self.request, shapes.VersionQuery).get("version") if is_read else None

    def _draft(self) -> Draft:
        """What a reply adds to a case may be sent back with it."""
        body = self.request.data
        if isinstance(body, dict) and "data" in body and "problems" in body:
            body = {k: v for k, v in body.items() if k not in ("id", "valid", "problems")}
        draft = listed_draft(0, body, nested=True)
        if draft.fault:
            raise InvalidInput(Problem(draft.fault, (draft.fault_key,) if draft.fault_key else ()))
        return draft

    def _edit(self, edit: Any) -> Response:
        number = self.get_object().number
        case = services.edit_case(changeable(self.parent), number, edit, actor=self.scope.actor)
        return self._reply(case)

    def _reply(self, case: Case, status: int = 200) -> Response:
        body = self._shown(next(by_id([case.pk])))
        return Response(body, status, headers={"ETag": self.get_etag(case)})

    def _shown(self, revisions: Any, *, many: bool = False) -> Any:
        context = {"validator": services.validator_for(self.parent, self._version())}
        return shapes.CaseSerializer(revisions, many=many, context=context).data


def _parsed_filter(text: str) -> Filter | None:
    try:
        return msgspec.json.decode(text, type=Filter | None)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InvalidInput(Problem(f"This is no run condition: {error}.", ("filter",))) from None


class Versions(mixins.ListModelMixin, mixins.RetrieveModelMixin, ScopedViewSet):
    queryset = DatasetVersion.objects.order_by("-number")
    serializer_class = shapes.DatasetVersionSerializer
    parent_model, parent_field = Dataset, "dataset"
    lookup_field = "number"
    filter_backends = []

    def find_object(self, reference: str) -> DatasetVersion:
        return services.find_version(self.parent, _number(reference, "version"))

    @extend_schema(responses=shapes.CaseChangeSerializer(many=True))
    @action(["GET"], detail=True)
    def changes(self, request: Request, **kwargs: Any) -> Response:
        """Each case that this version added, changed or removed."""
        number = self.get_object().number
        page = self.paginate_queryset(touched_cases(self.parent, number)) or []
        changes = changes_of(self.parent, number, page)
        return self.get_paginated_response(shapes.CaseChangeSerializer(changes, many=True).data)

    @extend_schema(request=None, responses=shapes.DatasetSerializer)
    @action(["POST"], detail=True)
    def restore(self, request: Request, **kwargs: Any) -> Response:
        """Make a new version that equals this one."""
        number = self.get_object().number
        dataset = services.restore_version(changeable(self.parent), number, actor=self.scope.actor)
        return Response(shapes.DatasetSerializer(dataset).data)
