"""Finds an answer inside the words and markup around it."""

import re
import unicodedata

_LONGEST_STATEMENT = 20_000
_LEAD_IN = re.compile(
    r"(?:(?:so|thus|therefore|hence),? )?(?:the |my )?(?:final |correct )?"
    r"(?:answer|conclusion|statement)\**(?: is\b:?|:)",
    re.I,
)
_STATED = re.compile(r"\banswer\**(?: is\b:?|:)|\\(?:boxed|fbox) ?(?=\{)", re.I)
_BOX = re.compile(r"\\(?:boxed|fbox) ?\{")
_WRAPPERS = re.compile(
    r"\\(?:boxed|text|textbf|mathrm)(\{.*\})|\$([^$]*)\$|\\\(((?:(?!\\\().)*)\\\)|\"([^\"]*)\"|'([^']*)'",
    re.S,
)
_ARTICLE = re.compile(r"^(?:an?|the) (?=\S)")
_PUNCTUATION = re.compile(r"(?<!\d)[.,:]|[.,:](?!\d)|[;!?\"()]|(?<=[^\W\d])[-_](?=\w)")
_UNITS = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen"
NUMBER_WORDS = {
    word: str(value)
    for value, word in enumerate(f"{_UNITS} sixteen seventeen eighteen nineteen twenty".split())
}


def bare(text: str) -> str:
    """The text without a lead-in, emphasis, quotes, a box or a final full stop."""
    text = unicodedata.normalize("NFC", text).replace("\N{MINUS SIGN}", "-")
    for _ in range(5):
        text = text.strip(" \t\r\n*`").removesuffix(".").rstrip(" *`")
        if lead_in := _LEAD_IN.match(text):
            text = text[lead_in.end() :]
        elif not (wrapped := _WRAPPERS.fullmatch(text)):
            break
        elif not wrapped[1]:
            text = wrapped[wrapped.lastindex or 0]
        elif braced(wrapped[1], 1) == wrapped[1][1:-1]:
            text = wrapped[1][1:-1]
    return text


def comparable(text: str) -> str:
    return " ".join(bare(text).casefold().split())


def phrase(text: str) -> str:
    """A name or phrase, without its case, punctuation and leading article."""
    words = _PUNCTUATION.sub(" ", re.sub("['\N{RIGHT SINGLE QUOTATION MARK}]", "", comparable(text))).split()
    return _ARTICLE.sub("", " ".join(NUMBER_WORDS.get(word, word) for word in words))


def braced(text: str, start: int) -> str | None:
    """From just inside an opening brace to the one that closes it."""
    depth = 1
    for brace in re.finditer(r"\\[{}]|[{}]", text[start:]):
        depth += (brace[0] == "{") - (brace[0] == "}")
        if depth == 0:
            return text[start : start + brace.start()]
    return None


def after_last_cue(text: str) -> str | None:
    """What follows the last "the answer is" in a text, or what its last boxes hold."""
    text = text[-_LONGEST_STATEMENT:]
    cues = list(_STATED.finditer(text))
    if not cues:
        return None
    if not cues[-1][0].startswith("\\"):
        return text[cues[-1].end() :].lstrip(" \t\r\n*")
    # Every box on that line counts, so that a hedge between two cannot pass as its last.
    start = text.rfind("\n", 0, cues[-1].start()) + 1
    start = max([start, *(cue.end() for cue in cues if not cue[0].startswith("\\"))])
    boxes: list[str] = []
    while box := _BOX.search(text, start):
        if (content := braced(text, box.end())) is None:
            return None
        boxes.append(content)
        start = box.end() + len(content)
    return ", ".join(dict.fromkeys(boxes))
