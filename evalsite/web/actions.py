"""Buttons and menu items. One that the caller's role can't use is left out by itself."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal
from urllib.parse import unquote, urlsplit

from django.forms.utils import flatatt
from django.urls import Resolver404, resolve
from django.utils.html import format_html
from django.utils.safestring import SafeString

from evalsite.accounts.scope import Scope
from evalsite.web.markup import icon
from evalsite.web.pages import Access


@dataclass(frozen=True)
class Action:
    """`opens` is where the address is shown. `confirm` asks first, and then posts."""

    label: str
    url: str
    _: KW_ONLY
    icon: str = ""
    opens: Literal["page", "tab", "dialog", "panel"] = "page"
    post: bool = False
    confirm: str = ""
    danger: bool = False

    def render(
        self,
        scope: Scope | None,
        css: str,
        *,
        form: str = "post-form",
        icon_only: bool = False,
        attrs: dict[str, Any] | None = None,
    ) -> SafeString:
        access = self._access()
        posts = self.post or bool(self.confirm) or bool(access and not access.read)
        needed = access and (access.write if posts else access.read)
        if scope and needed and not scope.role.covers(needed):
            return SafeString("")
        tag, behaviour = self._behaviour(posts, form)
        shown: dict[str, Any] = {"class": f"{css} danger" if self.danger else css}
        if icon_only:
            shown.update({"aria-label": self.label, "title": self.label})
        return format_html(
            "<{0}{1}>{2}{3}</{0}>",
            tag,
            flatatt({**shown, **behaviour, **(attrs or {})}),
            icon(self.icon) if self.icon else "",
            "" if icon_only else self.label,
        )

    def _behaviour(self, posts: bool, form: str) -> tuple[str, dict[str, Any]]:
        if not self.url:
            return "button", {"type": "button"}
        asking = {"data-confirm": self.confirm or None, "data-confirm-label": self.label}
        if self.opens in ("dialog", "panel"):
            sending = {"hx-post": self.url, "hx-include": f"#{form}"} if posts else {}
            return "button", {
                "type": "button",
                **(sending or {"hx-get": self.url}),
                "hx-target": f"#{self.opens}",
                "hx-swap": "innerHTML",
                "hx-select": "unset",
                "hx-push-url": "false",
            }
        if posts:
            return "button", {"form": form, "formaction": self.url, **asking}
        tab = {"target": "_blank", "rel": "noopener"} if self.opens == "tab" else {}
        return "a", {"href": self.url, **tab}

    def _access(self) -> Access | None:
        try:
            return getattr(resolve(unquote(urlsplit(self.url).path)).func, "access", None)
        except Resolver404:
            return None
