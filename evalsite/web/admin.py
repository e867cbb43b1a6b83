"""The base of every admin page: quick at a million rows, and changing only through services."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any, cast

from django import forms
from django.contrib import admin, messages
from django.core.paginator import Paginator
from django.db import IntegrityError, connection, models, transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.utils.html import format_html
from django.utils.text import capfirst

from evalsite.accounts import audit
from evalsite.accounts.callers import session_caller
from evalsite.accounts.models import ProjectOwned
from evalsite.accounts.scope import Caller
from evalsite.errors import Conflict, EvalsiteError, Problem
from evalsite.web.forms import MergingForm
from evalsite.web.once import only_once
from evalsite.web.stale import seen_by

MAX_COUNTED = 10_000
MAX_NAMED = 20
CONFIRMED = b'<input type="hidden" name="post" value="yes">'
REFUSALS = (EvalsiteError, IntegrityError)


class CappedPaginator(Paginator):
    """Stops counting at a limit. Rows beyond it are reached by searching, filtering or sorting."""

    @cached_property
    def count(self) -> int:
        rows: Any = self.object_list
        return rows.order_by().values("pk")[:MAX_COUNTED].count()


class ReadOnlyAdmin(admin.ModelAdmin):
    """Relations are typed as ids, since a drop-down would load the whole related table."""

    paginator = CappedPaginator
    show_full_result_count = False
    show_facets = admin.ShowFacets.NEVER
    list_per_page = 50

    def __init__(self, model: type[models.Model], admin_site: admin.AdminSite) -> None:
        super().__init__(model, admin_site)
        fields = (*model._meta.fields, *model._meta.many_to_many)
        relations = [field.name for field in fields if field.is_relation]
        typed = [name for name in relations if name not in self.autocomplete_fields]
        self.raw_id_fields = typed  # type: ignore[misc]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def changelist_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        try:
            return super().changelist_view(request, *args, **kwargs)
        except REFUSALS as error:
            return self._refused(request, error)

    def changeform_view(
        self,
        request: HttpRequest,
        object_id: str | None = None,
        form_url: str = "",
        extra_context: Any = None,
    ) -> HttpResponse:
        # Django's own takes a transaction, and with it SQLite's write lock, just to show a row.
        base: Any = super()
        view = base.changeform_view if request.method == "POST" else base._changeform_view
        return view(request, object_id, form_url, extra_context)

    def _refused(self, request: HttpRequest, error: Exception) -> HttpResponse:
        self.message_user(request, str(_in_words(error)), messages.ERROR)
        return redirect(request.get_full_path())


class ModelAdmin(ReadOnlyAdmin):
    """Django writes nothing itself. A subclass defines the operations that it offers:

    - `create(values, caller)`, which gives the new object;
    - `update(obj, changes, caller)`, where `obj` is as stored and `changes` is what was edited;
    - `remove(obj, caller)`.

    Each calls the service that the pages call, which checks the rules and writes the audit log.
    """

    create: Callable[[dict[str, Any], Caller], models.Model]
    update: Callable[[Any, dict[str, Any], Caller], None]
    remove: Callable[[Any, Caller], None]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return hasattr(self, "create")

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return hasattr(self, "update")

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return hasattr(self, "remove")

    def changeform_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        try:
            respond = partial(super().changeform_view, request, *args, **kwargs)
            return cast(HttpResponse, only_once(request, respond, request.get_full_path()))
        except REFUSALS as error:
            vars(request).pop("seen", None)  # the user has been shown nothing yet
            # Once more, to show the form with what was typed, and the refusal beside its field.
            request.refusal = _in_words(error)  # type: ignore[attr-defined]
            return super().changeform_view(request, *args, **kwargs)

    def get_object(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        """Locked for a POST, so that it stays as the form's stale check finds it."""
        obj = super().get_object(request, *args, **kwargs)
        if obj and request.method == "POST" and connection.in_atomic_block:
            list(self.model._base_manager.select_for_update().filter(pk=obj.pk).values("pk"))
            return super().get_object(request, *args, **kwargs)
        return obj

    def get_form(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        form = super().get_form(request, *args, **kwargs)
        refusal = getattr(request, "refusal", None)
        return type(form.__name__, (_ServiceForm, form), {"refusal": refusal, "request": request})

    def save_form(self, request: HttpRequest, form: Any, change: bool) -> Any:
        if not change:
            return self.create(form.cleaned_data, caller_of(request))
        stored = self.model._default_manager.filter(pk=form.instance.pk)
        if changes := {name: form.cleaned_data[name] for name in form.changed_data}:
            self.update(stored.get(), changes, caller_of(request))
        return stored.get()

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        """The service has saved it."""

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        """The service has saved them."""

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """Django's own would load and list every dependent row, which may be millions."""
        if not isinstance(objs, models.QuerySet):
            objs = self.model._default_manager.filter(pk__in=[each.pk for each in objs])
        listed, counts = [], {}
        for rows in (objs, *_dependants(objs)):
            if count := rows.count():
                names = rows.model._meta
                counts[names.verbose_name_plural] = count
                listed += [f"{capfirst(names.verbose_name)}: {row}" for row in rows[:MAX_NAMED]]
                if count > MAX_NAMED:
                    listed.append(f"and {count - MAX_NAMED:,} more {names.verbose_name_plural}")
        return listed, counts, set(), []

    def delete_view(
        self, request: HttpRequest, object_id: str, extra_context: Any = None
    ) -> HttpResponse:
        base: Any = super()
        view = base.delete_view if request.method == "POST" else base._delete_view
        try:
            return _dated(request, view(request, object_id, extra_context))
        except REFUSALS as error:
            return self._refused(request, error)

    def response_action(self, request: HttpRequest, queryset: Any) -> Any:
        if request.POST.get("action") != "delete_selected" or not request.POST.get("post"):
            return _dated(request, super().response_action(request, queryset))
        with transaction.atomic():  # all or none
            return super().response_action(request, queryset)

    def delete_model(self, request: HttpRequest, obj: Any) -> None:
        self.delete_queryset(request, self.model._default_manager.filter(pk=obj.pk))

    def delete_queryset(self, request: HttpRequest, queryset: Any) -> None:
        caller = caller_of(request)
        with seen_by(request).unchanged(*queryset, *_dependants(queryset)):
            for obj in queryset:
                self.remove(obj, caller)


def _dated(request: HttpRequest, response: Any) -> Any:
    """Tells Django's two delete confirmations when they were opened. They have no block for it."""

    def add_token(page: HttpResponse) -> None:
        token = format_html('<input type="hidden" name="seen" value="{}">', seen_by(request).token)
        page.content = page.content.replace(CONFIRMED, CONFIRMED + token.encode())

    if isinstance(response, TemplateResponse):
        response.add_post_render_callback(add_token)
    return response


class _ServiceForm(MergingForm, forms.ModelForm):
    request: HttpRequest
    refusal: EvalsiteError | None = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # The service checks these. Django would answer with the name of a constraint.
        self.instance.validate_constraints = lambda exclude=None: None
        if not self.instance._state.adding:
            self.watch(seen_by(self.request))

    def clean(self) -> Any:
        if self.refusal:
            for problem in getattr(self.refusal, "problems", [Problem(str(self.refusal))]):
                place = problem.path[0] if problem.path else None
                if isinstance(place, str) and place in self.fields:
                    self.add_error(place, str(problem) if problem.path[1:] else problem.message)
                else:
                    self.add_error(None, str(problem))
        return super().clean()


def caller_of(request: HttpRequest) -> Caller:
    caller = session_caller(request)
    assert caller is not None
    return caller


def save_plainly(obj: models.Model, changes: dict[str, Any], caller: Caller) -> None:
    """An `update` for what has no page, and no rule beyond its fields' own."""
    is_new = obj._state.adding
    for name, value in changes.items():
        setattr(obj, name, value)
    fields = {field.name: field for field in obj._meta.fields}
    stamps = [name for name, field in fields.items() if getattr(field, "auto_now", False)]
    obj.save(update_fields=None if is_new else [*changes, *stamps])
    labels = [capfirst(fields[name].verbose_name) for name in changes]
    audit.record(caller.actor, "create" if is_new else "update", obj, fields=labels)


def delete_plainly(obj: models.Model, caller: Caller) -> None:
    """A `remove` for what has no page, and on which nothing depends."""
    audit.record(caller.actor, "delete", obj)
    obj.delete()


def _dependants(rows: models.QuerySet[Any]) -> Iterator[models.QuerySet[Any]]:
    """What people made that goes with these rows, such as a run's review queues."""
    found, seen = [rows], {rows.model}
    for parents in found:
        for relation in parents.model._meta.get_fields(include_hidden=True):
            model: Any = relation.related_model
            cascades = getattr(relation, "on_delete", None) is models.CASCADE
            if cascades and issubclass(model, ProjectOwned) and model not in seen:
                seen.add(model)
                lookup = {f"{relation.remote_field.name}__in": parents.values("pk")}
                found.append(model._default_manager.filter(**lookup))
                yield found[-1]


def _in_words(error: Exception) -> EvalsiteError:
    if isinstance(error, EvalsiteError):
        return error
    if isinstance(error, models.ProtectedError | models.RestrictedError):
        users = sorted(f"{row._meta.verbose_name} '{row}'" for row in error.args[1])
        return Conflict(f"It is still used by: {', '.join(users[:5])}.")
    return Conflict("This clashes with something that is stored already, so nothing was changed.")
