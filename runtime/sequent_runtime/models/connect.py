"""From a user's settings to an open model."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio
import msgspec

from sequent_runtime.errors import UserError, require_train_extra
from sequent_runtime.models.base import Model, ModelSettings, Sampling
from sequent_runtime.models.chat import ChatModel
from sequent_runtime.models.connections import open_connections
from sequent_runtime.models.replies import Transient
from sequent_runtime.models.server import Client, Server
from sequent_runtime.monitoring.progress import Progress
from sequent_runtime.tasks import background

_LOOK_SECONDS, _LONGEST_REST = 0.25, 30


class _Card(msgspec.Struct):
    id: str
    owned_by: str | None = None


class _Listing(msgspec.Struct):
    data: list[_Card]


@asynccontextmanager
async def open_model(settings: ModelSettings, sampling: Sampling, progress: Progress) -> AsyncIterator[Model]:
    if not settings.servers:
        if not settings.model:
            raise UserError("name a server with --server, or a model to run in this process with --model")
        require_train_extra("A model in this process")
        from sequent_runtime.models.embedded import open_embedded

        async with open_embedded(settings.model, sampling, settings.chat_template) as model:
            yield model
        return
    async with open_servers(settings, progress) as servers, background() as tasks:
        cards = [await _served_model(server, settings.model) for server in servers]
        name = cards[0].id
        if any(card.id != name for card in cards):
            raise UserError(f"the servers have different models: {', '.join(card.id for card in cards)}")
        for server in servers:
            tasks.start_soon(_bring_back, server, name)
        if settings.api == "sglang" or (
            not settings.api and all(card.owned_by == "sglang" for card in cards)
        ):
            from sequent_runtime.models.sglang import open_sglang

            async with open_sglang(name, servers, sampling, settings) as model:
                yield model
        else:
            yield ChatModel(name, servers, sampling)


@asynccontextmanager
async def open_servers(settings: ModelSettings, progress: Progress) -> AsyncIterator[list[Server]]:
    key = os.environ.get(settings.api_key_env, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise UserError(f"the API key in ${settings.api_key_env} has a character that a key cannot have")
    async with open_connections() as connections:
        client = Client(connections, settings, key, progress)
        servers = (Server(url, client) for url in settings.servers)
        yield list({server.root: server for server in servers}.values())


async def _served_model(server: Server, wanted: str | None) -> _Card:
    listing = await server.probe(f"{server.openai_path}/models", _Listing, needed=True)
    return _choose(server, listing, wanted)


async def _bring_back(server: Server, name: str) -> None:
    """Mark a server as up when it answers again, unless it has come back with another model."""
    rest, successes = _LOOK_SECONDS, 0
    while True:
        await anyio.sleep(_LOOK_SECONDS)
        if server.up:
            continue
        await anyio.sleep(rest)
        try:
            _choose(server, await server.ask(f"{server.openai_path}/models", _Listing), name)
        except Transient:
            continue
        # One that lists its model and fails every turn is tried less and less often.
        rest = min(2 * rest, _LONGEST_REST) if server.successes == successes else _LOOK_SECONDS
        successes = server.successes
        server.mark(up=True)


def _choose(server: Server, listing: _Listing | None, wanted: str | None) -> _Card:
    cards = listing.data if listing else []
    names = ", ".join(card.id for card in cards[:20])
    if not wanted:
        if len(cards) == 1:
            return cards[0]
        if cards:
            raise UserError(f"{server.root} has several models. Choose one with --model: {names}")
        raise UserError(f"{server.root} lists no model. Check the URL, or name one with --model")
    for card in cards:
        if card.id == wanted:
            return card
    # A server of one model answers to any name. A host of many may know aliases, and refuses the rest itself.
    if len(cards) == 1 or any(card.owned_by == "sglang" for card in cards):
        raise UserError(f"{server.root} has no model {wanted!r}. It has: {names}")
    return _Card(wanted)
