"""A loopback server that speaks SGLang's API and the chat API. A function writes its turns, not a model."""

import asyncio
import socket
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import uvloop
from aiohttp import web

from sequent_runtime.messages import Message
from sequent_runtime.models.hub import load_template
from sequent_runtime.models.qwen import read_turn

NAME = "scripted"

_BACKLOG = 2**14


class Prompt(NamedTuple):
    question: str
    results: list[str]
    """What the model has been told after each of its turns."""
    seed: int


Writer = Callable[[Prompt], str]
"""Gives a turn's text, with any calls in Qwen's format."""


def call_text(name: str, **arguments: object) -> str:
    call = msgspec.json.encode({"name": name, "arguments": arguments}).decode()
    return f"<tool_call>\n{call}\n</tool_call>"


class ScriptedServer:
    def __init__(
        self, write: Writer, tokenizer: Path, *, latency: float = 0, ranks: int = 1, context: int = 2**16
    ) -> None:
        self.write, self.latency, self.ranks, self.context = write, latency, ranks, context
        self._tokenizer, self.template = tokenizer, load_template(str(tokenizer))
        self._encode = lru_cache(256)(self.template.vocabulary.encode)
        self._chat_message = lru_cache(256)(_chat_message)
        self.in_flight = self.peak_in_flight = self.turns = 0

    def routes(self) -> dict[str, Callable[[Any], Awaitable[object]]]:
        return {
            "/v1/models": self.models,
            "/server_info": self.server_info,
            "/tokenize": self.tokenize,
            "/generate": self.generate,
            "/v1/chat/completions": self.chat,
        }

    async def handle(self, request: web.Request) -> web.StreamResponse:
        if not (route := self.routes().get(request.path)):
            raise web.HTTPNotFound
        reply = await route(msgspec.json.decode(await request.read() or b"null"))
        return web.Response(body=msgspec.json.encode(reply), content_type="application/json")

    async def models(self, _: None) -> object:
        return {"data": [{"id": NAME, "owned_by": "sglang"}]}

    async def server_info(self, _: None) -> object:
        return {
            "max_req_input_len": self.context,
            "tokenizer_path": str(self._tokenizer),
            "dp_size": self.ranks,
        }

    async def tokenize(self, body: Any) -> object:
        if "messages" in body:
            return {
                "tokens": self.template.opening(
                    msgspec.convert(body["messages"], list[Message]), body["tools"]
                )
            }
        return {"tokens": self._encode(body["prompt"])}

    async def generate(self, body: Any) -> object:
        parameters = body["sampling_params"]
        said = list(self._told(body["input_ids"]))
        text = await self._turn(Prompt(said[0], said[1:], parameters["sampling_seed"]))
        ids, most = [*self._encode(text), self.template.end_of_turn_id], parameters["max_new_tokens"]
        finish = {"type": "length" if len(ids) > most else "stop"}
        return {
            "text": text,
            "output_ids": ids[:most],
            "meta_info": {"finish_reason": finish, "dp_rank": body.get("routed_dp_rank")},
        }

    async def chat(self, body: Any) -> object:
        said = [message["content"] for message in body["messages"] if message["role"] in ("user", "tool")]
        text = await self._turn(Prompt(said[0], said[1:], body.get("seed", 0)))
        return {
            "id": "scripted",
            "object": "chat.completion",
            "created": 0,
            "model": NAME,
            "choices": [
                {"index": 0, "message": self._chat_message(text, len(said)), "finish_reason": "stop"}
            ],
            "usage": {
                "prompt_tokens": 1,
                "completion_tokens": len(text) // 4,
                "total_tokens": len(text) // 4,
            },
        }

    async def think(self) -> None:
        await asyncio.sleep(self.latency)

    async def _turn(self, prompt: Prompt) -> str:
        self.turns += 1
        self.in_flight += 1
        self.peak_in_flight = max(self.peak_in_flight, self.in_flight)
        try:
            await self.think()
        finally:
            self.in_flight -= 1
        return self.write(prompt)

    def _told(self, ids: list[int]) -> Iterator[str]:
        """The user's turns. The model's own are long, and are not decoded."""
        decode, start = self.template.vocabulary.decode, 0
        for _ in range(ids.count(self.template.end_of_turn_id)):
            end = ids.index(self.template.end_of_turn_id, start)
            if decode(ids[start : start + 8]).lstrip().startswith("<|im_start|>user"):
                text = decode(ids[start:end]).lstrip().partition("\n")[2]
                yield text.removeprefix("<tool_response>\n").removesuffix("\n</tool_response>")
            start = end + 1


def _chat_message(text: str, turn: int) -> dict[str, Any]:
    message: dict[str, Any] = msgspec.to_builtins(read_turn(text, turn))
    for call in message.get("tool_calls", ()):
        if not isinstance(arguments := call["function"]["arguments"], str):
            call["function"]["arguments"] = msgspec.json.encode(arguments).decode()
    return message


@contextmanager
def serving(server: ScriptedServer, port: int = 0) -> Iterator[str]:
    """Serve from a thread, and give the URL."""
    application = web.Application(client_max_size=2**26)
    application.router.add_route("*", "/{path:.*}", server.handle)
    runner = web.AppRunner(application, access_log=None, handler_cancellation=True, shutdown_timeout=0.01)
    listener = socket.create_server(("127.0.0.1", port), backlog=_BACKLOG)
    loop = uvloop.new_event_loop()
    thread = threading.Thread(target=loop.run_forever)
    thread.start()

    async def start() -> None:
        await runner.setup()
        await web.SockSite(runner, listener, backlog=_BACKLOG).start()

    try:
        asyncio.run_coroutine_threadsafe(start(), loop).result()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
