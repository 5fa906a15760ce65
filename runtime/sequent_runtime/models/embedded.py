"""A transformers model in this process, for users with no server.

Waiting requests are decoded as one batch in a thread. Each returns as soon as it ends, so its episode
moves on; its next turn joins the next batch.
"""

import random
from array import array
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

import anyio
import anyio.from_thread
import anyio.to_thread
import torch
import transformers

from sequent_runtime.errors import UserError
from sequent_runtime.models.base import Sampling
from sequent_runtime.models.hub import load_template
from sequent_runtime.models.token_model import Sample, TokenModel
from sequent_runtime.scheduling.lanes import Lane
from sequent_runtime.tasks import background

_BATCH_ROWS = 64
_BATCH_PROMPT_TOKENS = 32_768
_GATHER_SECONDS = 0.05


@dataclass
class _Request:
    prompt: list[int]
    max_tokens: int
    random: random.Random
    output: list[int] = field(default_factory=list)
    done: anyio.Event = field(default_factory=anyio.Event)


class _Batcher:
    def __init__(self, network: Any, sampling: Sampling, stop_ids: frozenset[int]) -> None:
        self._network, self._sampling, self._stop_ids = network, sampling, stop_ids
        self._waiting: deque[_Request] = deque()
        self._arrival = anyio.Event()
        self._filters: list[Any] = []
        if sampling.top_k:
            self._filters.append(transformers.TopKLogitsWarper(sampling.top_k))
        if sampling.top_p < 1:
            self._filters.append(transformers.TopPLogitsWarper(sampling.top_p))

    async def sample(self, prompt: "array[int]", max_tokens: int, seed: int) -> Sample:
        request = _Request(prompt.tolist(), max_tokens, random.Random(seed))
        self._waiting.append(request)
        self._arrival.set()
        await request.done.wait()
        return Sample(request.output, cut_off=request.output[-1] not in self._stop_ids)

    async def serve(self) -> None:
        while True:
            if not self._waiting:
                self._arrival = anyio.Event()
                await self._arrival.wait()
            await anyio.sleep(_GATHER_SECONDS)
            await anyio.to_thread.run_sync(self._decode, self._take())

    def _take(self) -> list[_Request]:
        batch = [self._waiting.popleft()]
        width = len(batch[0].prompt)
        while self._waiting and len(batch) < _BATCH_ROWS:
            width = max(width, len(self._waiting[0].prompt))
            if width * (len(batch) + 1) > _BATCH_PROMPT_TOKENS:
                break
            batch.append(self._waiting.popleft())
        return batch

    @torch.inference_mode()
    def _decode(self, batch: list[_Request]) -> None:
        # Not `generate`, which has one seed for a batch and keeps computing the rows that have ended.
        device, width = self._network.device, max(len(request.prompt) for request in batch)
        inputs = torch.tensor(
            [[0] * (width - len(request.prompt)) + request.prompt for request in batch], device=device
        )
        padding = torch.tensor([width - len(request.prompt) for request in batch], device=device)
        positions = torch.arange(width, device=device) - padding[:, None]
        mask, positions = (positions >= 0).long(), positions.clamp(min=0)
        cache = None
        while True:
            anyio.from_thread.check_cancelled()
            output = self._network(
                inputs,
                attention_mask=mask,
                position_ids=positions,
                cache=cache,
                use_cache=True,
                logits_to_keep=1,
            )
            cache, chosen = output.cache, self._choose(output.logits[:, -1].float(), batch)
            going = []
            for row, (request, token) in enumerate(zip(batch, chosen.tolist(), strict=True)):
                request.output.append(token)
                if token in self._stop_ids or len(request.output) >= request.max_tokens:
                    anyio.from_thread.run_sync(request.done.set)
                else:
                    going.append(row)
            if not going:
                return
            rows = torch.tensor(going, device=device)
            if len(going) < len(batch):
                cache.reorder_cache(rows)
                batch = [batch[row] for row in going]
            inputs, positions = chosen[rows, None], positions[rows, -1:] + 1
            mask = torch.nn.functional.pad(mask[rows], (0, 1), value=1)

    def _choose(self, logits: torch.Tensor, batch: list[_Request]) -> torch.Tensor:
        if self._sampling.temperature == 0:
            return logits.argmax(-1)
        logits = logits / self._sampling.temperature
        for keep_likeliest in self._filters:
            logits = keep_likeliest(None, logits)
        cumulative = logits.softmax(-1).cumsum(-1)
        draws = torch.tensor([[1 - request.random.random()] for request in batch], device=logits.device)
        return torch.searchsorted(cumulative, draws * cumulative[:, -1:]).squeeze(1)


def fast_bf16() -> bool:
    """Whether this machine has bfloat16 in hardware. Emulated, it is several times slower than float32."""
    if torch.cuda.is_available():
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu._is_avx512_bf16_supported())


def load_network(name: str, dtype: torch.dtype) -> Any:
    transformers.logging.disable_progress_bar()
    try:
        return transformers.AutoModelForCausalLM.from_pretrained(name, dtype=dtype)
    except (OSError, ValueError) as error:
        raise UserError(f"cannot load the model {name}: {error}") from error


@asynccontextmanager
async def open_embedded(
    name: str, sampling: Sampling, template_file: str | None
) -> AsyncIterator[TokenModel]:
    template = load_template(name, template_file)
    network = load_network(name, torch.bfloat16 if fast_bf16() else torch.float32)
    batcher = _Batcher(
        network.to("cuda" if torch.cuda.is_available() else "cpu"), sampling, template.stop_ids
    )
    context = network.config.get_text_config().max_position_embeddings
    try:
        async with background() as tasks:
            tasks.start_soon(batcher.serve)
            yield TokenModel(
                name, template, {Lane("embedded", _BATCH_ROWS): batcher}, context, sampling.max_tokens
            )
    finally:  # A trainer may need the GPU next.
        network.to("meta")
        torch.cuda.empty_cache()
