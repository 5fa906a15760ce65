"""The interface between the turn loop and a model."""

from collections.abc import Sequence
from typing import Annotated, Literal, Protocol

import msgspec
from msgspec import Meta

from sequent_runtime.messages import Message, ToolSpec
from sequent_runtime.scheduling.lanes import Lane


class ModelSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    servers: tuple[str, ...] = ()
    """With none, `model` runs in this process."""
    model: str | None = None
    api: Literal["sglang", "openai"] | None = None
    tokenizer: str | None = None
    chat_template: str | None = None
    api_key_env: str = "OPENAI_API_KEY"
    retry_seconds: Annotated[float, Meta(ge=0)] = 120
    outage_seconds: Annotated[float, Meta(ge=0)] = 240


class Sampling(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    temperature: Annotated[float, Meta(ge=0, le=100)] = 0.6
    top_p: Annotated[float, Meta(gt=0, le=1)] = 1.0
    top_k: Annotated[int, Meta(ge=1)] | None = None
    max_tokens: Annotated[int, Meta(ge=1)] = 16384
    """For each turn."""


class Usage(msgspec.Struct, frozen=True):
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cached_tokens: int = 0


class ServerTime(msgspec.Struct, frozen=True):
    """A turn's seconds, by the server's own account. SGLang splits them only with `--enable-metrics`."""

    total: float
    queue: float | None = None
    first_token: float | None = None


class Reply(msgspec.Struct, frozen=True):
    message: Message
    usage: Usage = Usage()
    cut_off: bool = False
    server_time: ServerTime | None = None
    weight_version: str | None = None


class Tokens(msgspec.Struct, frozen=True):
    ids: list[int]
    mask: list[int]
    """1 where the model wrote the token, and 0 for prompts and tool results."""
    template: str
    """A fingerprint of the vocabulary and chat template that the ids belong to."""


class ContextFull(Exception):
    """The conversation leaves the model no room for another turn."""


class Conversation(Protocol):
    async def reply(self, messages: Sequence[Message], seed: int, lane: Lane) -> Reply:
        """The next turn. `messages` only grows between calls, and holds each earlier reply."""

    def tokens(self) -> Tokens | None:
        """Exactly what the model saw and sampled, where that is known."""


class Model(Protocol):
    name: str
    interface: str
    """How turns are made, such as the API and the template. Two that differ must not share a run."""
    lanes: Sequence[Lane]

    def converse(self, tools: Sequence[ToolSpec]) -> Conversation: ...
