"""A training stage's folder: what made it, and how it is finished."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import msgspec

from sequent_prover.folders import claim_folder, read_manifest, write_json
from sequent_prover.tables import Table, as_markdown
from sequent_runtime.errors import UserError
from sequent_runtime.journal import open_journal
from sequent_runtime.terminal import note
from sequent_training.settings import Machine

MANIFEST, RESULT = "training.json", "result.json"
"""The result is written last, so it marks a finished stage."""


@contextmanager
def training_in(out: Path, made_by: dict[str, Any], machine: Machine) -> Iterator[bool]:
    """Holds the folder, and gives whether there is anything left to do."""
    for name in machine.report_to:
        if not find_spec(name):
            raise UserError(f"logging to {name} needs it: run pip install {name}")
    claim_folder(out / MANIFEST, made_by, "config.json", "README.md", "work")
    if (out / RESULT).exists():
        note(f"{out} is already trained")
    with open_journal(out / ".lock"):
        yield not (out / RESULT).exists()
        shutil.rmtree(out / "work", ignore_errors=True)


def finish(out: Path, method: str, result: dict[str, Any]) -> None:
    if os.environ.get("RANK", "0") != "0":
        return
    manifest = read_manifest(out / MANIFEST)
    assert manifest
    facts = {**manifest.settings, **{name: value for name, value in result.items() if name != "losses"}}
    facts |= manifest.software | {name: version(name) for name in ("trl", "transformers", "torch")}
    rows = [
        [name, value if isinstance(value, str) else msgspec.json.encode(value).decode()]
        for name, value in facts.items()
    ]
    card = [
        f"---\nlibrary_name: transformers\ntags: [sequent-prover, trl, {method}]\n---",
        f"# A model trained with {method.upper()} by Sequent-Prover",
        "It loads in transformers and SGLang, with the chat template that it was taught in. "
        "Only its own tokens were in the loss. The base model's licence applies.",
        as_markdown(Table("What made it", ["fact", "value"], rows)),
    ]
    (out / "README.md").write_text("\n\n".join(card) + "\n", "utf-8")
    write_json(out / RESULT, result)
