"""Where a key or a variable may go. Refused addresses are given to checking functions only."""

import pytest

from evalsite.core.targets.addresses import address_problem
from evalsite.core.targets.calls import Unreachable
from evalsite.core.targets.checks import check_spec
from evalsite.core.targets.transport import callable_addresses
from evalsite.errors import InvalidInput
from evalsite.targets.models import Target, VariableGrant
from evalsite.targets.services import (
    duplicate_target,
    open_endpoint,
    save_inline_target,
    save_target,
)
from tests.targets.calling import spec_of

URL = "http://127.0.0.1:8000/v1"
KEY = "planted-guard-key"


def save(project, existing=None, *, key=None, local=False, **fields):
    spec = spec_of(**{"name": "model", "url": URL, **fields})
    return save_target(project, spec, existing=existing, credential=key, actor="t", local=local)


def credential_of(target, **options):
    return open_endpoint(target.freeze(), **options).credential


@pytest.mark.parametrize(
    "host",
    [
        *("169.254.0.1", "169.254.0.1.", "2851995649", "0xa9fe0001", "0251.0376.0.1", "169.254.1"),
        *("[fe80::1]", "[fe80::1%25eth0]", "[::ffff:169.254.0.1]", "[64:ff9b::a9fe:1]"),
        "１６９.２５４.０.１",
    ],
)
def test_a_link_local_address_is_refused_in_every_notation(host):
    assert "link-local" in address_problem(f"http://{host}/v1")


def test_link_local_results_of_a_name_lookup_are_dropped():
    link_local, loopback = {"host": "169.254.0.1"}, {"host": "127.0.0.1"}

    assert callable_addresses("name", [link_local, loopback]) == [loopback]
    with pytest.raises(Unreachable):
        callable_addresses("name", [link_local])


@pytest.mark.parametrize(
    ("host", "allowed"),
    [
        ("api.example.com", True),
        ("API.Example.com.:8443", True),
        ("a.corp.example", True),
        ("10.1.2.3", True),
        ("api.example.com.other.example", False),
        ("notcorp.example", False),
        ("11.1.2.3", False),
    ],
)
def test_the_operators_list_of_hosts(monkeypatch, host, allowed):
    monkeypatch.setenv("EVALSITE_TARGET_HOSTS", "api.example.com, *.corp.example,10.0.0.0/8")

    assert (address_problem(f"https://{host}/v1") is None) == allowed


@pytest.mark.parametrize(
    ("fields", "key"),
    [
        ({"url": ""}, "url"),
        *(
            ({"url": url}, "url")
            for url in ("localhost:8000", "file:///x", "http://", "http://a b")
        ),
        *(({"url": url}, "url") for url in ("http://h:port", "http://[", "http://h/v1/../x")),
        ({"url": "http://${{host}}/v1"}, "url"),
        ({"url": f"http://me:{KEY}@h/v1"}, "url"),
        ({"api_key_env": KEY}, "api_key_env"),
        ({"api_key_env": "gsk_" + "aB1" * 10}, "api_key_env"),
        ({"headers": {"X-Own": KEY}, "api_key_header": "x-own"}, "headers"),
        ({"headers": {"Host": "other"}}, "headers"),
        ({"command": ["tool"]}, "command"),
        ({"protocol": "mcp", "kind": "model"}, "kind"),
    ],
)
def test_a_mistake_names_its_key_and_quotes_no_secret(fields, key):
    (problem,) = check_spec(spec_of(**{"url": URL, **fields}))

    assert problem.path[0] == key and KEY not in problem.message


def test_the_list_of_hosts_is_checked_again_on_sending(project, monkeypatch):
    target = save(project)
    monkeypatch.setenv("EVALSITE_TARGET_HOSTS", "api.example.com")

    with pytest.raises(InvalidInput, match="EVALSITE_TARGET_HOSTS"):
        credential_of(target)


@pytest.mark.parametrize(
    ("url", "kept"),
    [
        (f"{URL}/", True),
        ("http://127.0.0.1:8001/v1", False),
        ("https://127.0.0.1:8000/v1", False),
        ("http://127.0.0.1:8000/v2", False),
        (f"{URL}?via=other", False),
    ],
)
def test_changing_the_address_drops_the_key_and_the_forwarding_of_tokens(project, url, kept):
    target = save(project, key=KEY)
    Target.objects.update(forward_token=True)

    save(project, target, url=url, model="other")

    target.refresh_from_db()
    assert (credential_of(target) == KEY, target.forward_token) == (kept, kept)


def test_a_stale_edit_cannot_carry_a_newer_key_to_an_old_address(project):
    stale = save(project)
    save(project, Target.objects.get(), url="http://127.0.0.1:9000/v1", key=KEY)

    assert credential_of(save(project, stale)) is None


def test_a_run_takes_todays_key_but_never_to_yesterdays_address(project):
    target = save(project, key="the-first-key")
    frozen = target.freeze()

    save(project, target, key=KEY)
    assert open_endpoint(frozen).credential == KEY

    save(project, target, url="http://127.0.0.1:9000/v1", key="the-third-key")
    with pytest.raises(InvalidInput, match="address has changed"):
        open_endpoint(frozen)


def test_keys_survive_a_rotation_of_the_encryption_key(project, settings):
    settings.ENCRYPTION_KEYS = ["old"]
    target = save(project, key=KEY)

    settings.ENCRYPTION_KEYS = ["new", "old"]
    assert credential_of(target) == KEY

    settings.ENCRYPTION_KEYS = ["new"]
    with pytest.raises(InvalidInput, match="Enter it again"):
        credential_of(target)


def test_the_callers_token_is_sent_only_where_the_operator_allows(project):
    target = save(project, key=KEY, api_key_header="Api-Key")
    assert credential_of(target, caller_token="own-token") == KEY

    Target.objects.update(forward_token=True)
    endpoint = open_endpoint(target.freeze(), caller_token="own-token")
    assert endpoint.credential_headers() == {"authorization": "Bearer own-token"}
    assert credential_of(target) == KEY
    assert credential_of(duplicate_target(target, actor="t"), caller_token="own-token") == KEY


@pytest.mark.parametrize("way", ["setting", "local"])
def test_a_variable_goes_only_to_its_address_and_for_its_project(
    project, other_project, monkeypatch, way
):
    monkeypatch.setenv("MODEL_KEY", KEY)
    with pytest.raises(InvalidInput, match=f"default:MODEL_KEY={URL}"):
        save(project, api_key_env="MODEL_KEY")

    if way == "setting":
        monkeypatch.setenv("EVALSITE_TARGET_VARIABLES", f"default:MODEL_KEY={URL}")
    else:
        save(project, name="from a file", api_key_env="MODEL_KEY", local=True)
    target = save(project, api_key_env="MODEL_KEY", url=f"{URL}/team")
    assert credential_of(target) == KEY

    for place, variable, url in [
        (other_project, "MODEL_KEY", URL),
        (project, "OTHER_KEY", URL),
        (project, "MODEL_KEY", f"{URL}0"),
        (project, "MODEL_KEY", "http://127.0.0.1:8001/v1"),
    ]:
        with pytest.raises(InvalidInput, match="has not allowed"):
            save(place, name="another", api_key_env=variable, url=url)

    monkeypatch.delenv("EVALSITE_TARGET_VARIABLES", raising=False)
    VariableGrant.objects.all().delete()
    with pytest.raises(InvalidInput, match="has not allowed"):
        credential_of(target)


def test_an_unset_variable_is_named(project):
    with pytest.raises(InvalidInput, match="UNSET_KEY is not set"):
        credential_of(save(project, api_key_env="UNSET_KEY", local=True))


def test_only_the_local_command_line_sets_a_command(project, tmp_path):
    def save_command(command, existing, local, **fields):
        spec = spec_of(protocol="mcp", command=command, **fields)
        options = {"existing": existing, "local": local, "folder": tmp_path}
        return save_inline_target(project, spec, actor="t", **options)

    with pytest.raises(InvalidInput, match="local CLI"):
        save_command(["tool"], None, False)
    target = save_command(["tool"], None, True)
    frozen = save_command(["tool"], target, False, version="2").freeze()
    assert open_endpoint(frozen).folder == str(tmp_path)

    for change in ({"command": ["tool", "-x"]}, {"command": ["tool"], "env": ["HOME"]}):
        with pytest.raises(InvalidInput, match="local CLI"):
            save_command(existing=target, local=False, **change)
    save_command(["other"], target, True)
    with pytest.raises(InvalidInput, match="command has changed"):
        open_endpoint(frozen)
