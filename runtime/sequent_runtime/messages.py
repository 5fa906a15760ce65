"""Chat messages, in the layout that transformers' chat templates and TRL read."""

from typing import Any, Literal

import msgspec

ToolSpec = dict[str, Any]
"""A function's JSON schema, as the OpenAI API and chat templates take it."""


class Function(msgspec.Struct, frozen=True):
    name: str
    arguments: dict[str, Any] | str
    """Text is a call that could not be read, kept as the model wrote it."""


class ToolCall(msgspec.Struct, frozen=True):
    id: str
    function: Function
    type: Literal["function"] = "function"


class Message(msgspec.Struct, frozen=True, omit_defaults=True):
    role: Literal["system", "user", "assistant", "tool"]
    content: str
    reasoning_content: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str = ""
