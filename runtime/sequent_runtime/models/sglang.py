"""SGLang's native `/generate`, with each rank's load, and the aborting of requests that no one waits for."""

import os
import secrets
from array import array
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import anyio
import msgspec

from sequent_runtime.errors import UserError
from sequent_runtime.models.base import ModelSettings, Sampling, ServerTime
from sequent_runtime.models.hub import load_template
from sequent_runtime.models.replies import Transient
from sequent_runtime.models.server import Body, Server
from sequent_runtime.models.template import ChatTemplate
from sequent_runtime.models.token_model import Sample, TokenModel
from sequent_runtime.scheduling.lanes import Lane
from sequent_runtime.scheduling.windows import FIRST_EPISODES, KvWindow, Load, ReplyWindow
from sequent_runtime.serving.settings import ADMIN_KEY
from sequent_runtime.tasks import background, task_group

LOAD_SECONDS = 0.5

_SILENCE_SECONDS = 60
_TOKENIZER_TEST = "Is (assert (=> p q)) satisfiable? ∀x: 12345 ≥ x\n\n  naïve 推理"


class _Info(msgspec.Struct):
    max_req_input_len: int
    tokenizer_path: str = ""
    chat_template: str | None = None
    skip_tokenizer_init: bool = False
    dp_size: int = 1


class Tokenized(msgspec.Struct):
    tokens: list[int]


class _Loads(msgspec.Struct):
    loads: list[Load]


class _Finish(msgspec.Struct):
    type: str
    message: str | None = None


class _Meta(msgspec.Struct):
    finish_reason: _Finish
    cached_tokens: int = 0
    dp_rank: int | None = None
    e2e_latency: float | None = None
    queue_time: float | None = None
    first_token_latency: float | None = None
    weight_version: str | None = None


class _Generated(msgspec.Struct):
    meta_info: _Meta
    output_ids: list[int] = []


_decode = msgspec.json.Decoder(_Generated).decode


class _Host:
    """One server, with a lane for each data-parallel rank."""

    def __init__(self, server: Server, info: _Info, loads: _Loads | None) -> None:
        self.server = server
        # An abort matches by prefix. So no id begins another, and the prefix stands for all of ours.
        self._prefix, self._serials = f"sequent-{secrets.token_hex(6)}-", count()
        self._has_loads = bool(loads and len(loads.loads) == info.dp_size)
        for rank in range(info.dp_size):
            lane = Lane(f"{server.name}/{rank}" if info.dp_size > 1 else server.name)
            if self._has_loads:
                lane.kv = KvWindow(info.max_req_input_len)
            else:
                lane.replies = ReplyWindow(FIRST_EPISODES)
            server.lanes.append(lane)
        self._observe(loads)

    def new_id(self) -> str:
        return f"{self._prefix}{next(self._serials):012}"

    async def watch(self) -> None:
        heard, successes = anyio.current_time(), 0
        while True:
            await anyio.sleep(LOAD_SECONDS)
            while self.server.abandoned and self.server.up:
                await self._abort(self.server.abandoned.pop())
            try:
                if self._has_loads:
                    self._observe(await self.server.ask("/v1/loads", _Loads))
            except Transient:
                if self.server.successes == successes:
                    if anyio.current_time() - heard > _SILENCE_SECONDS:
                        self.server.give_up_waiting()
                    continue
            heard, successes = anyio.current_time(), self.server.successes

    async def close(self) -> None:
        if self.server.abandoned:
            await self._abort(self._prefix)

    def _observe(self, loads: _Loads | None) -> None:
        for load in loads.loads if loads and self._has_loads else ():
            if (rank := load.dp_rank or 0) < len(self.server.lanes):
                self.server.lanes[rank].observe(load)

    async def _abort(self, prefix: str) -> None:
        await self.server.tell("/abort_request", {"rid": prefix}, os.environ.get(ADMIN_KEY, ""))


@dataclass
class _Rank:
    host: _Host
    lane: Lane
    rank: int | None
    parameters: Body

    async def sample(self, prompt: "array[int]", max_tokens: int, seed: int) -> Sample:
        def body() -> Body:
            return {
                "rid": self.host.new_id(),
                "input_ids": prompt.tolist(),
                "sampling_params": self.parameters | {"max_new_tokens": max_tokens, "sampling_seed": seed},
                "routed_dp_rank": self.rank,
            }

        return await self.host.server.generate(self.lane, "/generate", body, self._read)

    def _read(self, reply: bytes) -> Sample:
        generated = _decode(reply)
        meta = generated.meta_info
        if meta.finish_reason.type == "abort":  # It comes with status 200 and part of a turn.
            raise Transient(f"the request was aborted: {meta.finish_reason.message}")
        self.lane.misrouted += None not in (self.rank, meta.dp_rank) and meta.dp_rank != self.rank
        time = (
            ServerTime(meta.e2e_latency, meta.queue_time, meta.first_token_latency)
            if meta.e2e_latency
            else None
        )
        cut_off = meta.finish_reason.type == "length"
        return Sample(generated.output_ids, cut_off, meta.cached_tokens, time, meta.weight_version)


@asynccontextmanager
async def open_sglang(
    name: str, servers: Sequence[Server], sampling: Sampling, settings: ModelSettings
) -> AsyncIterator[TokenModel]:
    infos = [await _info(server) for server in servers]
    template = _load(infos[0], settings.tokenizer, settings.chat_template)
    parameters: Body = {
        "temperature": sampling.temperature,
        "top_p": sampling.top_p,
        "top_k": sampling.top_k or -1,
        "stop_token_ids": sorted(template.stop_ids),
    }
    hosts, ranks = [], {}
    for server, info in zip(servers, infos, strict=True):
        if not info.skip_tokenizer_init:
            await _check_tokenizer(server, name, template)
        hosts.append(host := _Host(server, info, await server.probe("/v1/loads", _Loads)))
        for rank, lane in enumerate(server.lanes):
            ranks[lane] = _Rank(host, lane, rank if info.dp_size > 1 else None, parameters)
    try:
        async with background() as tasks:
            for host in hosts:
                tasks.start_soon(host.watch)
            context = min(info.max_req_input_len for info in infos)  # So that an episode can move anywhere.
            yield TokenModel(name, template, ranks, context, sampling.max_tokens)
    finally:
        with anyio.CancelScope(shield=True):
            async with task_group() as tasks:
                for host in hosts:
                    tasks.start_soon(host.close)


async def _info(server: Server) -> _Info:
    info = await server.probe("/server_info", _Info, needed=True)
    info = info or await server.probe("/get_server_info", _Info)  # SGLang's router has only the older name.
    if not info:
        raise UserError(
            f"{server.root} has no /server_info as SGLang does. Check the URL, or use --api openai"
        )
    return info


def _load(info: _Info, tokenizer: str | None, template_file: str | None) -> ChatTemplate:
    if not template_file and info.chat_template and info.chat_template.endswith(".jinja"):
        if not Path(info.chat_template).is_file():
            raise UserError(
                f"the server's chat template, {info.chat_template}, is not here. Give it with --chat-template"
            )
        template_file = info.chat_template
    try:
        return load_template(tokenizer or info.tokenizer_path, template_file)
    except UserError as error:
        raise UserError(
            f"{error}\nName the server's tokenizer with --tokenizer, or use --api openai"
        ) from error


async def _check_tokenizer(server: Server, name: str, template: ChatTemplate) -> None:
    # An id outside the server's vocabulary can kill it.
    body = {"model": name, "prompt": _TOKENIZER_TEST, "add_special_tokens": False}
    theirs = await server.probe("/tokenize", Tokenized, body)
    if theirs and theirs.tokens != template.vocabulary.encode(_TOKENIZER_TEST):
        raise UserError(
            f"{server.root} has another tokenizer than this run. Name the right one with --tokenizer"
        )
