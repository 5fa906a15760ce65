"""One model server over HTTP: which faults to retry, and which stop the run."""

import random
import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import TypeVar
from urllib.parse import urlsplit

import aiohttp
import anyio
import msgspec

from sequent_runtime.errors import InfrastructureError, UserError
from sequent_runtime.models.base import ContextFull
from sequent_runtime.progress import Progress

Result = TypeVar("Result")

_FIRST_DELAY, _LONGEST_DELAY = 0.25, 20.0
_PROBE_SECONDS = 15
_REPLY_SECONDS = 3600  # A long turn behind a long queue sends nothing until it is done.
_KEEP_ALIVE_SECONDS = 4  # SGLang closes an idle connection after 5.
_OVERFLOW = re.compile(
    r"context[ _](length|window|size)|maximum allowed length|prompt is too long"
    r"|max_\w*tokens\W* is too large",
    re.I,
)
_ABOUT_THE_TEXT = re.compile(r"content[ _](filter|policy|management)|moderation|flagged", re.I)


class Transient(Exception):
    def __init__(self, message: str, wait: float = 0) -> None:
        super().__init__(message)
        self.wait = wait


class Rejected(UserError):
    """The server understood a request and will never accept it."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class Server:
    def __init__(
        self,
        url: str,
        session: aiohttp.ClientSession,
        key: str,
        key_variable: str,
        patience: float,
        progress: Progress,
    ) -> None:
        self.root = _checked(url).rstrip("/").removesuffix("/v1")
        # Some hosts have their own version in the path, such as /v1beta/openai.
        own_version = self.root == url.rstrip("/") and re.search(r"/v\d", urlsplit(url).path)
        self.openai_path = "" if own_version else "/v1"
        self.load = 0
        self._session, self._patience, self._progress = session, patience, progress
        self._key, self._key_variable = key, key_variable
        self._headers = {"Content-Type": "application/json"} | (
            {"Authorization": f"Bearer {key}"} if key else {}
        )
        self._has_answered = False

    async def probe(self, path: str, kind: type[Result], body: object = None) -> Result | None:
        """Ask before a run starts. None if the server has no such page."""

        def read(reply: bytes) -> Result | None:
            try:
                return msgspec.json.decode(reply, type=kind)
            except msgspec.DecodeError:
                return None

        try:
            with anyio.fail_after(_PROBE_SECONDS):
                return await self._with_retries(
                    path, lambda: body, read, patience=_PROBE_SECONDS / 3, probing=True
                )
        except TimeoutError:
            raise UserError(f"{self.root} did not answer within {_PROBE_SECONDS} s. Check the URL") from None
        except Rejected as rejection:
            if rejection.status in (401, 403):
                raise
        except InfrastructureError as error:
            raise UserError(str(error)) from None
        return None

    async def generate(
        self, path: str, body: Callable[[], object], read: Callable[[bytes], Result]
    ) -> Result:
        """`body` is built for each try. `read` raises `Transient` for a reply to ask for again."""
        self.load += 1
        try:
            result = await self._with_retries(path, body, read, patience=self._patience)
        except Rejected as rejection:
            if _OVERFLOW.search(str(rejection)) and rejection.status in (400, 413, 422):
                raise ContextFull from None
            # Once some requests have worked, a bad one is that episode's trouble and not the run's.
            if rejection.status in (400, 413, 422) and (
                self._has_answered or _ABOUT_THE_TEXT.search(str(rejection))
            ):
                raise InfrastructureError(str(rejection)) from None
            raise
        finally:
            self.load -= 1
        self._has_answered = True
        return result

    async def _with_retries(
        self,
        path: str,
        body: Callable[[], object],
        read: Callable[[bytes], Result],
        *,
        patience: float,
        probing: bool = False,
    ) -> Result:
        waited, delay = 0.0, _FIRST_DELAY
        while True:
            try:
                return read(await self._request(path, body()))
            except Transient as transient:
                fault = transient
            except msgspec.DecodeError as error:
                fault = Transient(f"an unreadable reply ({error})")
            except (aiohttp.ClientError, TimeoutError) as error:
                if probing and isinstance(error, aiohttp.ClientConnectorError):
                    raise UserError(
                        f"cannot reach {self.root}: {error.os_error}. Check the URL and the server"
                    ) from None
                fault = Transient(f"{type(error).__name__}: {error}")
            message = self._redact(f"{self.root}{path}: {fault}")
            if waited >= patience:
                raise InfrastructureError(message)
            self._progress.retried(message)
            pause = max(min(fault.wait, patience), delay * random.uniform(0.5, 1))
            await anyio.sleep(pause)
            waited, delay = waited + pause, min(2 * delay, _LONGEST_DELAY)

    async def _request(self, path: str, body: object) -> bytes:
        method, data = ("GET", None) if body is None else ("POST", msgspec.json.encode(body))
        del body  # A long prompt as a list of ints is large, and the wait is long.
        async with self._session.request(
            method, self.root + path, data=data, headers=self._headers, allow_redirects=False
        ) as response:
            reply, status = await response.read(), response.status
        if status == 200:
            return reply
        said = f"HTTP {status}: {self._redact(reply.decode(errors='replace')).strip()[:500]}"
        if (
            (status in (408, 409, 425, 429) or status >= 500)
            and status != 501
            and b"insufficient_quota" not in reply
        ):
            wait = response.headers.get("Retry-After", "")
            raise Transient(said, float(wait) if re.fullmatch(r"[0-9]+(\.[0-9]+)?", wait) else 0)
        advice = ""
        if status in (401, 403):
            advice = f" The API key in ${self._key_variable} is {'wrong' if self._key else 'not set'}."
        elif status in (404, 405) or status < 400:
            advice = " Check the URL, --api and the model's name."
        raise Rejected(f"{self.root}{path} answered {said}{advice}", status)

    def _redact(self, text: str) -> str:
        return text.replace(self._key, "[key]") if self._key else text


def _checked(url: str) -> str:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        valid = False
    if "@" in url or "?" in url:
        raise UserError("a server's URL takes no password or query: put the key in the environment")
    if not valid:
        raise UserError(f"{url!r} is not a URL such as http://127.0.0.1:30000")
    return url


@asynccontextmanager
async def open_session() -> AsyncIterator[aiohttp.ClientSession]:
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEP_ALIVE_SECONDS),
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=60, sock_read=_REPLY_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
    ) as session:
        yield session
