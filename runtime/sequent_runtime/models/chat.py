"""Any OpenAI-compatible chat endpoint."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from sequent_runtime.errors import InfrastructureError
from sequent_runtime.messages import Function, Message, ToolCall, ToolSpec
from sequent_runtime.models.base import ContextFull, Reply, Sampling, Usage
from sequent_runtime.models.qwen import read_arguments, read_turn
from sequent_runtime.models.replies import Rejected, Transient
from sequent_runtime.models.server import Server
from sequent_runtime.scheduling.lanes import Lane
from sequent_runtime.scheduling.windows import FIRST_EPISODES, ReplyWindow


class _Function(msgspec.Struct):
    name: str | None = None
    arguments: Any = None


class _Call(msgspec.Struct):
    function: _Function
    id: str | None = None


class _Message(msgspec.Struct):
    content: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    tool_calls: list[_Call] | None = None


class _Choice(msgspec.Struct):
    message: _Message
    finish_reason: str | None = None


class _Cached(msgspec.Struct):
    cached_tokens: int | None = None


class _Usage(msgspec.Struct):
    prompt_tokens: int = 0
    completion_tokens: int = 0
    prompt_tokens_details: _Cached | None = None


class _Completion(msgspec.Struct):
    choices: list[_Choice]
    usage: _Usage | None = None


_decode = msgspec.json.Decoder(_Completion).decode


@dataclass
class ChatModel:
    name: str
    servers: Sequence[Server]
    sampling: Sampling
    limit_field: str = "max_tokens"
    """Most servers know only this name, and OpenAI's reasoning models refuse it."""

    def __post_init__(self) -> None:
        self.interface = "chat"
        self.routes = {
            Lane(server.name, replies=ReplyWindow(FIRST_EPISODES)): server for server in self.servers
        }
        self.lanes: Sequence[Lane] = list(self.routes)
        for lane, server in self.routes.items():
            server.lanes.append(lane)

    def converse(self, tools: Sequence[ToolSpec]) -> "ChatConversation":
        return ChatConversation(self, tools)


class ChatConversation:
    def __init__(self, model: ChatModel, tools: Sequence[ToolSpec]) -> None:
        self._model = model
        self._history: list[dict[str, Any]] = []
        self._reasoning_field = "reasoning_content"
        self._limited = True
        sampling = model.sampling
        self._body = {
            "model": model.name,
            "messages": self._history,
            "temperature": sampling.temperature,
        }
        # Left out at their defaults, since some hosts refuse fields that they do not have.
        if tools:
            self._body["tools"] = tools
        if sampling.top_p < 1:
            self._body["top_p"] = sampling.top_p
        if sampling.top_k:
            self._body["top_k"] = sampling.top_k

    async def reply(self, messages: Sequence[Message], seed: int, lane: Lane) -> Reply:
        self._history += map(self._wire_form, messages[len(self._history) :])
        server = self._model.routes[lane]
        path = f"{server.openai_path}/chat/completions"
        while True:
            field = self._model.limit_field
            body = (
                self._body
                | {"seed": seed}
                | ({field: self._model.sampling.max_tokens} if self._limited else {})
            )
            try:
                return await server.generate(lane, path, body.copy, self._read)
            except ContextFull:
                # Servers count the limit against the context, and with none they use the room that is left.
                if not self._limited:
                    raise
                self._limited = False
            except (Rejected, InfrastructureError) as error:
                if field != "max_tokens" or "max_completion_tokens" not in str(error):
                    raise
                self._model.limit_field = "max_completion_tokens"

    def tokens(self) -> None:
        return None

    def _wire_form(self, message: Message) -> dict[str, Any]:
        wire: dict[str, Any] = {"role": message.role, "content": message.content}
        if message.reasoning_content:
            wire[self._reasoning_field] = message.reasoning_content
        if message.tool_call_id:
            wire["tool_call_id"] = message.tool_call_id
        if message.tool_calls:
            wire["tool_calls"] = [_wire_call(call) for call in message.tool_calls]
        return wire

    def _read(self, reply: bytes) -> Reply:
        completion = _decode(reply)
        if not completion.choices or completion.choices[0].finish_reason in ("abort", "error"):
            raise Transient("the request was aborted")
        choice, turn = completion.choices[0], len(self._history)
        if choice.finish_reason == "content_filter":
            raise InfrastructureError("the server's content filter withheld the reply")
        sent = choice.message
        if sent.reasoning and not sent.reasoning_content:
            self._reasoning_field = "reasoning"
        # A server with no parser for them leaves reasoning and calls in the text.
        text = read_turn(sent.content or "", turn)
        calls = tuple(
            ToolCall(
                call.id or f"call_{turn}_{index}",
                Function(call.function.name or "", read_arguments(call.function.arguments)),
            )
            for index, call in enumerate(sent.tool_calls or ())
        )
        reasoning = sent.reasoning_content or sent.reasoning or text.reasoning_content
        usage = completion.usage or _Usage()
        cached = usage.prompt_tokens_details.cached_tokens if usage.prompt_tokens_details else None
        return Reply(
            Message("assistant", text.content, reasoning, calls or text.tool_calls),
            Usage(usage.prompt_tokens, usage.completion_tokens, cached or 0),
            choice.finish_reason == "length",
        )


def _wire_call(call: ToolCall) -> dict[str, Any]:
    # Servers refuse a history that holds broken JSON, so an unreadable call goes back wrapped.
    arguments = call.function.arguments
    text = msgspec.json.encode(
        arguments if isinstance(arguments, dict) else {"unreadable": arguments}
    ).decode()
    return {
        "id": call.id,
        "type": call.type,
        "function": {"name": call.function.name or "unreadable", "arguments": text},
    }
