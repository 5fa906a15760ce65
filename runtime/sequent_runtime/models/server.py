"""One model server over HTTP: requests, retries, and whether it is up."""

import random
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from typing import Any, TypeVar
from urllib.parse import urlsplit

import aiohttp
import anyio
import msgspec

from sequent_runtime.errors import InfrastructureError, UserError
from sequent_runtime.models.base import ContextFull, ModelSettings
from sequent_runtime.models.connections import Connections
from sequent_runtime.models.replies import Rejected, Transient, Unreachable, fault
from sequent_runtime.monitoring.progress import Progress
from sequent_runtime.scheduling.lanes import Lane, LaneDown
from sequent_runtime.tasks import Pace

Result = TypeVar("Result")
Body = dict[str, Any]

_FIRST_DELAY, _LONGEST_DELAY = 0.25, 20.0
_PROBE_SECONDS = 15
_FAULTS_UNTIL_DOWN = 3


@dataclass
class Client:
    """What a run's servers share."""

    connections: Connections
    settings: ModelSettings
    key: str = field(repr=False)
    progress: Progress
    pace: Pace = field(default_factory=Pace)


class Server:
    def __init__(self, url: str, client: Client) -> None:
        self.root = _checked(url).rstrip("/").removesuffix("/v1")
        # Some hosts have their own version in the path, such as /v1beta/openai.
        own_version = self.root == url.rstrip("/") and re.search(r"/v\d", urlsplit(url).path)
        self.openai_path = "" if own_version else "/v1"
        self.name = urlsplit(url).netloc
        self.lanes: list[Lane] = []
        self.up = True
        self.successes = 0
        self.abandoned: list[str] = []
        """The `rid` of each request that the server may still be working on for no one."""
        self._client = client
        self._waits: set[anyio.CancelScope] = set()
        self._headers = {"Content-Type": "application/json"}
        if client.key:
            self._headers["Authorization"] = f"Bearer {client.key}"

    def mark(self, *, up: bool) -> None:
        self.up = up
        for lane in self.lanes:
            lane.up = up

    def give_up_waiting(self) -> None:
        """For a server that went silent and closed no connection."""
        self.mark(up=False)
        for wait in self._waits:
            wait.cancel()

    async def ask(self, path: str, kind: type[Result], body: Body | None = None) -> Result | None:
        """One try. None if the server has no such page, and `Transient` if it cannot say."""
        with anyio.move_on_after(_PROBE_SECONDS):
            try:
                return msgspec.json.decode(await self._request(path, body), type=kind)
            except msgspec.DecodeError:
                return None
            except Rejected as rejection:
                if rejection.status in (401, 403):
                    raise
                return None
        raise Unreachable(f"no answer within {_PROBE_SECONDS} s")

    async def probe(
        self, path: str, kind: type[Result], body: Body | None = None, *, needed: bool = False
    ) -> Result | None:
        """Ask before a run starts, when a server that is not there is the user's mistake."""
        for delay in (1, 2, 4, 8):
            try:
                return await self.ask(path, kind, body)
            except Unreachable as error:
                raise UserError(f"cannot reach {self.root}: {error}. Check the URL and the server") from None
            except Transient as error:
                message = f"{self.root}{path}: {error}"
            await anyio.sleep(delay * _FIRST_DELAY)
        if needed:
            raise UserError(message)
        return None

    async def tell(self, path: str, body: Body, key: str) -> None:
        """A request whose failure costs nothing. `key` stands in for the usual one."""
        with anyio.move_on_after(_PROBE_SECONDS / 5), suppress(Transient, Rejected):
            await self._request(path, body, {"Authorization": f"Bearer {key}"} if key else {})

    async def command(self, path: str, body: Body, key: str) -> bytes:
        """A request that must succeed, however long it takes."""
        try:
            return await self._request(path, body, {"Authorization": f"Bearer {key}"} if key else {})
        except Transient as error:
            raise InfrastructureError(f"{self.root}{path}: {error}") from None

    async def generate(
        self, lane: Lane, path: str, body: Callable[[], Body], read: Callable[[bytes], Result]
    ) -> Result:
        """`body` is built for each try. `read` raises `Transient` for a reply to ask for again."""
        settings, waited, delay, successes = self._client.settings, 0.0, _FIRST_DELAY, self.successes
        message = f"{self.root} is down"
        for tries in count(1):
            if not self.up:
                break
            try:
                return await self._try(lane, path, body, read)
            except Transient as error:
                message, wait, busy = f"{self.root}{path}: {error}", error.wait, error.busy
                failing = tries >= _FAULTS_UNTIL_DOWN and self.successes == successes and not busy
                gone = isinstance(error, Unreachable) or (failing and len(settings.servers) > 1)
            if busy:
                lane.refused()
                if self.successes > successes:  # Others get through, so this one's turn will come.
                    waited, successes = 0, self.successes
            if not gone and waited >= settings.retry_seconds:
                raise InfrastructureError(message)
            self._client.progress.retried(message)
            if gone:
                self.mark(up=False)
                break
            pause = max(min(wait, settings.retry_seconds), delay * random.uniform(0.5, 1))
            await anyio.sleep(pause)
            waited, delay = waited + pause, min(2 * delay, _LONGEST_DELAY)
        raise LaneDown(message)

    async def _try(
        self, lane: Lane, path: str, body: Callable[[], Body], read: Callable[[bytes], Result]
    ) -> Result:
        lane.requests += 1
        try:
            with anyio.CancelScope() as wait:
                self._waits.add(wait)
                reply = await self._request(path, body())
        except Rejected as rejection:
            if rejection.is_overflow:
                raise ContextFull from None
            # Once some requests have worked, a bad one is that episode's trouble and not the run's.
            if rejection.blames_the_text or (rejection.blames_the_request and self.successes):
                raise InfrastructureError(str(rejection)) from None
            raise
        finally:
            lane.requests -= 1
            self._waits.discard(wait)
        if wait.cancelled_caught:
            raise Unreachable("it has stopped answering")
        await self._client.pace.wait()
        try:
            result = read(reply)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise Transient(f"an unreadable reply ({error})") from None
        self.successes += 1
        return result

    async def _request(self, path: str, body: Body | None, headers: dict[str, str] | None = None) -> bytes:
        method, data = ("GET", None) if body is None else ("POST", msgspec.json.encode(body))
        unanswered = body.get("rid") if body and "input_ids" in body else None
        del body  # A long prompt as a list of ints is large, and the wait is long.
        url, headers = self.root + path, self._headers | (headers or {})
        session = self._client.connections.session(self._client.progress.in_flight["generating"])
        try:
            async with session.request(
                method, url, data=data, headers=headers, allow_redirects=False
            ) as response:
                reply, unanswered = await response.read(), None
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            unanswered = None
            raise Unreachable(str(getattr(error, "os_error", error))) from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Transient(self._redact(f"{type(error).__name__}: {error}")) from None
        finally:
            if unanswered:
                self.abandoned.append(unanswered)
        if response.status == 200:
            return reply
        state = "wrong" if self._client.key else "not set"
        raise fault(
            url,
            response.status,
            self._redact(reply.decode(errors="replace")),
            response.headers.get("Retry-After", ""),
            f"The API key in ${self._client.settings.api_key_env} is {state}.",
        )

    def _redact(self, text: str) -> str:
        return text.replace(self._client.key, "[key]") if self._client.key else text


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
