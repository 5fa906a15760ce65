"""Indexes runs, and writes the rows that `select` chooses."""

import os
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw

from sequent_prover.curation.card import Counts, data_card
from sequent_prover.curation.index import Entry, Index
from sequent_prover.curation.select import REASONS, Selector
from sequent_prover.curation.settings import CARD, DPO, LEFT_OUT, SFT, CurationSettings, in_split
from sequent_prover.folders import FORMAT_VERSION, claim_folder
from sequent_prover.problems.overlap import HeldOut
from sequent_prover.problems.problem import Problem, fingerprint_problems
from sequent_prover.runs import run_settings, trajectory_files
from sequent_runtime.files import replacing
from sequent_runtime.journal import is_being_written, read_record
from sequent_runtime.messages import Function, Message, ToolCall
from sequent_runtime.tools import TOOLS

_DEFAULTS = CurationSettings()
_LOOK_SECONDS = 0.5


class _Trace(msgspec.Struct):
    """Its long parts are copied, and never decoded."""

    messages: list[Raw]
    answer: str | None
    sampled: Raw = Raw(b"null")


def curate(
    runs: Sequence[Path],
    out: Path,
    settings: CurationSettings = _DEFAULTS,
    held_out: Sequence[Problem] = (),
    *,
    follow: bool = False,
) -> Counts:
    """With `follow`, it keeps up with runs that are still being written, and ends when they do."""
    files = sorted({file.resolve() for run in runs for file in trajectory_files(run)})
    made_by = {
        "runs": [os.path.relpath(file, out.resolve()) for file in files],
        **msgspec.to_builtins(settings),
    }
    made_by["runs"].sort()
    made_by["held_out"] = fingerprint_problems(held_out) if held_out else None
    splits = ("train", "validation") if settings.validation else ("train",)
    names = [LEFT_OUT, *(in_split(name, split) for name in (SFT, DPO) for split in splits)]
    with closing(Index(files, HeldOut(held_out))) as index, ExitStack() as stack:
        while follow and any(map(is_being_written, files)):
            index.catch_up()
            time.sleep(_LOOK_SECONDS)
        index.catch_up()
        claim_folder(out / "curation.json", made_by, CARD, *names)
        writer = _Writer(
            files, settings, {name: stack.enter_context(replacing(out / name)) for name in names}
        )
        selector = Selector(settings, index.problems())
        for group in index.problems():
            writer.write_problem(group, selector)
    sources = [(file.parent.name, str(run_settings(file).get("model", "unknown"))) for file in files]
    with replacing(out / CARD) as card:
        card.write(data_card(writer.counts, settings, sources, len(held_out)).encode())
    return writer.counts


class _Writer:
    def __init__(self, files: list[Path], settings: CurationSettings, outputs: dict[str, Any]) -> None:
        self._files, self._settings, self._outputs = files, settings, outputs
        self._tools = [Raw(msgspec.json.encode(run_settings(file).get("tools", TOOLS))) for file in files]
        self.counts = Counts()

    def write_problem(self, group: list[Entry], selector: Selector) -> None:
        choice, split, counts = selector.choose(group), selector.split(group[0]), self.counts
        traces = {entry: self._read(entry) for entry in choice.kept}
        for entry, trace in traces.items():
            row: dict[str, Any] = {
                "messages": trace.messages,
                "tools": self._tools[entry.file],
                "sampled": trace.sampled,
            }
            if self._settings.answer_only:
                call = ToolCall("call_0", Function("finish", {"answer": trace.answer}))
                row |= {
                    "messages": [*trace.messages[: entry.opening], Message("assistant", "", "", (call,))],
                    "sampled": None,
                }
            self._write(in_split(SFT, split), entry, row)
            counts.repairs += entry.repaired and not self._settings.answer_only
        for better, worse in choice.pairs:
            chosen, rejected = traces[better], self._read(worse)
            pair = {
                "prompt": chosen.messages[: better.opening],
                "chosen": chosen.messages[better.opening :],
                "rejected": rejected.messages[worse.opening :],
                "rejected_tier": worse.tier,
                "tools": self._tools[better.file],
                "chosen_sampled": chosen.sampled,
                "rejected_sampled": rejected.sampled,
            }
            self._write(in_split(DPO, split), better, pair)
        paired = {worse for _, worse in choice.pairs}
        for entry, reason in choice.left_out:
            details = [REASONS[reason]] if entry.is_gold and not entry.barred else Raw(entry.details)
            where = {"run": self._files[entry.file].parent.name, "sample": entry.sample}
            self._write(
                LEFT_OUT, entry, where | {"reason": reason, "details": details, "in_dpo": entry in paired}
            )
            counts.left_out[reason] += 1
        added = {"trajectories": len(group), "sft_rows": len(choice.kept), "dpo_pairs": len(choice.pairs)}
        counts.benchmarks.setdefault(group[0].benchmark, Counter()).update(added)
        for name, count in added.items():
            setattr(counts, name, getattr(counts, name) + count)

    def _read(self, entry: Entry) -> _Trace:
        return read_record(self._files[entry.file], entry.offset, _Trace)

    def _write(self, name: str, entry: Entry, fields: dict[str, Any]) -> None:
        head = {"version": FORMAT_VERSION, "problem_id": entry.problem_id, "benchmark": entry.benchmark}
        self._outputs[name].writelines((msgspec.json.encode(head | fields), b"\n"))
        self.counts.files[name] += 1
