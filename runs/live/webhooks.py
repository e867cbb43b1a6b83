"""Signed messages about alarms and scheduled runs, as Standard Webhooks describes them."""

import asyncio
import base64
import hmac
import secrets
import time
import uuid
from datetime import timedelta
from html import escape
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.db import transaction
from django.utils import timezone
from yarl import URL

from evalsite.core.targets.addresses import address_problem
from evalsite.core.targets.calls import ConnectionBroke
from evalsite.core.targets.failures import retry_after
from evalsite.core.targets.requests import COMMON_HEADERS
from evalsite.core.targets.transport import Request, Transport
from evalsite.errors import InvalidInput, Problem
from evalsite.jsontext import to_json
from evalsite.targets import grants
from evalsite.targets.opening import check_consent
from evalsite.targets.secrets import decrypt, encrypt
from runs.live.models import Delivery, Monitor, Webhook
from runs.models import RunConfig
from runs.services.configs import save_config

TIMEOUT_S = 10
RETRY_AFTER_S = (2, 10, 60, 300, 1800, 7200, 21_600, 43_200)
SECRET_PREFIX = "whsec_"
Owner = Monitor | RunConfig


def webhook_of(owner: Owner) -> Webhook | None:
    return Webhook.objects.filter(**_link(owner)).first()


def _link(owner: Owner) -> dict[str, Any]:
    return {"monitor" if isinstance(owner, Monitor) else "config": owner}


def described(owner: Owner) -> dict[str, Any] | None:
    hook = None if owner._state.adding else webhook_of(owner)
    return {"url": f"{hook.origin}/…", "error": hook.error or None} if hook else None


def set_webhook(owner: Owner, given: dict[str, Any] | None, *, local: bool = False) -> str | None:
    """`given` has `url`, and may have `secret`. Gives the secret, if one was made now."""
    hook, url = webhook_of(owner), str((given or {}).get("url") or "").strip()
    if not (given and url):
        Webhook.objects.filter(**_link(owner)).delete()
        return None
    secret = given.get("secret")
    if secret and not _key_in(secret):
        raise InvalidInput(Problem(f"After {SECRET_PREFIX} comes base64.", ("webhook", "secret")))
    if not (hook and url == f"{hook.origin}/…"):  # which is how it is shown
        public_only = not local and grants.is_shared()
        if problem := _address_problem(url, public_only):
            raise InvalidInput(Problem(problem, ("webhook", "url")))
        hook = hook or Webhook(project=owner.project, **_link(owner))
        hook.encrypted_url, hook.public_only, hook.error = encrypt(url), public_only, ""
        hook.origin = "{0.scheme}://{0.netloc}".format(urlsplit(url))[:300]
    made = None
    if not (secret or hook.encrypted_secret):
        secret = made = SECRET_PREFIX + base64.b64encode(secrets.token_bytes(24)).decode()
    if secret:
        hook.encrypted_secret = encrypt(secret)
    hook.save()
    return made


@transaction.atomic
def save_with_webhook(
    config: RunConfig, *, actor: str, local: bool = False, **values: Any
) -> str | None:
    """As `save_config`, with a `webhook` among the values. Gives any new secret."""
    save_config(config, **{k: v for k, v in values.items() if k != "webhook"}, actor=actor)
    return set_webhook(config, values["webhook"], local=local) if "webhook" in values else None


def _address_problem(url: str, public_only: bool) -> str | None:
    problem = "It is too long." if len(url) > 2000 else address_problem(url)
    return problem or next((each.message for each in check_consent(url) if public_only), None)


def _key_in(secret: str) -> bytes:
    if not secret.startswith(SECRET_PREFIX):
        return secret.encode(errors="replace")
    try:
        return base64.b64decode(secret.removeprefix(SECRET_PREFIX), validate=True)
    except ValueError:
        return b""


def notify(owner: Owner, event: str, text: str, path: str, facts: dict[str, Any]) -> None:
    """Queues a message, in the caller's transaction. `path` is a page of the project."""
    if not (hook := webhook_of(owner)):
        return
    site = getattr(settings, "PUBLIC_URL", "") or ""
    url = f"{site.rstrip('/')}/p/{owner.project.name}/{path}" if site else None
    # Slack shows `text`, in which `<…>` would be a link or a mention.
    shown = f"{escape(text, quote=False)} {url or ''}".strip()
    body = {"text": shown, "event": event, "project": owner.project.name, "url": url, **facts}
    Delivery.objects.create(webhook=hook, message_id=f"msg_{uuid.uuid4().hex}", body=to_json(body))


def deliver(delivery_id: int) -> None:
    """One attempt. The receiver may get a message twice, under the same `webhook-id`."""
    delivery = Delivery.objects.select_related("webhook").filter(pk=delivery_id).first()
    if delivery is None:
        return
    error, wait = _attempt(delivery)
    rows = Delivery.objects.filter(pk=delivery_id)
    with transaction.atomic():
        Webhook.objects.filter(pk=delivery.webhook_id).update(error=error)
        if wait is None or delivery.tries >= len(RETRY_AFTER_S):
            rows.delete()
        else:
            seconds = min(max(wait, RETRY_AFTER_S[delivery.tries]), RETRY_AFTER_S[-1])
            rows.update(
                tries=delivery.tries + 1, due_at=timezone.now() + timedelta(seconds=seconds)
            )


def _attempt(delivery: Delivery) -> tuple[str, float | None]:
    """What went wrong, and the least to wait if another attempt is worthwhile."""
    hook = delivery.webhook
    url, secret = decrypt(hook.encrypted_url), decrypt(hook.encrypted_secret)
    if url is None or secret is None:
        return "It was stored under another encryption key. Enter it again.", 0
    if problem := _address_problem(url, hook.public_only):
        return problem, 0
    at = str(int(time.time()))
    signed = f"{delivery.message_id}.{at}.{delivery.body}".encode()
    signature = base64.b64encode(hmac.digest(_key_in(secret), signed, "sha256")).decode()
    headers = COMMON_HEADERS | {
        "content-type": "application/json",
        "webhook-id": delivery.message_id,
        "webhook-timestamp": at,
        "webhook-signature": f"v1,{signature}",
    }
    request = Request("POST", URL(url), headers, delivery.body.encode())
    try:
        status, wait = asyncio.run(_post(request, hook.public_only and not grants.is_allowed(url)))
    except (ConnectionBroke, TimeoutError) as error:
        return f"It could not be reached: {str(error) or 'no reply in time'}.", 0
    if status < 300:
        return "", None
    return f"It answered HTTP {status}.", (wait or 0) if status >= 500 or status in (
        408,
        429,
    ) else None


async def _post(request: Request, public_only: bool) -> tuple[int, float | None]:
    transport = Transport(str(request.url), connections=1, public_only=public_only)
    try:
        async with asyncio.timeout(TIMEOUT_S):
            response = await transport.send(request)
            response.close()
            return response.status, retry_after(response.headers)
    finally:
        await transport.close()
