"""Turns a published record into problems. Only what its catalog entry names reaches a prompt."""

import ast
import random
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NoReturn

import jinja2
import msgspec
from jinja2.sandbox import ImmutableSandboxedEnvironment

from sequent_prover.answers.labels import read_label
from sequent_prover.answers.rules import kind_of
from sequent_prover.files import Row
from sequent_prover.problems.catalog import Benchmark
from sequent_prover.problems.own import unlettered
from sequent_prover.problems.problem import LETTERS, AnswerKind, Problem, fingerprint_text


class Skipped(Exception):
    """A record that its publishers left without a question or an answer."""


class _Missing(jinja2.StrictUndefined):
    """False, so that `context or theory` takes whichever field a layout has. Any other use is an error."""

    def __bool__(self) -> bool:  # type: ignore[override]
        return False


def _skip(reason: str) -> NoReturn:
    raise Skipped(reason)


def _refuse(reason: str) -> NoReturn:
    raise ValueError(reason)


def _letter(position: object, first: int = 0) -> str:
    """The letter at a position. A letter stays itself."""
    text = str(position).strip("() ")
    if len(text) == 1 and text.isalpha():
        return text.upper()
    if not text.isdecimal() or not 0 <= int(text) - first < len(LETTERS):
        _refuse(f"{text[:40]!r} is not an option's letter or position")
    return LETTERS[int(text) - first]


def _find(text: str, pattern: str) -> Any:
    """The pattern's first group, or None."""
    return found[1] if (found := re.search(pattern, text, re.S)) else None


def _grid(solution: Mapping[str, Any]) -> str:
    header, houses = solution["header"], solution["rows"]
    if any("___" in cells for cells in houses):
        _refuse("the solution is masked, so it cannot be scored. WildEval/ZebraLogic has the solutions")
    grid = {f"House {cells[0]}": dict(zip(header[1:], cells[1:], strict=True)) for cells in houses}
    return msgspec.json.encode(grid).decode()


def _sentence(logic: Any) -> str:
    """A fact or rule of LogicNLI. Its symbolic files have lists and objects where the others have text."""
    if isinstance(logic, str):
        return logic
    if isinstance(logic, list):
        return f"{logic[0]} is {'not ' * (logic[2] == '-')}{logic[1]}."
    shared = logic["p"]["fact"][0][0] == logic["q"]["fact"][0][0] == "all"
    sides = []
    for side in (logic["p"], logic["q"]):
        who = side["fact"][0][0]
        facts = [["x" if who in ("all", "exist") else name, *rest] for name, *rest in side["fact"]]
        scope = "" if shared else {"all": "for every x, ", "exist": "for some x, "}.get(who, "")
        joined = f" {side['conj']} ".join(_sentence(fact)[:-1] for fact in facts)
        sides.append(f"({scope}{joined})")
    return ("For every x: " if shared else "") + (
        " implies " if logic["type"] == "imp" else " if and only if "
    ).join(sides)


def _paragraphs(context: Any) -> str:
    """Titled paragraphs, as pairs, as parallel lists or as objects."""
    pairs = zip(context["title"], context["sentences"], strict=True) if isinstance(context, dict) else context
    titled = ((each["title"], each["paragraph_text"]) if isinstance(each, dict) else each for each in pairs)
    return "\n\n".join(f"{title}: {''.join(text)}" for title, text in titled)


def _items(value: Any) -> list[Any]:
    """A list, from a list, an object's values, or a text's lines."""
    return (
        value.splitlines()
        if isinstance(value, str)
        else list(value.values() if isinstance(value, dict) else value)
    )


_environment = ImmutableSandboxedEnvironment(undefined=_Missing)
_environment.globals.update(
    skip=_skip,
    refuse=_refuse,
    letter=_letter,
    records=lambda **lists: [
        dict(zip(lists, row, strict=True)) for row in zip(*map(_items, lists.values()), strict=True)
    ],
)
_environment.filters.update(
    find=_find,
    sub=lambda text, pattern, new: re.sub(pattern, new, str(text)),
    lines=lambda value: "\n".join(str(line).strip() for line in _items(value)),
    listed=_items,
    literal=ast.literal_eval,
    shuffled=lambda options, seed: random.Random(seed).sample(options, len(options)),
    pick=lambda values, positions: [values[int(position)] for position in positions],
    position=lambda values, value: list(values).index(value),
    paragraphs=_paragraphs,
    grid=_grid,
    sentence=_sentence,
)


@cache
def _compiled(expression: str) -> Callable[..., Any]:
    return _environment.compile_expression(expression, undefined_to_none=False)


def _evaluate(expression: str, name: str, row: Row, *, needed: bool = False) -> Any:
    if expression == "none":
        return None
    try:
        value = _compiled(expression)(row.fields)
        if isinstance(value, jinja2.Undefined):
            # str raises, and names the field.
            return None if name in ("id", "nested records") else str(value)
    except (jinja2.TemplateError, ValueError, TypeError, LookupError, SyntaxError, re.error) as error:
        fields = (
            f". It has {', '.join(map(repr, row.fields))}" if isinstance(error, jinja2.UndefinedError) else ""
        )
        raise row.error(f"cannot read its {name}: {error}{fields}") from None
    if needed and (value is None or not str(value).strip()):
        raise row.error(f"its {name} is empty")
    return value


def nested_rows(row: Row, each: Sequence[str]) -> Iterator[Row]:
    """The innermost records, each with the fields of those around it."""
    if not each:
        yield row
        return
    records = _evaluate(each[0], "nested records", row)
    if records is None:
        yield from nested_rows(row, each[1:])
        return
    if not isinstance(records, list) or not records:
        raise row.error(f"{each[0]!r} should be a list of records")
    for number, record in enumerate(records, 1):
        inner = Row.of(f"{row.place}, item {number}", record)
        yield from nested_rows(Row(inner.place, {**row.fields, **inner.fields}), each[1:])


def read_problem(row: Row, benchmark: Benchmark) -> Problem:
    def text(name: str, *, needed: bool = False) -> str:
        value = _evaluate(getattr(benchmark, name), name, row, needed=needed)
        return "" if value is None else row.texts(name, [value])[0]

    def texts(name: str) -> list[str]:
        return row.texts(name, _evaluate(getattr(benchmark, name), name, row) or [])

    answer, question = text("answer", needed=True), text("question", needed=True)
    passage, options = text("passage"), unlettered(texts("options"), "[).:? ]")
    kind = text("kind") or (AnswerKind.CHOICE if options else kind_of(answer))
    if kind not in list(AnswerKind):
        raise row.error(f"{kind!r} is not one of the kinds {', '.join(AnswerKind)}")
    if kind == AnswerKind.CHOICE and answer not in LETTERS[: len(options)]:
        raise row.error(f"the answer {answer!r} is not one of the {len(options)} options")
    if kind == AnswerKind.LABEL and not read_label(answer):
        raise row.error(f"the answer {answer!r} is not a label such as True, False or Uncertain")
    return Problem(
        id=text("id"),
        question="\n\n".join(filter(None, (passage, question))),
        options=options,
        answer=answer,
        kind=AnswerKind(kind),
        instruction=text("instruction"),
        category=benchmark.category,
        aliases=tuple(alias for alias in dict.fromkeys(texts("aliases")) if alias and alias != answer),
        story=passage and fingerprint_text(passage),
        canary=benchmark.canary or row.has("canary"),
        closed_world=benchmark.closed_world,
    )
