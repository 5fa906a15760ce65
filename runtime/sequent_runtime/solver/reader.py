"""The one SMT-LIB reader. It splits a script where Z3's scanner does, and stops at text that Z3 cannot scan.

It works on bytes, as Z3 does, so that columns agree.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

MAX_DEPTH = 2000

STATEMENTS = "(statements)"
"""The name of a run of declarations, definitions and assertions, read as one."""
BROKEN = "(broken)"
"""The name of a syntax error, which is always the last command read."""

_SYMBOL = rb"\w~!@$%^&*+=<>.?/,\-"
_COMMENT = rb";[^\n]*+|\#\|.*?\|\#"
_QUOTED = rb'"[^"]*+"|\|[^|\\]*+\|'  # A doubled quote inside a string reads as two strings that touch.
_OPAQUE = _COMMENT + rb"|" + _QUOTED + rb"|\#(?:x[0-9a-fA-F]|b[01]|f)"
_PLAIN = rb"[" + _SYMBOL + rb": \t\r\n]*+"


def _repeat(pattern: bytes) -> bytes:
    # The failing branch makes Python before 3.11.5 restore its position after a partial match.
    return rb"(?:" + pattern + rb"|(?!))*+"


def _contents(depth: int) -> bytes:
    """Text whose parentheses balance within `depth` levels."""
    item = rb"\(" + _contents(depth - 1) + rb"\)|" + _OPAQUE if depth else _OPAQUE
    return _PLAIN + _repeat(rb"(?:" + item + rb")" + _PLAIN)


_BLANK = rb"[ \t\r\n]*+" + _repeat(rb"(?:" + _COMMENT + rb")[ \t\r\n]*+")
_STATEMENT = rb"\((?:assert|declare-(?:const|fun|sort)|define-fun)[ \t\r\n]" + _contents(7) + rb"\)"

_blank = re.compile(_BLANK, re.S).match
_statements = re.compile(_repeat(_STATEMENT + _BLANK), re.S).match
_statement = re.compile(_STATEMENT, re.S).match
_bare = re.compile(rb"\(([a-z-]++)\)").match
_to_parenthesis = re.compile(_contents(0), re.S).match
_head = re.compile(rb"\(" + _BLANK + rb"(?:([" + _SYMBOL + rb"]++)|\|([^|\\]++)\|)", re.S).match
_token = re.compile(
    _COMMENT + rb'|([()]|(?:"[^"]*+")++|\|[^|]*+\||(?::|\#[xbf])[' + _SYMBOL + rb"]*+|[" + _SYMBOL + rb"]++)",
    re.S,
)
_text_tokens = re.compile(_token.pattern.decode(), re.S | re.ASCII).findall
_comment_or_quoted = re.compile((_COMMENT + rb"|(" + _QUOTED + rb")").decode(), re.S)
_heads = re.compile(r"\(\s*+([^\s()]++)").findall


class Command(NamedTuple):
    name: str
    start: int
    end: int
    problem: str = ""
    """For `BROKEN`: what is wrong at `start`."""


def read_commands(script: bytes, *, merge: bool = False) -> Iterator[Command]:
    """The top-level commands, up to `(exit)`. With `merge`, plain statements come in runs, for speed."""
    position = 0
    while (position := _end(_blank(script, position))) < len(script):
        if bare := _bare(script, position):
            command = Command(bare[1].decode(), position, bare.end())
        elif merge and (end := _end(_statements(script, position))) > position:
            command = Command(STATEMENTS, position, end)
        else:
            command = _read_command(script, position)
        if command.name == "exit":
            return
        yield command
        position = command.end


def tokens(text: bytes) -> list[str]:
    """The parentheses and atoms of well-formed text, without its comments."""
    return list(filter(None, _text_tokens(text.decode(errors="replace"))))


def uncommented(script: str) -> str:
    """It need not be well-formed."""
    return (
        _comment_or_quoted.sub(lambda found: found[1] or "", script)
        if ";" in script or "#|" in script
        else script
    )


def heads(code: str) -> list[str]:
    """The command or operator after each opening parenthesis, in a script without comments."""
    return _heads(code)


def replace_symbols(text: bytes, replacements: Mapping[bytes, bytes]) -> bytes:
    return _token.sub(lambda token: replacements.get(token[0], token[0]), text)


def split_terms(sequence: list[str]) -> list[list[str]]:
    """Group tokens into terms. Terms stay flat, so that no depth of nesting needs recursion."""
    terms, start, depth = [], 0, 0
    for index, token in enumerate(sequence):
        depth += (token == "(") - (token == ")")
        if depth == 0:
            terms.append(sequence[start : index + 1])
            start = index + 1
    return terms


def arguments(script: bytes, command: Command) -> list[list[str]]:
    if command.end - command.start == len(command.name) + len("()"):
        return []
    return split_terms(tokens(script[command.start : command.end])[2:-1])


def scope_levels(name: str, argument_tokens: Sequence[str]) -> int | None:
    """The scopes that a `push` adds, or a `pop` removes as a negative number. None if it is malformed."""
    count = " ".join(argument_tokens) or "1"
    if not (count.isdecimal() and len(count) < 10):
        return None
    return int(count) if name == "push" else -int(count)


def _read_command(script: bytes, start: int) -> Command:
    def broken(position: int, problem: str) -> Command:
        return Command(BROKEN, position, len(script), problem)

    head = _head(script, start)
    if not head:
        if script.startswith(b")", start):
            return broken(start, "unexpected ')': there are more closing than opening parentheses")
        return broken(start, "expected a command, such as (assert ...); a comment starts with ;")
    whole = _statement(script, start)
    position, depth = (whole.end(), 0) if whole else (head.end(), 1)
    while depth:
        position = _end(_to_parenthesis(script, position))
        found = script[position : position + 1]
        if not found:
            return broken(start, "this command is never closed: a ')' is missing")
        if found not in b"()":
            return broken(position, _unreadable(script[position : position + 4]))
        depth += 1 if found == b"(" else -1
        if depth > MAX_DEPTH:
            return broken(position, f"nested deeper than the limit of {MAX_DEPTH} levels")
        position += 1
    return Command((head[1] or head[2]).decode(errors="replace"), start, position)


def _unreadable(text: bytes) -> str:
    character = text.decode(errors="replace")[0]
    return {
        '"': "this string is never closed",
        "|": "this quoted symbol is never closed, or holds a backslash",
        "#": "expected a bit-vector literal such as #x1f or #b101, or a closed #| comment |#",
    }.get(character, f"unexpected character {character!r}; write such a name between bars, as |name|")


def _end(match: re.Match[bytes] | None) -> int:
    assert match  # These patterns all match the empty text.
    return match.end()
