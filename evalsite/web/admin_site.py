"""The operators' site, and the libraries' models as it shows them."""

from typing import Any

from allauth.account.decorators import secure_admin_login
from allauth.account.models import EmailAddress
from allauth.socialaccount.models import SocialAccount, SocialApp, SocialToken
from django.contrib import admin
from django.http import HttpRequest
from django.views.generic import RedirectView
from django_q.models import Failure, OrmQ, Schedule, Success

from evalsite.accounts import users
from evalsite.accounts.scope import Caller
from evalsite.web.admin import ModelAdmin, ReadOnlyAdmin, delete_plainly, save_plainly


class IdentityAdmin(ModelAdmin):
    list_display = ["user", "provider", "uid", "date_joined"]
    fields = ["user", "provider", "uid"]
    search_fields = ["user__username", "uid"]
    remove = staticmethod(delete_plainly)

    def create(self, values: dict[str, Any], caller: Caller) -> SocialAccount:
        identity = SocialAccount()
        self.update(identity, values, caller)
        return identity

    def update(self, identity: SocialAccount, changes: dict[str, Any], caller: Caller) -> None:
        save_plainly(identity, changes, caller)
        users.delete_links(identity.user)  # the account has its person now


class TaskAdmin(ModelAdmin):
    remove = staticmethod(delete_plainly)


def _is_operator(request: HttpRequest) -> bool:
    """Django's own permissions know nothing of projects, so only operators may enter."""
    return request.user.is_active and request.user.is_superuser


def configure(site: admin.AdminSite) -> admin.AdminSite:
    site.site_header = site.site_title = "evalsite administration"
    site.index_title = "Operations"
    site.has_permission = _is_operator  # type: ignore[method-assign]
    # The admin's own form would take passwords with no throttling.
    site.login = secure_admin_login(site.login)  # type: ignore[method-assign]
    to_account = RedirectView.as_view(pattern_name="account")
    site.password_change = to_account  # type: ignore[method-assign, assignment]
    site.unregister([EmailAddress, SocialAccount, SocialApp, SocialToken])
    site.register(SocialAccount, IdentityAdmin)
    for model in filter(site.is_registered, (Failure, OrmQ, Schedule, Success)):
        theirs = type(site.get_model_admin(model))
        site.unregister(model)
        # A schedule follows its run configuration or provider, and is changed there.
        ours = ReadOnlyAdmin if model is Schedule else TaskAdmin
        # Their filters list the distinct values of whole tables.
        site.register(model, type(theirs.__name__, (ours, theirs), {"list_filter": ()}))
    return site
