"""A tokenizer that keeps text apart from control tokens.

Text from a problem, a model or the solver is `escape`d before a template sees it. The template's own
control tokens are then the only ones in the rendered string that `encode` turns into control ids.
"""

import json
import re
import secrets
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from tokenizers import Tokenizer


class Vocabulary:
    def __init__(self, tokenizer: Tokenizer) -> None:
        tokenizer.no_truncation()
        tokenizer.no_padding()
        self.tokenizer = tokenizer
        added = tokenizer.get_added_tokens_decoder()
        self.controls = {token.content: number for number, token in added.items() if token.content.strip()}
        self.control_ids = frozenset(self.controls.values())
        longest_first = sorted(self.controls, key=len, reverse=True)
        self.control_pattern = re.compile(f"({'|'.join(map(re.escape, longest_first)) or '(?!)'})")
        # Letters and digits, to pass through a template's filters, and random, so that no text holds it.
        self._wedge = f"Q{secrets.token_hex(8)}"

    def escape(self, value: Any) -> Any:
        """Break up every control token in the strings of a JSON value."""
        if isinstance(value, str):
            return self.control_pattern.sub(lambda found: self._wedge.join(found[0]), value)
        if isinstance(value, dict):
            return {self.escape(key): self.escape(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.escape(item) for item in value]
        return value

    def encode(self, text: str) -> list[int]:
        if self._wedge not in text:
            return _ids(self.tokenizer, text)
        ids: list[int] = []
        for index, piece in enumerate(self.control_pattern.split(text)):
            if index % 2:
                ids.append(self.controls[piece])
            else:
                ids += _ids(self._plain, piece.replace(self._wedge, ""))
        return ids

    def decode(self, ids: Sequence[int]) -> str:
        return str(self.tokenizer.decode(list(ids), skip_special_tokens=False))

    @cached_property
    def _plain(self) -> Tokenizer:
        # `encode_special_tokens` is not enough: Qwen's <think> and <tool_call> are added but not special.
        plain: Tokenizer = Tokenizer.from_str(
            json.dumps(json.loads(self.tokenizer.to_str()) | {"added_tokens": []})
        )
        return plain


def _ids(tokenizer: Tokenizer, text: str) -> list[int]:
    # The fast form works out no offsets.
    return list(tokenizer.encode_batch_fast([text], add_special_tokens=False)[0].ids)
