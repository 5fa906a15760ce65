"""The counts of a curation, and the data card that states them."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec import field

from sequent_prover.curation.select import REASONS
from sequent_prover.curation.settings import DPO, SFT, CurationSettings, in_split
from sequent_prover.tables import Table, as_markdown


class Counts(msgspec.Struct):
    trajectories: int = 0
    sft_rows: int = 0
    dpo_pairs: int = 0
    repairs: int = 0
    """SFT rows in which a solver call failed and the model recovered."""
    left_out: Counter[str] = field(default_factory=Counter)
    files: Counter[str] = field(default_factory=Counter)
    benchmarks: dict[str, Counter[str]] = field(default_factory=dict)


def data_card(
    counts: Counts, settings: CurationSettings, runs: Sequence[tuple[str, str]], held_out: int
) -> str:
    """Its front matter lets `datasets.load_dataset(FOLDER, "sft")` find the files."""
    front = ["---", "configs:"]
    for name in (SFT, DPO):
        if splits := [split for split in ("train", "validation") if counts.files[in_split(name, split)]]:
            front += [f"- config_name: {Path(name).stem}", "  data_files:"]
            front += [f"  - {{split: {split}, path: {in_split(name, split)}}}" for split in splits]
    columns = ["trajectories", "sft_rows", "dpo_pairs"]
    tables = [
        Table("Sources", ["run", "model"], [list(run) for run in runs]),
        Table(
            "Settings",
            ["setting", "value"],
            [[name, str(value)] for name, value in msgspec.structs.asdict(settings).items()],
        ),
        Table(
            "Files", ["file", "rows"], [[name, str(count)] for name, count in sorted(counts.files.items())]
        ),
        Table(
            "Benchmarks",
            ["benchmark", *(re.sub("_", " ", column) for column in columns)],
            [
                [name, *(str(each[column]) for column in columns)]
                for name, each in sorted(counts.benchmarks.items())
            ],
        ),
        Table(
            "Left out of SFT",
            ["reason", "meaning", "trajectories"],
            [[reason, REASONS[reason], str(count)] for reason, count in counts.left_out.most_common()],
        ),
    ]
    summary = (
        f"{counts.sft_rows} SFT rows, of which {counts.repairs} have a repair, "
        f"and {counts.dpo_pairs} DPO pairs, from {counts.trajectories} trajectories. "
        + (f"What overlaps {held_out} evaluation problems is left out. " if held_out else "")
        + "Tiers were set by a program, and each benchmark keeps its own licence."
    )
    parts = ["\n".join([*front, "---"])] if len(front) > 2 else []
    return "\n\n".join([*parts, "# Curated solver trajectories", summary, *map(as_markdown, tables)]) + "\n"
