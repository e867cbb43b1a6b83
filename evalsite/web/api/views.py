"""The base of every API route. It finds the scope and checks the role before a handler runs."""

import hashlib
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import islice
from typing import Any, cast

from django.db import transaction
from django.db.models import Model, QuerySet
from django.http import HttpRequest
from drf_spectacular.plumbing import get_lib_doc_excludes
from rest_framework import exceptions, viewsets
from rest_framework.permissions import SAFE_METHODS
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter
from rest_framework.settings import api_settings
from rest_framework.views import APIView, exception_handler

from evalsite import __version__
from evalsite.accounts.models import Role
from evalsite.accounts.scope import Caller, Scope
from evalsite.errors import EvalsiteError, Forbidden, InvalidInput, Path, Problem, suggest
from evalsite.web.api.schema import query_parameters
from evalsite.web.api.serializers import OwnedSerializer, Serializer
from evalsite.web.failures import error_body

CODES = {400: "invalid", 401: "not_authenticated", 403: "forbidden", 404: "not_found"}
NO_CREDENTIAL = "Send an API key in the Api-Key header, or a key or token as Authorization: Bearer."


class Stale(EvalsiteError):
    code = "precondition_failed"
    status = 412


def handle(error: Exception, context: dict[str, Any]) -> Response | None:
    if isinstance(error, exceptions.ValidationError):
        error = InvalidInput(*_problems(error.detail, ()))
    if isinstance(error, EvalsiteError):
        body = error_body(error.code, str(error), getattr(error, "problems", ()))
        return Response(body, error.status, content_type="application/json")
    response = exception_handler(error, context)
    if response is not None:
        detail = response.data["detail"]
        message = NO_CREDENTIAL if isinstance(error, exceptions.NotAuthenticated) else str(detail)
        response.data = error_body(CODES.get(response.status_code, detail.code), message)
    return response


def _problems(detail: Any, path: Path) -> Iterator[Problem]:
    if isinstance(detail, dict):
        for key, inner in detail.items():
            general = key == api_settings.NON_FIELD_ERRORS_KEY
            yield from _problems(inner, path if general else (*path, key))
    elif isinstance(detail, list):
        for index, inner in enumerate(detail):
            yield from _problems(inner, path if isinstance(inner, str) else (*path, index))
    else:
        yield Problem(str(detail), path)


class Route(APIView):
    """Refuses a query parameter that the route's schema doesn't list, and marks replies as ours."""

    checks_access = True
    checks_query = True
    sending_actions: tuple[str, ...] = ()  # those that a key which only sends may call

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        key = getattr(request.auth, "key", None)
        if key and key.send_only and getattr(self, "action", None) not in self.sending_actions:
            raise Forbidden("This key can only send live traffic.")
        self.check_access()
        if self.checks_query and request.query_params and request.method in self.allowed_methods:
            self._check_query(request)

    def check_access(self) -> None:
        """Anyone may call it, unless a subclass says otherwise."""

    def listed_parameters(self) -> dict[str, bool]:
        request = self.request
        assert request.resolver_match and request.method
        method = "GET" if request.method in SAFE_METHODS else request.method
        return query_parameters(request.resolver_match.func, method)

    def finalize_response(self, request: Request, response: Any, *args: Any, **kwargs: Any) -> Any:
        response["Evalsite-Version"] = __version__
        return super().finalize_response(request, response, *args, **kwargs)

    def _check_query(self, request: Request) -> None:
        """A filter that was ignored would answer with everything, and look right."""
        # A client that is set to one project names it in every request.
        repeatable = {"project": False, **self.listed_parameters()}
        problems = []
        for name, values in islice(request.query_params.lists(), len(repeatable) + 20):
            if name not in repeatable:
                hint = suggest(name, repeatable) or f" This route takes: {', '.join(repeatable)}."
                problems.append(Problem(f"Unknown query parameter.{hint}", (name,)))
            elif len(set(values)) > 1 and not repeatable[name]:
                problems.append(Problem("Give this query parameter only once.", (name,)))
        if problems:
            raise InvalidInput(*problems)


class ScopedViewSet(Route, viewsets.GenericViewSet):
    """Viewers read and editors write, unless `roles` names another role for an action.

    Add DRF's mixins for the operations that it has, and have their `perform_*` call services.
    """

    roles: Mapping[str, Role] = {}
    # For a route such as `datasets/<dataset_id>/cases`: the parent's model or queryset, and the
    # name of the rows' foreign key to it. The URL's parameter is that name with `_id`.
    parent_model: type[Model] | QuerySet[Any] | None = None
    parent_field = ""

    @property
    def caller(self) -> Caller:
        return cast(Caller, self.request.auth)

    @cached_property
    def scope(self) -> Scope:
        """The project of the parent or the object, else the one named, else the only one."""
        if self.parent_model is not None:
            return self.caller.scope_of(self.parent)
        if self._addresses_object:
            return self.caller.scope_of(self.get_object())
        named = self._named_project()
        return self.caller.scope(named) if named else self.caller.only_scope()

    @cached_property
    def parent(self) -> Any:
        assert self.parent_model is not None
        return self.caller.get(self.parent_model, self.kwargs[f"{self.parent_field}_id"])

    def get_queryset(self) -> QuerySet[Any]:
        rows = super().get_queryset()
        if getattr(self, "swagger_fake_view", False):
            return rows.none()
        if self.parent_model is not None:
            return rows.filter(**{self.parent_field: self.parent})
        named = self.request.query_params.get("project")
        return (self.caller.scope(named) if named else self.caller).all(rows)

    def get_object(self) -> Any:
        return self._object

    def find_object(self, reference: str) -> Model:
        """Override this where an object has other names than its id."""
        return self.caller.get(self.get_queryset(), reference)

    def get_etag(self, obj: Model) -> str:
        """Override this where a change leaves `updated_at` as it was."""
        fields = [field.attname for field in obj._meta.concrete_fields]
        state = getattr(obj, "updated_at", None) or [getattr(obj, name) for name in fields]
        return f'"{hashlib.sha256(ascii((obj.pk, state)).encode()).hexdigest()[:24]}"'

    def validated(self, serializer_class: type[Serializer], **options: Any) -> Any:
        """The request's body, checked by a serializer."""
        context = self.get_serializer_context()
        serializer = serializer_class(data=self.request.data, context=context, **options)
        serializer.is_valid(raise_exception=True)
        return serializer.validated_data

    @property
    def document(self) -> dict[str, Any]:
        """The request's body without `project`, for a service that checks it itself."""
        if not isinstance(self.request.data, dict):
            raise InvalidInput("The body must be a JSON object.")
        return {key: value for key, value in self.request.data.items() if key != "project"}

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        if request.method in SAFE_METHODS or "If-Match" not in request.headers:
            return super().dispatch(request, *args, **kwargs)
        # The comparison and the change must be one step, or two writers could both pass.
        with transaction.atomic():
            return super().dispatch(request, *args, **kwargs)

    def check_access(self) -> None:
        request = self.request
        if self.action in (None, "metadata"):
            self.http_method_not_allowed(request)
        self.check_role()
        if self._addresses_object and request.method not in SAFE_METHODS:
            self._check_version(request.headers.get("If-Match"))

    def check_role(self) -> None:
        reads = self.request.method in SAFE_METHODS
        role = self.roles.get(self.action, Role.VIEWER if reads else Role.EDITOR)
        spans_projects = self.parent_model is None and not self._addresses_object
        if reads and spans_projects and role == Role.VIEWER:
            return
        if spans_projects and not any(self.caller.holds(role, p) for p in self.caller.projects):
            # Before the body, which may be a large upload, is read for the project that it names.
            raise Forbidden(f"This needs the {role} role, which you hold in no project.")
        self.scope.require(role)

    def finalize_response(self, request: Request, response: Any, *args: Any, **kwargs: Any) -> Any:
        if response.status_code == 200 and self._addresses_object and "ETag" not in response:
            if self.action == "retrieve":
                response["ETag"] = self.get_etag(self.get_object())
            elif self.action in ("update", "partial_update") and (stored := self._stored().first()):
                response["ETag"] = self.get_etag(stored)
        return super().finalize_response(request, response, *args, **kwargs)

    def created(self, obj: Model) -> Response:
        """The reply to a create."""
        return Response(self.get_serializer(obj).data, 201)

    @cached_property
    def _object(self) -> Model:
        return self.find_object(self.kwargs[self.lookup_url_kwarg or self.lookup_field])

    @property
    def _addresses_object(self) -> bool:
        in_url = (self.lookup_url_kwarg or self.lookup_field) in self.kwargs
        return in_url and self.queryset is not None

    def _stored(self) -> QuerySet[Any]:
        return self.get_queryset().filter(pk=self.get_object().pk)

    def _named_project(self) -> str:
        body = self.request.data if self.request.method not in SAFE_METHODS else None
        in_body = body.get("project") if isinstance(body, Mapping) else None
        return str(in_body or self.request.query_params.get("project", ""))

    def _check_version(self, wanted: str | None) -> None:
        if wanted is None or wanted.strip() == "*":
            return
        obj = self.get_object()
        list(type(obj)._base_manager.select_for_update().filter(pk=obj.pk).values("pk"))
        del self._object  # read again, now that nobody else can change it
        # A proxy that compresses replies marks their tags as weak.
        tags = [tag.strip().removeprefix("W/").strip('"') for tag in wanted.split(",")]
        if self.get_etag(self.get_object()).strip('"') not in tags:
            raise Stale("Someone changed this since you read it. Read it again, then retry.")


def undocumented_bases() -> list[Any]:
    """Classes whose docstrings are for developers, and not for the schema's readers."""

    return [*get_lib_doc_excludes(), OwnedSerializer, Serializer, Route, ScopedViewSet]


class Router(SimpleRouter):
    """Routes with no trailing slash. The middleware accepts one all the same."""

    def __init__(self) -> None:
        super().__init__(trailing_slash=False, use_regex_path=False)
