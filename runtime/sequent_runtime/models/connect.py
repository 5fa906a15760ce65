"""From a user's settings to an open model."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import msgspec

from sequent_runtime.errors import UserError, require_train_extra
from sequent_runtime.models.base import Model, ModelSettings, Sampling
from sequent_runtime.models.chat import ChatModel
from sequent_runtime.models.server import Server, open_session
from sequent_runtime.progress import Progress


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
    key = os.environ.get(settings.api_key_env, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise UserError(f"the API key in ${settings.api_key_env} has a character that a key cannot have")
    async with open_session() as session:
        servers = [
            Server(url, session, key, settings.api_key_env, settings.retry_seconds, progress)
            for url in settings.servers
        ]
        cards = [await _served_model(server, settings.model) for server in servers]
        if len({card.id for card in cards}) > 1:
            raise UserError(f"the servers have different models: {', '.join(card.id for card in cards)}")
        if (settings.api or cards[0].owned_by) == "sglang":
            from sequent_runtime.models.sglang import connect_sglang

            yield await connect_sglang(
                cards[0].id, servers, sampling, settings.tokenizer, settings.chat_template
            )
        else:
            yield ChatModel(cards[0].id, servers, sampling)


async def _served_model(server: Server, wanted: str | None) -> _Card:
    listing = await server.probe(f"{server.openai_path}/models", _Listing)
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
