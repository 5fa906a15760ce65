"""A chat template, used one turn at a time.

Templates rewrite earlier turns: Qwen's drop old reasoning. So a history is never rendered twice. Each
new turn is rendered after a stub and appended, in rollout and in training alike.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import groupby
from typing import Any, NoReturn

import jinja2
import msgspec
from jinja2.sandbox import ImmutableSandboxedEnvironment

from sequent_runtime.errors import UserError
from sequent_runtime.messages import Function, Message, ToolCall, ToolSpec
from sequent_runtime.models.base import Tokens
from sequent_runtime.models.qwen import CLOSE_CALL, CLOSE_THINK, OPEN_CALL, OPEN_THINK, read_turn
from sequent_runtime.models.vocabulary import Vocabulary

_MARK = "7c1e5a90"
_STUB = Message("user", "?")


class UnusableTemplate(UserError):
    pass


class ChatTemplate:
    def __init__(self, vocabulary: Vocabulary, source: str, special_tokens: Mapping[str, str]) -> None:
        self.vocabulary, self.source = vocabulary, source
        self._template = _compile(source, special_tokens)
        self._stub_prompt = self._render([_STUB], prompt=True)
        self.opens_thinking = self._stub_prompt.rstrip().endswith(OPEN_THINK)
        ending = vocabulary.control_pattern.search(
            self._turn(Message("assistant", _MARK)).partition(_MARK)[2]
        )
        if not ending:
            raise UnusableTemplate("the chat template ends a turn with no token that the tokenizer knows")
        self._end_of_turn = ending[0]
        self.end_of_turn_id = vocabulary.controls[ending[0]]
        end_of_text = vocabulary.controls.get(special_tokens.get("eos_token", ""), self.end_of_turn_id)
        self.stop_ids = frozenset({self.end_of_turn_id, end_of_text})
        self._shows_reasoning = _MARK in self._turn(Message("assistant", "?", _MARK))
        call = ToolCall("call_0_0", Function("probe", {"key": _MARK}))
        written = self._turn(Message("assistant", "", tool_calls=(call,)))
        if read_turn(written, 0, thinking=self.opens_thinking).tool_calls != (call,):
            raise UnusableTemplate("the chat template does not write tool calls in Qwen's JSON or XML format")

    @cached_property
    def fingerprint(self) -> str:
        vocabulary = msgspec.json.encode(self.vocabulary.tokenizer.get_vocab(), order="sorted")
        return hashlib.sha256(vocabulary + self.source.encode()).hexdigest()[:16]

    def opening(self, messages: Sequence[Message], tools: Sequence[ToolSpec]) -> list[int]:
        """The prompt for the model's first turn."""
        return self.vocabulary.encode(self._render(messages, tools, prompt=True))

    def continuation(self, messages: Sequence[Message]) -> list[int]:
        """All that comes between the token that ends one turn of the model's and the start of its next."""
        text = self._render([_STUB, Message("assistant", _MARK), *messages], prompt=True)
        return self.vocabulary.encode(text.partition(_MARK)[2].partition(self._end_of_turn)[2])

    def tokenize(
        self, messages: Sequence[Message], tools: Sequence[ToolSpec], sampled: Tokens | None = None
    ) -> Tokens:
        """A trajectory's tokens and mask: those sampled if they are this template's, or else rendered."""
        if sampled and sampled.template == self.fingerprint:
            return sampled
        ids: list[int] = []
        mask: list[int] = []
        context: list[Message] = []
        for own, group in groupby(messages, lambda message: message.role == "assistant"):
            if not own:
                context = list(group)
                continue
            for message in group:
                prompt = self.continuation(context) if ids else self.opening(context, tools)
                text = self._turn(self._writable(message)).partition(self._end_of_turn)[0]
                turn = [*self.vocabulary.encode(text), self.end_of_turn_id]
                ids += prompt + turn
                mask += [0] * len(prompt) + [1] * len(turn)
                context = []
        return Tokens(ids, mask, self.fingerprint)

    def _writable(self, message: Message) -> Message:
        """Move into the text what the template would drop: reasoning, or a call that could not be read."""
        parts, calls = [message.content], []
        if message.reasoning_content and not self._shows_reasoning:
            parts.insert(0, f"{OPEN_THINK}\n{message.reasoning_content}\n{CLOSE_THINK}\n")
        for call in message.tool_calls:
            if isinstance(call.function.arguments, str):
                parts.append(f"{OPEN_CALL}\n{call.function.arguments}\n{CLOSE_CALL}")
            else:
                calls.append(call)
        return msgspec.structs.replace(
            message, content="\n".join(filter(None, parts)), tool_calls=tuple(calls)
        )

    def _turn(self, message: Message) -> str:
        """What the model would write, after its prompt, to make this message."""
        text = self._render([_STUB, message], prompt=False)
        if not text.startswith(self._stub_prompt):
            raise UnusableTemplate("the chat template writes a turn that does not follow from its own prompt")
        return text.removeprefix(self._stub_prompt)

    def _render(self, messages: Sequence[Message], tools: Sequence[ToolSpec] = (), *, prompt: bool) -> str:
        plain = self.vocabulary.escape(msgspec.to_builtins(list(messages)))
        try:
            return self._template.render(
                messages=plain, tools=list(tools) or None, add_generation_prompt=prompt
            )
        except (jinja2.TemplateError, TypeError) as error:
            raise UnusableTemplate(f"the chat template failed: {error}") from error


def _compile(source: str, special_tokens: Mapping[str, str]) -> jinja2.Template:
    """With the settings that transformers uses. It is not imported, as that takes seconds and needs torch."""
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = _to_json
    try:
        return environment.from_string(source, {"raise_exception": _raise, **special_tokens})
    except jinja2.TemplateSyntaxError as error:
        raise UnusableTemplate(f"the chat template, line {error.lineno}: {error.message}") from error


def _to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _raise(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)
