"""Reads a turn in Qwen's formats: a reasoning block, text, and tool calls in JSON or XML."""

import json
import re
from typing import Any

import msgspec

from sequent_runtime.messages import Function, Message, ToolCall

OPEN_CALL, CLOSE_CALL = "<tool_call>", "</tool_call>"
OPEN_THINK, CLOSE_THINK = "<think>", "</think>"

_CALL_START = re.compile(r"<tool_call>\s*|(?=<function=)")
_FUNCTION = re.compile(r"<function=([^<>\n]+)>\s*")
_PARAMETER = re.compile(r"<parameter=([^<>\n]+)>\n?(.*?)\n?</parameter>\s*", re.S)
_CALL_END = re.compile(r"\s*</tool_call>")
# Not strict, since models put raw newlines in the string that holds a script.
_json = json.JSONDecoder(strict=False)


def read_turn(text: str, turn: int, *, thinking: bool = False) -> Message:
    """`thinking` says that the prompt has already opened the reasoning block."""
    reasoning = ""
    if thinking or text.lstrip().startswith(OPEN_THINK):
        text = text.lstrip().removeprefix(OPEN_THINK)
        if CLOSE_THINK in text:
            reasoning, text = text.split(CLOSE_THINK, 1)
        else:  # Qwen3.5 may go straight from its reasoning to a call.
            reasoning, opening, rest = text.partition(OPEN_CALL)
            text = opening + rest
    calls: list[ToolCall] = []
    prose, position = [], 0
    while start := _CALL_START.search(text, position):
        prose.append(text[position : start.start()])
        function, position = _read_call(text, start.end())
        calls.append(ToolCall(f"call_{turn}_{len(calls)}", function))
    prose.append(text[position:])
    return Message("assistant", "".join(prose).strip(), reasoning.strip(), tuple(calls))


def read_arguments(arguments: object) -> dict[str, Any] | str:
    """A call's arguments as an object, or as the text that is not one."""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    try:
        parsed = _json.decode(text) if isinstance(arguments, str) else arguments
        # A round trip refuses what could not be stored, such as a lone surrogate.
        return msgspec.json.decode(msgspec.json.encode(parsed), type=dict[str, Any])
    except (ValueError, RecursionError, msgspec.MsgspecError):
        return text.encode(errors="replace").decode()


def _read_call(text: str, start: int) -> tuple[Function, int]:
    function, end = (_read_xml if text.startswith("<", start) else _read_json)(text, start)
    if function and (closing := _CALL_END.match(text, end)):
        return function, closing.end()
    end = text.find(CLOSE_CALL, start)
    if end < 0:
        return Function("", text[start:].strip()), len(text)
    return Function("", text[start:end].strip()), end + len(CLOSE_CALL)


def _read_json(text: str, start: int) -> tuple[Function | None, int]:
    try:
        call, end = _json.raw_decode(text, start)
    except (ValueError, RecursionError):
        return None, start
    if not isinstance(call, dict) or not isinstance(name := call.get("name"), str) or not name.isprintable():
        return None, start
    arguments = read_arguments(call.get("arguments", {}))
    return (Function(name, arguments) if isinstance(arguments, dict) else None), end


def _read_xml(text: str, start: int) -> tuple[Function | None, int]:
    if not (function := _FUNCTION.match(text, start)):
        return None, start
    arguments, position = {}, function.end()
    while parameter := _PARAMETER.match(text, position):
        arguments[parameter[1].strip()] = parameter[2]
        position = parameter.end()
    if not text.startswith("</function>", position):
        return None, start
    return Function(function[1].strip(), arguments), position + len("</function>")
