"""Asks for a token, in each kind of `auth`. This blocks."""

import json
import os
import shlex
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC
from typing import Any

import jwt
import requests

from evalsite.core.targets.auth.guarded import guarded_session
from evalsite.core.targets.auth.login import Login
from evalsite.core.targets.calls import CallError, ConnectionBroke, Unreachable
from evalsite.core.targets.failures import excerpt
from evalsite.core.targets.network import trusting

COMMAND_TIMEOUT_S = 60
UNKNOWN_LIFETIME_S = 300
AZURE_SCOPE = "https://cognitiveservices.azure.com/.default"
GOOGLE_SCOPE = "https://www.googleapis.com/auth/cloud-platform"
_LIBRARIES = {"azure": "azure-identity", "google": "google-auth", "aws": "botocore"}

# A token, and the seconds that it lasts.
Issued = tuple[str, float]


def issue(login: Login) -> Issued:
    kind = login.auth.type
    session, faults = guarded_session(public_only=login.public_only)
    if login.secret is None:  # The operator's own set-up, which may ask a metadata service.
        session = trusting(requests.Session())
    try:
        with session:
            token, lifetime = _ISSUERS[kind](login, session)
    except ImportError:
        raise _refused(f"`type: {kind}` needs `pip install {_LIBRARIES[kind]}`.") from None
    except CallError:
        raise
    except Exception as error:  # Each library wraps a failed call in errors of its own.
        raise _failure(faults[-1] if faults else error) from None
    if not (isinstance(token, str) and token and token.isascii() and token.isprintable()):
        raise _refused("the answer holds no token.")
    return token, lifetime


def _failure(error: Exception) -> CallError:
    if isinstance(error, Unreachable) or not isinstance(error, ConnectionBroke):
        return _refused(excerpt(str(error)))
    return CallError("unreachable", f"No token for the target: {error}.", retryable=True)


def _refused(reason: str) -> CallError:
    return CallError("auth", f"No token for the target: {reason}", fatal=True)


def _oauth2(login: Login, session: requests.Session) -> Issued:
    auth, secret = login.auth, login.secret or ""
    asked = {"grant_type": "client_credentials", "scope": auth.scope, "audience": auth.audience}
    form = {name: value for name, value in asked.items() if value}
    # The standard says Basic, and some servers read only the form.
    reply = session.post(auth.token_url, form, auth=(auth.client_id, secret))
    if reply.status_code in (400, 401, 403):
        client = {"client_id": auth.client_id, "client_secret": secret}
        reply = session.post(auth.token_url, form | client)
    answer = _object_in(reply.text)
    if reply.status_code != 200:
        said = " ".join(str(answer.get(key) or "") for key in ("error", "error_description"))
        raise _refused(f"{auth.token_url} answered HTTP {reply.status_code}. {excerpt(said)}")
    return _issued(answer)


def _object_in(text: str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(answer := json.loads(text), dict):
            return answer
    return {}


def _issued(answer: dict[str, Any]) -> Issued:
    token: Any = answer.get("access_token") or answer.get("accessToken") or answer.get("token")
    claims: dict[str, Any] = {}
    with suppress(jwt.PyJWTError):
        claims = jwt.decode(token, options={"verify_signature": False})
    ends = [(answer.get("expires_in"), 0.0)]
    ends += [(end, time.time()) for end in (answer.get("expires_on"), claims.get("exp"))]
    for end, now in ends:
        with suppress(TypeError, ValueError):
            if (lifetime := float(end or "") - now) > 0:
                return token, lifetime
    return token, UNKNOWN_LIFETIME_S


def _azure(login: Login, session: requests.Session) -> Issued:
    from azure.core.pipeline.transport import RequestsTransport
    from azure.identity import ClientSecretCredential, DefaultAzureCredential

    auth = login.auth
    options: dict[str, Any] = {
        "transport": RequestsTransport(session=session, session_owner=False),
        "disable_instance_discovery": True,
        "retry_total": 0,
    }
    # A new one each time, since it would give a token that was refused again from its cache.
    credential: Any
    if login.secret:
        credential = ClientSecretCredential(auth.tenant_id, auth.client_id, login.secret, **options)
    else:
        chosen = {"managed_identity_client_id": auth.client_id} if auth.client_id else {}
        credential = DefaultAzureCredential(**options, **chosen)
    token = credential.get_token(auth.scope or AZURE_SCOPE)
    return token.token, token.expires_on - time.time()


def _google(login: Login, session: requests.Session) -> Issued:
    import google.auth
    from google.auth.transport.requests import Request
    from google.oauth2.service_account import Credentials

    scopes, request = (login.auth.scope or GOOGLE_SCOPE).split(), Request(session)
    if login.secret:
        # Never another kind of file: those can name a program to run, or a file to send.
        try:
            credentials = Credentials.from_service_account_info(
                _object_in(login.secret), scopes=scopes
            )
        except ValueError:
            raise _refused("the key is not a service account's JSON key.") from None
    else:
        credentials, _ = google.auth.default(scopes=scopes, request=request)
    credentials.refresh(request)
    if credentials.expiry is None:
        return credentials.token, UNKNOWN_LIFETIME_S
    return credentials.token, credentials.expiry.replace(tzinfo=UTC).timestamp() - time.time()


def _aws(login: Login, session: requests.Session) -> Issued:
    """What stands for the token is the keys to sign with."""
    import botocore.session

    if login.secret:
        if ":" not in login.secret:
            raise _refused("write the key as ACCESS_KEY_ID:SECRET_ACCESS_KEY.")
        return login.secret, UNKNOWN_LIFETIME_S
    if (found := botocore.session.Session().get_credentials()) is None:
        raise _refused("this machine has no AWS credentials.")
    keys = found.get_frozen_credentials()
    parts = (keys.access_key, keys.secret_key, keys.token)
    return ":".join(filter(None, parts)), UNKNOWN_LIFETIME_S


def _command(login: Login, session: requests.Session) -> Issued:
    shown = f"`{shlex.join(login.auth.command)}`"
    try:
        done = subprocess.run(
            login.auth.command,
            cwd=login.folder or None,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=COMMAND_TIMEOUT_S,
        )
    except OSError as error:
        raise _refused(f"{shown} can't be started: {os.strerror(error.errno or 0)}.") from None
    if done.returncode:
        last_line = excerpt(done.stderr.strip().rpartition("\n")[2])
        raise _refused(f"{shown} exited with {done.returncode}. {last_line}")
    return _issued(_object_in(done.stdout) or {"token": done.stdout.strip()})


_ISSUERS: dict[str, Callable[[Login, requests.Session], Issued]] = {
    "oauth2": _oauth2,
    "azure": _azure,
    "google": _google,
    "aws": _aws,
    "command": _command,
}
