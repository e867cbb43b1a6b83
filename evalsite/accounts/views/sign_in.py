from collections.abc import Callable
from typing import Any

from allauth.account import views as allauth_views
from allauth.socialaccount.providers.openid_connect import views as provider_views
from django.conf import settings
from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_GET, require_http_methods

from evalsite.accounts import oidc, users
from evalsite.accounts.callers import start_session
from evalsite.accounts.forms import CAME_BY_LINK, PasswordForm
from evalsite.accounts.models import SignInLink
from evalsite.errors import Forbidden
from evalsite.web.pages import PageRequest, public, signed_in


class SignIn(allauth_views.LoginView):
    template_name = "accounts/sign_in.html"

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        form = kwargs.get("form") or self.get_form()
        form.label_suffix = ""
        form.fields["login"].label = "User name"
        for field in form.fields.values():
            field.help_text = field.widget.attrs["placeholder"] = ""
        providers = [each for each in settings.OIDC_PROVIDERS if each.client_id]
        offered = {"providers": providers, "passwords": settings.PASSWORD_SIGN_IN}
        return super().get_context_data(**{**kwargs, "form": form}, **offered)


@public
@never_cache
@require_http_methods(["GET", "POST"])
def sign_in_by_link(request: HttpRequest, secret: str) -> HttpResponse:
    landing = request.GET.get("next", "")
    landing = landing if landing.startswith("/") and _stays_here(landing) else ""
    link = users.find_link(secret)
    # Chats and mail scanners open the links that people pass on. Only a person presses a button.
    if link and request.method == "GET" and link.kind != SignInLink.Kind.FIRST:
        context = {"link": link, "passwords": settings.PASSWORD_SIGN_IN}
        return render(request, "accounts/sign_in_link.html", context)
    if link is None or not users.spend_link(link):
        messages.error(request, "This link has been used, or has expired. Ask for a new one.")
        return redirect("account_login")
    user = link.user
    start_session(request, user)
    if not settings.PASSWORD_SIGN_IN:
        return redirect(landing or "home")
    request.session[CAME_BY_LINK] = True
    # A new operator can look around first, since `serve` prints another link on each start.
    exploring = user.is_superuser and not user.has_usable_password()
    return redirect(landing or ("home" if exploring else "account"))


def _stays_here(url: str) -> bool:
    return url_has_allowed_host_and_scheme(url, allowed_hosts=None)


def _provider_step(step: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    @public
    @require_GET
    def view(request: HttpRequest, provider_id: str) -> HttpResponse:
        try:
            return step(request, provider_id)
        except OSError:  # what allauth's HTTP client raises
            messages.error(request, "The identity provider can't be reached. Try again shortly.")
            return redirect("account_login")

    return view


provider_start = _provider_step(provider_views.login)
provider_return = _provider_step(provider_views.callback)


@sensitive_post_parameters()
@signed_in
def account(request: PageRequest) -> HttpResponse:
    user = request.caller.user
    # A password would keep working after the identity provider has shut the person out.
    if not settings.PASSWORD_SIGN_IN or oidc.account_of(user):
        if request.method == "POST":
            raise Forbidden("Your identity provider keeps your password.")
        return render(request, "accounts/account.html")
    form = PasswordForm(request)
    if form.is_valid():
        users.set_password(user, form.cleaned_data["password"], actor=request.caller.actor)
        update_session_auth_hash(request, user)
        request.session.pop(CAME_BY_LINK, None)
        messages.success(request, f"Your password is set. Sign in as {user.username} from now on.")
        return redirect("home")
    return render(request, "accounts/account.html", {"form": form})
