"""The shared components. They are built in, so templates load nothing."""

import secrets
from collections.abc import Sequence
from typing import Any

from django import template
from django.template import Context
from django.template.loader import render_to_string
from django.utils.html import escape, format_html
from django.utils.safestring import SafeString, mark_safe

from evalsite.jsontext import storable
from evalsite.web import markup, once
from evalsite.web.actions import Action
from evalsite.web.stale import Token, digest, seen_by

register = template.Library()
register.simple_tag(markup.icon)
register.simple_tag(markup.status_badge, name="status")
register.filter("ago", markup.moment)
register.filter(digest)


def _component(name: str, **values: Any) -> SafeString:
    return mark_safe(render_to_string(f"components/{name}.html", values))


def _address(context: Context, to: str, args: Sequence[Any]) -> str:
    """An address as it is, or the address of the project's page of this name."""
    if not to or to.startswith(("/", "?", "#", "http://", "https://")):
        return to
    return context["scope"].url(to, *args)


def _action(context: Context, css: str, label: str, to: str, *args: Any, **options: Any) -> str:
    fields = {name: options.pop(name) for name in Action.__annotations__ if name in options}
    icon_only = options.pop("icon_only", False)
    attrs = {name.replace("_", "-"): value for name, value in options.items()}
    action = Action(label, _address(context, to, args), **fields)
    css = f"{css} icon-only" if icon_only else css
    return action.render(context.get("scope"), css, icon_only=icon_only, attrs=attrs)


@register.simple_tag(takes_context=True)
def project_url(context: Context, name: str, *args: Any, **kwargs: Any) -> str:
    return context["scope"].url(name, *args, **kwargs)


@register.simple_tag(takes_context=True)
def button(context: Context, label: str, to: str = "", *args: Any, **options: Any) -> str:
    """Takes `Action`'s options, `kind` and `icon_only`. Any other becomes an attribute."""
    css = f"button {options.pop('kind', '')}".strip()
    return _action(context, css, label, to, *args, **options)


@register.simple_tag(takes_context=True)
def menu_item(context: Context, label: str, to: str = "", *args: Any, **options: Any) -> str:
    return _action(context, "menu-item", label, to, *args, **options)


@register.simple_tag(takes_context=True)
def form_guard(context: Context, go_on: str = "Submit it again to apply it anyway.") -> str:
    """Opens each form that posts: its tokens, and what has changed since it was opened."""
    request = context["request"]
    seen = seen_by(request)
    return _component(
        "form_guard",
        csrf_token=context["csrf_token"],
        once=once.new_token(),
        seen=seen.token,
        changes=seen.changes,
        go_on=go_on,
        unsaved="once" in request.POST,
    )


@register.simple_tag(takes_context=True)
def action_guard(context: Context) -> str:
    """The same for a form that has only buttons."""
    token = Token(seen_by(context["request"]).now)
    values = {"csrf_token": context["csrf_token"], "once": once.new_token(), "seen": token}
    return _component("form_guard", **values)


@register.simple_block_tag
def menu(content: str, label: str = "", icon: str = "", kind: str = "", hint: str = "") -> str:
    """A button that opens its content. With no label it is three dots, named by `hint`."""
    if not content.strip():
        return ""
    identifier = f"menu-{secrets.token_hex(4)}"
    values = {"label": label, "icon_name": icon, "kind": kind, "hint": hint}
    return _component("menu", content=content, id=identifier, **values)


@register.simple_tag(takes_context=True)
def tab(context: Context, label: str, to: str, *args: Any, **options: Any) -> str:
    """Current when its address is the page's, unless `current` says otherwise."""
    url = _address(context, to, args)
    current = options.get("current", url == context["request"].path)
    url += options.get("query", "")
    return _component("tab", label=label, url=url, current=current, count=options.get("count"))


@register.simple_tag(takes_context=True)
def crumb(context: Context, label: str, to: str, *args: Any) -> str:
    return format_html('<li><a href="{}">{}</a></li>', _address(context, to, args), label)


@register.simple_tag
def badge(text: Any, tone: str = "neutral", icon: str = "") -> str:
    return markup.badge(text, tone, icon)


@register.simple_block_tag
def card(content: str, title: str = "", note: str = "", flush: bool = False) -> str:
    return _component("card", content=content, title=title, note=note, flush=flush)


@register.simple_block_tag
def notice(content: str, tone: str = "info", title: str = "") -> str:
    icons = {"good": "circle-check", "warn": "triangle-alert", "bad": "circle-alert"}
    values = {"tone": tone, "title": title, "icon_name": icons.get(tone, "info")}
    return _component("notice", content=content, **values)


@register.simple_block_tag
def empty_state(content: str, title: str, text: str = "", icon: str = "inbox") -> str:
    return _component("empty_state", content=content, title=title, text=text, icon_name=icon)


@register.simple_tag
def stat(label: str, value: Any, note: Any = "", tone: str = "") -> str:
    return _component("stat", label=label, value=value, note=note, tone=tone)


@register.simple_tag
def steps(labels: str | Sequence[str], current: int) -> str:
    """A wizard's progress: `{% steps "Properties,Target,Method" 2 %}`."""
    names = labels.split(",") if isinstance(labels, str) else labels
    return _component("steps", labels=names, current=current)


@register.simple_tag
def copy_button(text: Any, label: str = "Copy") -> str:
    return _component("copy", text=escape(text), label=label)


@register.simple_tag
def code(text: Any, title: str = "") -> str:
    return _component("code", content=escape(storable(str(text))), title=title)


@register.simple_tag
def json_view(value: Any, title: str = "") -> str:
    return _component("code", content=markup.highlighted_json(value), title=title)


@register.simple_block_tag
def capture(content: str) -> str:
    """`{% capture as name %}…{% endcapture %}` keeps rendered markup for later."""
    return mark_safe(content.strip())
