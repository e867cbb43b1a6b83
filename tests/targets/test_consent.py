"""Private addresses on a shared server. Only the tests' own servers are connected to."""

import pytest

from evalsite.core.targets.addresses import as_ip, host_of, is_private
from evalsite.core.targets.calls import Unreachable
from evalsite.core.targets.transport import callable_addresses
from evalsite.errors import InvalidInput
from evalsite.targets import grants
from evalsite.targets.models import AllowedHost, Target
from evalsite.targets.probing import check_connection
from evalsite.targets.services import duplicate_target, open_endpoint, save_target
from metrics.providers import open_provider, save_provider
from tests.targets.calling import spec_of
from tests.targets.test_pages import PAGES

REFUSAL = "evalsite target allow"


@pytest.fixture
def share(monkeypatch):
    return lambda: monkeypatch.setenv("EVALSITE_HOST", "0.0.0.0")


def save(project, url, existing=None, *, name="model", local=False):
    spec = spec_of(name=name, url=url, model="m")
    return save_target(project, spec, existing=existing, actor="t", local=local)


@pytest.mark.parametrize(
    ("host", "private"),
    [
        *((host, True) for host in ("127.0.0.1", "127.1", "2130706433", "0x7f.1", "0.0.0.0")),
        *((host, True) for host in ("10.0.0.5", "172.16.0.1", "192.168.1.1", "100.64.0.1")),
        *((host, True) for host in ("::1", "::", "fc00::1", "::ffff:10.0.0.1", "64:ff9b::7f00:1")),
        *((host, False) for host in ("172.32.0.1", "11.0.0.1", "2600::1", "::ffff:11.0.0.1")),
    ],
)
def test_which_addresses_are_private(host, private):
    assert is_private(as_ip(host)) == private


def test_a_name_is_checked_by_what_it_resolves_to():
    inside, outside = {"host": "10.0.0.5"}, {"host": "11.0.0.1"}

    assert callable_addresses("name", [inside, outside], public_only=True) == [outside]
    with pytest.raises(Unreachable, match=f"{REFUSAL} name"):
        callable_addresses("name", [inside], public_only=True)


@pytest.mark.parametrize(
    ("written", "host"),
    [("http://LocalHost.:80/v1", "localhost"), ("127.1:8000", "127.0.0.1"), ("::1", "::1")],
)
def test_a_host_has_one_spelling(written, host):
    assert host_of(written) == host


@pytest.mark.parametrize(
    ("host", "public_url", "shared"),
    [
        *((host, "", False) for host in ("127.0.0.1", "localhost", "::1")),
        *((host, "", True) for host in ("0.0.0.0", "::", "", "192.168.1.5", "evals.example")),
        ("127.0.0.1", "https://evals.example", True),
    ],
)
def test_when_a_server_is_shared(monkeypatch, settings, host, public_url, shared):
    monkeypatch.setenv("EVALSITE_HOST", host)
    settings.PUBLIC_URL = public_url

    assert grants.is_shared() == shared


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_consent_is_given_once_and_can_be_withdrawn(project, share, api, model_server, host):
    url = model_server.url.replace("127.0.0.1", host)
    share()
    for path in ("/api/v1/targets", "/api/v1/targets/test"):
        assert f"{REFUSAL} {host}" in api.post(path, {"url": url, "model": "m"}).text
    assert not model_server.requests

    grants.allow_host(host, actor="operator")
    target = duplicate_target(save(project, url), actor="t")
    assert check_connection(target).ok

    grants.withdraw_host(host, actor="operator")
    assert REFUSAL in check_connection(target).message


def test_a_name_that_turns_private_later_is_not_connected_to(
    project, share, model_server, monkeypatch
):
    share()
    monkeypatch.setattr(grants, "leads_inside", lambda url: False)
    target = save(project, model_server.url.replace("127.0.0.1", "localhost"))
    monkeypatch.delenv("EVALSITE_HOST")  # as in a worker on another machine

    assert REFUSAL in check_connection(target).message
    assert not model_server.requests


def test_earlier_and_the_operators_targets_work_but_open_no_other_port(
    project, other_project, share, model_server, refusing_url
):
    earlier = save(project, model_server.url)
    share()

    assert check_connection(save(project, model_server.url, earlier)).ok
    assert check_connection(save(project, model_server.url, name="beside it")).ok
    for place, url, existing in [
        (project, refusing_url, earlier),
        (other_project, model_server.url, None),
    ]:
        with pytest.raises(InvalidInput, match=REFUSAL):
            save(place, url, existing)
    assert check_connection(save(other_project, model_server.url, local=True)).ok


def test_the_operators_list_of_hosts_is_consent(project, share, model_server, monkeypatch):
    share()
    monkeypatch.setenv("EVALSITE_TARGET_HOSTS", "127.0.0.0/8")

    assert check_connection(save(project, model_server.url)).ok


def test_a_suites_own_target_is_stored_but_not_called(make_suite, share, model_server):
    share()
    frozen = make_suite(target=model_server.target()).targets[0].freeze()

    with pytest.raises(InvalidInput, match=REFUSAL):
        open_endpoint(frozen)


def test_a_metric_provider_needs_consent_too(project, share, model_server):
    values = {"name": "ours", "url": model_server.origin}
    share()
    with pytest.raises(InvalidInput, match=REFUSAL):
        save_provider(project, values, actor="t")

    grants.allow_host(model_server.origin, actor="operator")
    provider = save_provider(project, values, actor="t")
    AllowedHost.objects.all().delete()

    with pytest.raises(InvalidInput, match=REFUSAL):
        open_provider(provider)


@pytest.mark.parametrize("is_operator", [True, False])
def test_only_an_operator_can_consent_in_the_form(
    web, share, model_server, django_user_model, is_operator
):
    django_user_model.objects.update(is_superuser=is_operator)
    address = f"{PAGES}new/?preset=compatible"
    values = {"url": model_server.url, "protocol": "chat", "model": "m"}
    share()

    assert ("Allow this host" in web.post(address, values).text) == is_operator
    web.post(address, values | {"allow_host": "on"})

    assert (Target.objects.exists(), AllowedHost.objects.exists()) == (is_operator, is_operator)
