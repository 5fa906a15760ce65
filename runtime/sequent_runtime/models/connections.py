"""The HTTP connections of a run."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import count

import aiohttp

_REPLY_SECONDS = 3600  # A long turn behind a long queue sends nothing until it is done.
_KEEP_ALIVE_SECONDS = 4  # SGLang closes an idle connection after 5.
_EPISODES_A_POOL, _MOST_POOLS = 1024, 20


class Connections:
    """Several pools that expire at different moments, since closing thousands at once stalls the loop."""

    def __init__(self) -> None:
        self.pools: list[aiohttp.ClientSession] = []
        self._turns = count()

    def session(self, episodes: int) -> aiohttp.ClientSession:
        while len(self.pools) <= min(episodes // _EPISODES_A_POOL, _MOST_POOLS - 1):
            keep_alive = _KEEP_ALIVE_SECONDS - 0.13 * len(self.pools)
            self.pools.append(
                aiohttp.ClientSession(
                    connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=keep_alive),
                    timeout=aiohttp.ClientTimeout(total=None, sock_connect=60, sock_read=_REPLY_SECONDS),
                    cookie_jar=aiohttp.DummyCookieJar(),
                )
            )
        return self.pools[next(self._turns) % len(self.pools)]


@asynccontextmanager
async def open_connections() -> AsyncIterator[Connections]:
    connections = Connections()
    try:
        yield connections
    finally:
        for pool in connections.pools:
            await pool.close()
