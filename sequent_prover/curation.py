"""Turns runs into training data: gold traces for SFT, and gold against the rest for DPO."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import cycle, takewhile
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from sequent_prover.folders import claim_folder
from sequent_prover.problems.problem import fingerprint
from sequent_prover.runs import trajectory_files
from sequent_prover.trajectory import Outcome, Tier
from sequent_runtime.files import replacing
from sequent_runtime.journal import read_record, scan_journal
from sequent_runtime.messages import Message, ToolSpec
from sequent_runtime.models.base import Tokens
from sequent_runtime.tools import TOOLS
from sequent_training.examples import SftRow

SFT, DPO, LEFT_OUT = "sft.jsonl", "dpo.jsonl", "left_out.jsonl"

_REASONS = {Tier.GOLD: "duplicate", Tier.SILVER: "silver", Tier.REJECTED: "rejected"}


class DpoRow(msgspec.Struct, kw_only=True):
    version: Literal[1] = 1
    problem_id: str
    benchmark: str
    prompt: list[Message]
    chosen: list[Message]
    rejected: list[Message]
    rejected_tier: Tier
    tools: Sequence[ToolSpec]
    chosen_sampled: Tokens | None
    rejected_sampled: Tokens | None


class LeftOut(msgspec.Struct, kw_only=True):
    """A trajectory that is no SFT row."""

    version: Literal[1] = 1
    run: str
    problem_id: str
    benchmark: str
    sample: int
    reason: str
    details: list[str]
    in_dpo: bool


class Counts(msgspec.Struct):
    trajectories: int = 0
    sft_rows: int = 0
    dpo_pairs: int = 0
    left_out: Counter[str] = msgspec.field(default_factory=Counter)


class _Head(Outcome, kw_only=True):
    reasons: list[str]
    messages: list[Message]


class _Trace(_Head, kw_only=True):
    sampled: Tokens | None = None


class _Entry(NamedTuple):
    """Where a trajectory is. Only these stay in memory."""

    path: Path
    offset: int
    sample: int
    tier: Tier
    actions: str | None
    """A fingerprint of the model's turns, if it had any."""

    def read(self) -> _Trace:
        return read_record(self.path, self.offset, _Trace)


def curate(runs: Sequence[Path], out: Path) -> Counts:
    paths = list(dict.fromkeys(file.resolve() for run in runs for file in trajectory_files(run)))
    groups = _index(paths)
    names = sorted(os.path.relpath(path, out.resolve()) for path in paths)
    claim_folder(out / "curation.json", {"runs": names}, SFT, DPO, LEFT_OUT)
    counts = Counts(trajectories=sum(map(len, groups)))
    with replacing(out / SFT) as sft, replacing(out / DPO) as dpo, replacing(out / LEFT_OUT) as left_out:
        for group in groups:
            for row in _curate_problem(group):
                if isinstance(row, SftRow):
                    file, counts.sft_rows = sft, counts.sft_rows + 1
                elif isinstance(row, DpoRow):
                    file, counts.dpo_pairs = dpo, counts.dpo_pairs + 1
                else:
                    file = left_out
                    counts.left_out[row.reason] += 1
                file.write(msgspec.json.encode(row) + b"\n")
    return counts


def _index(paths: Sequence[Path]) -> list[list[_Entry]]:
    """Entries by problem and prompt, in an order that does not depend on when each episode finished."""
    groups: defaultdict[tuple[str, str, str], list[_Entry]] = defaultdict(list)
    for path in paths:
        for offset, head in scan_journal(path, _Head):
            own = [
                (message.reasoning_content, message.content, [call.function for call in message.tool_calls])
                for message in head.messages
                if message.role == "assistant"
            ]
            entry = _Entry(path, offset, head.sample, head.tier, fingerprint(own) if own else None)
            groups[*head.problem_key, fingerprint(_prompt(head.messages))].append(entry)
    return [sorted(groups[key], key=lambda entry: (entry.path, entry.sample)) for key in sorted(groups)]


def _curate_problem(group: list[_Entry]) -> Iterator[SftRow | DpoRow | LeftOut]:
    firsts: dict[str | None, _Entry] = {}
    for entry in sorted(group, key=lambda entry: entry.tier is not Tier.GOLD):
        firsts.setdefault(entry.actions, entry)
    gold = [entry for entry in firsts.values() if entry.tier is Tier.GOLD]
    others = [entry for entry in firsts.values() if entry.tier is not Tier.GOLD and entry.actions]
    pairs = dict(zip(others, cycle(gold), strict=False))
    for entry in group:
        trace = entry.read()
        if entry in gold:
            yield SftRow(
                problem_id=trace.problem_id,
                benchmark=trace.benchmark,
                messages=trace.messages,
                tools=TOOLS,
                sampled=trace.sampled,
            )
            continue
        if entry in pairs:
            yield _pair(pairs[entry].read(), trace)
        yield LeftOut(
            run=entry.path.parent.name,
            problem_id=trace.problem_id,
            benchmark=trace.benchmark,
            sample=trace.sample,
            reason=_REASONS[entry.tier],
            details=["the same turns as a trace that is kept"] if entry.tier is Tier.GOLD else trace.reasons,
            in_dpo=entry in pairs,
        )


def _pair(chosen: _Trace, rejected: _Trace) -> DpoRow:
    prompt = _prompt(chosen.messages)
    return DpoRow(
        problem_id=chosen.problem_id,
        benchmark=chosen.benchmark,
        prompt=prompt,
        chosen=chosen.messages[len(prompt) :],
        rejected=rejected.messages[len(prompt) :],
        rejected_tier=rejected.tier,
        tools=TOOLS,
        chosen_sampled=chosen.sampled,
        rejected_sampled=rejected.sampled,
    )


def _prompt(messages: list[Message]) -> list[Message]:
    return list(takewhile(lambda message: message.role != "assistant", messages))
