"""One HTML file with the tables, the plots and the episodes. It loads nothing from anywhere."""

import base64
import gzip
import re
from collections.abc import Iterator, Sequence
from importlib import resources
from pathlib import Path

import jinja2
import msgspec

from sequent_prover.evaluation import layout
from sequent_prover.evaluation.evaluate import Comparison, Report, compare, read_run
from sequent_prover.reading.plots import plots
from sequent_prover.reading.show import parts
from sequent_prover.runs import StoredRun
from sequent_prover.tables import FORMATS, Table, as_csv
from sequent_prover.trajectory import Answered
from sequent_prover.verifier.audit import Auditor, as_stored, audit_tables
from sequent_runtime.errors import UserError
from sequent_runtime.files import replacing
from sequent_runtime.journal import read_record, scan_journal
from sequent_runtime.messages import Message

TRANSCRIPT_MB = 100

_CHUNK_BYTES, _QUESTION_CHARS, _ANSWER_CHARS = 2**19, 120, 200
_OURS = b'<meta name="generator" content="sequent report">'


class _Conversation(msgspec.Struct):
    messages: list[Message]


def write_report(
    runs: Sequence[StoredRun],
    out: Path,
    *,
    tables: Path | None = None,
    first_samples: bool = False,
    transcript_mb: float = TRANSCRIPT_MB,
) -> None:
    """The first run is the baseline for the others."""
    if out.exists():
        with out.open("rb") as file:
            if _OURS not in file.read(1000):
                raise UserError(f"{out} exists, and is not a report. Choose another --out")
    reports, comparisons = _score(runs, first_samples)
    browser, found = _Browser(runs, transcript_mb), layout.tables(reports, comparisons)
    for number, run in enumerate(runs):
        auditor = Auditor()
        for episode in browser.read(number, run):
            if not episode.adaptive:
                auditor.add(as_stored(episode))
        found += [table for table in audit_tables(auditor.result(), f": {run.name}") if table.rows]
    browser.flush()
    figures = layout.figures(reports, comparisons)
    source = (resources.files(__package__) / "report.html").read_text("utf-8")
    page = (
        jinja2.Environment(autoescape=True)
        .from_string(source)
        .generate(
            runs=[(run.name, _model_name(run)) for run in runs],
            tables=[
                (table, _slug(table), {end: _base64(write(table).encode()) for end, write in FORMATS.items()})
                for table in found
            ],
            figures=_base64(as_csv(figures).encode()),
            plots=[(title, _base64(image)) for title, image in plots(reports)],
            index=_packed(browser.index),
            chunks=browser.chunks,
        )
    )
    out.parent.mkdir(parents=True, exist_ok=True)
    with replacing(out) as file:
        file.writelines(piece.encode(errors="replace") for piece in page)
    if tables:
        tables.mkdir(parents=True, exist_ok=True)
        (tables / "figures.csv").write_text(as_csv(figures) + "\n", "utf-8")
        for table in found:
            for end, write in FORMATS.items():
                (tables / f"{_slug(table)}.{end}").write_text(write(table) + "\n", "utf-8")


def _score(runs: Sequence[StoredRun], first_samples: bool) -> tuple[dict[str, Report], dict[str, Comparison]]:
    first = read_run(runs[0], first_samples)
    reports, comparisons = {first.name: first.report}, {}
    for other in (read_run(run, first_samples) for run in runs[1:]):
        reports[other.name] = other.report
        if comparison := compare(first, other):
            comparisons[other.name] = comparison
    return reports, comparisons


class _Browser:
    """Every episode is in the index. Transcripts are packed in chunks, evenly, as far as room allows."""

    def __init__(self, runs: Sequence[StoredRun], megabytes: float) -> None:
        self.index: list[tuple[object, ...]] = []
        self.chunks: list[str] = []
        self._room = (
            megabytes * 2**20 / max(1, sum(file.stat().st_size for run in runs for file in run.files))
        )
        self._passed = self._packed = self._waiting_bytes = 0
        self._waiting: list[msgspec.Raw] = []

    def read(self, number: int, run: StoredRun) -> Iterator[Answered]:
        for file in run.files:
            for offset, each in scan_journal(file, Answered):
                place = None
                if self._room and self._packed <= self._room * (self._passed + offset + 1):
                    place = (len(self.chunks), len(self._waiting))
                    self._add(read_record(file, offset, _Conversation).messages)
                texts = (
                    (each.answer or "")[:_ANSWER_CHARS],
                    each.problem.answer[:_ANSWER_CHARS],
                    each.problem.question[:_QUESTION_CHARS],
                )
                where = (number, each.benchmark, each.problem_id, each.sample)
                self.index.append((*where, each.tier, each.stop, *texts, "; ".join(each.reasons), place))
                yield each
            self._passed += file.stat().st_size

    def flush(self) -> None:
        self.chunks.append(_packed(self._waiting))
        self._packed += len(self.chunks[-1])
        self._waiting, self._waiting_bytes = [], 0

    def _add(self, messages: list[Message]) -> None:
        transcript = msgspec.json.encode(list(parts(messages)))
        self._waiting.append(msgspec.Raw(transcript))
        self._waiting_bytes += len(transcript)
        if self._waiting_bytes > _CHUNK_BYTES:
            self.flush()


def _model_name(run: StoredRun) -> str:
    """A report is passed around, so it has no path of its maker's machine."""
    name = str((run.settings or {}).get("model", ""))
    return Path(name).name if name.startswith("/") else name


def _packed(value: object) -> str:
    """Base64 cannot close the element that holds it."""
    return _base64(gzip.compress(msgspec.json.encode(value), 3, mtime=0))


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _slug(table: Table) -> str:
    return re.sub(r"[^a-z0-9]+", "-", table.title.lower().replace("'", "")).strip("-")[:120]
