"""SGLang's native `/generate`."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from sequent_runtime.errors import UserError
from sequent_runtime.models.base import Sampling
from sequent_runtime.models.hub import load_template
from sequent_runtime.models.server import Server, Transient
from sequent_runtime.models.template import ChatTemplate
from sequent_runtime.models.token_model import Sample, TokenModel

_EPISODES_PER_RANK = 128
_TOKENIZER_TEST = "Is (assert (=> p q)) satisfiable? ∀x: 12345 ≥ x\n\n  naïve 推理"


class _Info(msgspec.Struct):
    max_req_input_len: int
    tokenizer_path: str = ""
    chat_template: str | None = None
    skip_tokenizer_init: bool = False
    dp_size: int = 1


class _Tokenized(msgspec.Struct):
    tokens: list[int]


class _Finish(msgspec.Struct):
    type: str
    message: str | None = None


class _Meta(msgspec.Struct):
    finish_reason: _Finish
    cached_tokens: int = 0


class _Generated(msgspec.Struct):
    meta_info: _Meta
    output_ids: list[int] = []


_decode = msgspec.json.Decoder(_Generated).decode


@dataclass
class _Rank:
    """One data-parallel rank of a server. Each has a cache of its own."""

    server: Server
    rank: int | None
    context: int
    parameters: dict[str, object]
    load: int = 0

    async def sample(self, prompt: "array[int]", max_tokens: int, seed: int) -> Sample:
        def body() -> dict[str, object]:
            parameters = self.parameters | {"max_new_tokens": max_tokens, "sampling_seed": seed}
            return {"input_ids": prompt.tolist(), "sampling_params": parameters, "routed_dp_rank": self.rank}

        self.load += 1
        try:
            return await self.server.generate("/generate", body, _read)
        finally:
            self.load -= 1


def _read(reply: bytes) -> Sample:
    generated = _decode(reply)
    finish = generated.meta_info.finish_reason
    if finish.type == "abort":  # It comes with status 200 and part of a turn.
        raise Transient(f"the request was aborted: {finish.message}")
    return Sample(generated.output_ids, finish.type == "length", generated.meta_info.cached_tokens)


async def connect_sglang(
    name: str, servers: Sequence[Server], sampling: Sampling, tokenizer: str | None, template_file: str | None
) -> TokenModel:
    infos = [await _info(server) for server in servers]
    template = _load(infos[0], tokenizer, template_file)
    parameters: dict[str, object] = {
        "temperature": sampling.temperature,
        "top_p": sampling.top_p,
        "top_k": sampling.top_k or -1,
        "stop_token_ids": sorted(template.stop_ids),
    }
    ranks = []
    for server, info in zip(servers, infos, strict=True):
        if not info.skip_tokenizer_init:
            await _check_tokenizer(server, name, template)
        for rank in range(info.dp_size):
            ranks.append(
                _Rank(server, rank if info.dp_size > 1 else None, info.max_req_input_len, parameters)
            )
    return TokenModel(name, template, ranks, sampling.max_tokens, _EPISODES_PER_RANK * len(ranks))


async def _info(server: Server) -> _Info:
    info = await server.probe("/server_info", _Info)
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
    theirs = await server.probe("/tokenize", _Tokenized, body)
    if theirs and theirs.tokens != template.vocabulary.encode(_TOKENIZER_TEST):
        raise UserError(
            f"{server.root} has another tokenizer than this run. Name the right one with --tokenizer"
        )
