"""Finds an answer inside the words and markup around it."""

import re
import unicodedata

_LONGEST_STATEMENT = 20_000
_LEAD_IN = re.compile(
    r"(?:(?:so|thus|therefore|hence),? )?(?:the |my )?(?:final |correct )?"
    r"(?:answer|conclusion|statement)\**(?: is\b:?|:)",
    re.I,
)
_STATED = re.compile(r"\banswer\**(?: is\b:?|:)|\\boxed(?=\{)", re.I)
_WRAPPERS = re.compile(r"\\(?:boxed|text|textbf|mathrm)\{(.*)\}|\$(.*)\$|\\\((.*)\\\)|\"(.*)\"|'(.*)'", re.S)


def bare(text: str) -> str:
    """The text without a lead-in, emphasis, quotes, a box or a final full stop."""
    text = unicodedata.normalize("NFC", text).replace("\N{MINUS SIGN}", "-")
    for _ in range(5):
        text = text.strip(" \t\r\n*`").removesuffix(".").rstrip(" *`")
        if lead_in := _LEAD_IN.match(text):
            text = text[lead_in.end() :]
        elif wrapped := _WRAPPERS.fullmatch(text):
            text = wrapped[wrapped.lastindex or 0]
        else:
            break
    return text


def comparable(text: str) -> str:
    return " ".join(bare(text).casefold().split())


def after_last_cue(text: str) -> str | None:
    """What follows the last "the answer is" or box in a text."""
    cues = list(_STATED.finditer(text, max(0, len(text) - _LONGEST_STATEMENT)))
    if not cues:
        return None
    rest = text[cues[-1].end() :].lstrip(" \t\r\n*")
    if not cues[-1][0].startswith("\\"):
        return rest
    depth = 0
    for index, character in enumerate(rest):
        depth += (character == "{") - (character == "}")
        if depth == 0:
            return rest[1:index]
    return None
