"""Files of answer pairs."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from sequent_prover.answers.checker import as_problem
from sequent_prover.files import Row, json_rows, read_rows, read_text
from sequent_prover.problems.problem import Problem, fingerprint_text
from sequent_runtime.errors import UserError
from sequent_runtime.files import replacing

_LABELS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class Pair(msgspec.Struct, frozen=True, omit_defaults=True):
    question: str
    gold: str
    answer: str
    equivalent: bool | None = None
    labelled_by: str = ""
    id: str = ""

    @property
    def problem(self) -> Problem:
        return as_problem(self.gold, self.question)

    @property
    def group(self) -> str:
        """Pairs of one question stand or fall together. Without a question, so do those of one gold."""
        return fingerprint_text(self.question or self.gold)


def read_pairs(paths: Iterable[Path], *, labelled: bool = False) -> list[Pair]:
    """`gold` and `answer`, and optionally `question`, `equivalent` and `id`; or HardVerify-Math."""
    return [pair for path in paths for row in _rows(path) for pair in _pairs(row, labelled)]


def write_pairs(path: Path, pairs: Iterable[Pair]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(msgspec.json.Encoder().encode_lines(pairs))


def refuse_to_overwrite(*paths: Path) -> None:
    if existing := next(filter(Path.exists, paths), None):
        raise UserError(f"{existing} exists already. Remove it, or choose another --out")


def _rows(path: Path) -> Iterable[Row]:
    return json_rows(path, read_text(path)) if str(path) == "-" else read_rows(path, ["gold", "answer"])


def _pairs(row: Row, labelled: bool) -> Iterator[Pair]:
    def optional(name: str) -> str:
        return row.text(name) if row.has(name) else ""

    def whole(name: str) -> str:
        # Not stripped: the form feed that starts a damaged \frac is a part of it.
        value = row.fields.get(name)
        return (
            value.strip(" \r\n").encode(errors="replace").decode()
            if isinstance(value, str)
            else optional(name)
        )

    if row.has("ground_truth") and row.has("fn_output"):
        for side, label in (("fn_output", True), ("tn_output", False)):
            yield Pair(
                optional("question"),
                whole("ground_truth"),
                whole(side),
                label,
                "its authors",
                f"{optional('id')}/{side}",
            )
        return
    row.text("gold")
    if "answer" not in row.fields:  # An empty one is only wrong.
        row.require("answer")
    label_text = row.text("equivalent") if labelled else optional("equivalent")
    if label_text and label_text.lower() not in _LABELS:
        raise row.error(f"the field 'equivalent' should be true or false, not {label_text!r}")
    yield Pair(
        optional("question"),
        whole("gold"),
        whole("answer"),
        _LABELS.get(label_text.lower()),
        optional("labelled_by"),
        optional("id"),
    )
