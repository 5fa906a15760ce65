"""A model that takes and gives token ids. An episode is one list of ids that only grows."""

from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import msgspec

from sequent_runtime.messages import Message, ToolSpec
from sequent_runtime.models.base import ContextFull, Reply, ServerTime, Tokens, Usage
from sequent_runtime.models.qwen import read_turn
from sequent_runtime.models.template import ChatTemplate
from sequent_runtime.scheduling.lanes import Lane


class Sample(msgspec.Struct, frozen=True):
    ids: list[int]
    """The new tokens, with the one that stopped them."""
    cut_off: bool
    cached_tokens: int = 0
    server_time: ServerTime | None = None
    weight_version: str | None = None


class Sampler(Protocol):
    async def sample(self, prompt: "array[int]", max_tokens: int, seed: int) -> Sample: ...


@dataclass
class TokenModel:
    name: str
    template: ChatTemplate
    samplers: Mapping[Lane, Sampler]
    context: int
    """The most tokens that a prompt and its completion may have together."""
    max_tokens: int

    def __post_init__(self) -> None:
        self.interface = f"tokens {self.template.fingerprint}"
        self.lanes: Sequence[Lane] = list(self.samplers)

    def converse(self, tools: Sequence[ToolSpec]) -> "TokenConversation":
        return TokenConversation(self, tools)


class TokenConversation:
    def __init__(self, model: TokenModel, tools: Sequence[ToolSpec]) -> None:
        self._model, self._tools = model, tools
        # Packed, since a list of ints takes ten times the memory and thousands of these are alive.
        self._ids = array("I")
        self._mask = bytearray()
        self._messages_seen = 0

    async def reply(self, messages: Sequence[Message], seed: int, lane: Lane) -> Reply:
        template = self._model.template
        if not self._ids:
            prompt = template.opening(messages, self._tools)
        else:
            prompt = template.continuation(messages[self._messages_seen :])
            if self._ids[-1] != template.end_of_turn_id:
                prompt.insert(0, template.end_of_turn_id)
        prompt_tokens = len(self._ids) + len(prompt)
        room = min(self._model.max_tokens, self._model.context - prompt_tokens)
        if room < 1:
            raise ContextFull
        sample = await self._model.samplers[lane].sample(self._ids + array("I", prompt), room, seed)
        self._ids.extend(prompt + sample.ids)
        self._mask += bytes(len(prompt)) + b"\1" * len(sample.ids)
        self._messages_seen = len(messages) + 1
        stopped = (
            bool(sample.ids) and not sample.cut_off and sample.ids[-1] in template.vocabulary.control_ids
        )
        text = template.vocabulary.decode(sample.ids[:-1] if stopped else sample.ids)
        return Reply(
            read_turn(text, len(messages), thinking=template.opens_thinking),
            Usage(prompt_tokens, len(sample.ids), sample.cached_tokens),
            sample.cut_off,
            sample.server_time,
            sample.weight_version,
        )

    def tokens(self) -> Tokens:
        return Tokens(self._ids.tolist(), list(self._mask), self._model.template.fingerprint)
