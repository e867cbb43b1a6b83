"""Keeps one token for all the lanes, loops and threads of a process. It is never stored."""

import asyncio
import threading
import time
from functools import lru_cache

from evalsite.core.targets.auth.login import Login
from evalsite.core.targets.calls import CallError

LONGEST_MARGIN_S = 300
# A slow call may still echo a token that has been replaced since.
REMEMBERED = 8


class Tokens:
    def __init__(self, login: Login) -> None:
        self.login = login
        self.recent: tuple[str, ...] = ()
        self._token = ""
        self._renew_at = self._expires_at = self._failed_at = 0.0
        self._failure: CallError | None = None
        self._lock = threading.Lock()

    async def current(self) -> str:
        if (now := time.time()) < self._renew_at:
            return self._token
        if now < self._expires_at and self._lock.locked():
            return self._token  # Another lane is renewing it.
        return await asyncio.to_thread(self._renewed, now)

    def refused(self, token: str) -> None:
        """Many lanes say so of one token, and it is renewed once."""
        if token == self._token:
            self._renew_at = self._expires_at = 0

    def _renewed(self, asked_at: float) -> str:
        from evalsite.core.targets.auth.issuers import issue  # loads requests

        with self._lock:
            if time.time() < self._renew_at:
                return self._token
            if self._failure is None or self._failed_at < asked_at:
                try:
                    self._keep(time.time(), *issue(self.login))
                    return self._token
                except CallError as error:
                    self._failure, self._failed_at = error, time.time()
            if time.time() < self._expires_at:
                return self._token
            raise CallError(**vars(self._failure))

    def _keep(self, asked_at: float, token: str, lifetime: float) -> None:
        self.recent = (token, *self.recent)[:REMEMBERED]
        self._token, self._expires_at = token, asked_at + lifetime
        self._renew_at = self._expires_at - min(LONGEST_MARGIN_S, lifetime / 4)


tokens_for = lru_cache(maxsize=256)(Tokens)
