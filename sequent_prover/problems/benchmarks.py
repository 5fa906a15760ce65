"""Published benchmarks, read from their own files. Only the question's own fields reach a prompt."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import msgspec

from sequent_prover.answers.labels import Label, read_label
from sequent_prover.files import Row
from sequent_prover.problems.problem import LETTERS, AnswerKind, Problem


class Benchmark(NamedTuple):
    read: Callable[[Row], Iterator[Problem]]
    signature: tuple[str, ...]
    """Fields that tell its files from any other's."""


def _folio(row: Row) -> Iterator[Problem]:
    second_version = isinstance(row.require("premises"), str)
    premises = row.text("premises").splitlines() if second_version else row.texts("premises")
    label = read_label(row.text("label"))
    if label not in (Label.TRUE, Label.FALSE, Label.UNCERTAIN):
        raise row.error(f"the label {row.text('label')!r} is not True, False, Uncertain or Unknown")
    lines = ["Premises:", *map(str.strip, premises), "", f"Conclusion: {row.text('conclusion')}"]
    yield Problem(
        # The two versions give the same numbers to different examples.
        id=("v2-" if second_version else "") + row.text("example_id") if row.has("example_id") else "",
        question="\n".join(lines),
        answer=label.value.title(),
        kind=AnswerKind.LABEL,
        instruction="Given the premises, is the conclusion True, False or Uncertain?",
    )


def _ar_lsat(row: Row) -> Iterator[Problem]:
    if not row.has("questions"):
        letters = {str(index): letter for index, letter in enumerate(LETTERS)}
        yield _choice(row, "id_string", row.text("context"), "answers", letters.get(row.text("label")))
        return
    if not isinstance(questions := row.get("questions"), list):
        raise row.error("the field 'questions' should be a list")
    for number, record in enumerate(questions, 1):
        question = Row.of(f"{row.place}, question {number}", record)
        yield _choice(question, "id", row.text("passage"), "options", question.text("answer").upper())


def _choice(row: Row, id_field: str, passage: str, options_field: str, letter: str | None) -> Problem:
    options = tuple(row.texts(options_field))
    if letter is None or letter not in LETTERS[: len(options)]:
        raise row.error(f"the answer is not one of the {len(options)} options")
    return Problem(
        id=row.text(id_field) if row.has(id_field) else "",
        question=f"{passage}\n\n{row.text('question')}",
        options=options,
        answer=letter,
        kind=AnswerKind.CHOICE,
    )


def _zebralogic(row: Row) -> Iterator[Problem]:
    solution = Row.of(f"{row.place}, solution", row.require("solution"))
    header = solution.texts("header")
    houses = [solution.texts("rows", cells) for cells in solution.require("rows")]
    if any(len(cells) != len(header) for cells in houses):
        raise solution.error("a row does not have one cell for each name in the header")
    if any("___" in cells for cells in houses):
        raise row.error(
            "the solution is masked, so it cannot be scored. WildEval/ZebraLogic has the solutions"
        )
    grid = {f"House {cells[0]}": dict(zip(header[1:], cells[1:], strict=True)) for cells in houses}
    # The puzzle's text does not have the header's names.
    form = msgspec.json.format(msgspec.json.encode({"House 1": dict.fromkeys(header[1:], "...")}), indent=0)
    yield Problem(
        id=row.text("id") if row.has("id") else "",
        question=row.text("puzzle"),
        answer=msgspec.json.encode(grid).decode(),
        kind=AnswerKind.GRID,
        instruction=f"Answer with JSON that covers every house, in this form: {form.decode()[:-1]}, ...}}",
    )


BENCHMARKS = {
    "folio": Benchmark(_folio, ("premises", "conclusion", "label")),
    "ar_lsat": Benchmark(_ar_lsat, ("passage", "questions")),
    "zebralogic": Benchmark(_zebralogic, ("puzzle", "solution", "size")),
}
