"""A training stage, with its folder."""

import hashlib
from pathlib import Path

from sequent_prover.curation import SFT
from sequent_prover.folders import claim_folder, write_json
from sequent_runtime.errors import UserError, require_train_extra
from sequent_runtime.models.hub import load_template
from sequent_runtime.terminal import note
from sequent_training.examples import read_examples, within_limit
from sequent_training.settings import SftSettings

RESULT = "result.json"
"""Written last, so it marks a finished stage."""


def run_sft(data: Path, model: str, chat_template: str | None, settings: SftSettings, out: Path) -> None:
    require_train_extra("Training")
    path = data / SFT if data.is_dir() else data
    if not path.is_file():
        raise UserError(f"there is no {path}. Make it with sequent curate")
    template = load_template(model, chat_template)
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()[:16]
    examples = read_examples(path, template)

    from sequent_training.sft import context_length, is_main_process, train_sft

    examples = within_limit(
        examples, settings.max_length or context_length(model), drop=settings.drop_overlong
    )
    made_by = {"model": model, "data": digest, "template": template.fingerprint, "sft": settings}
    claim_folder(out / "training.json", made_by, "config.json")
    if (out / RESULT).exists():
        note(f"{out} is already trained")
        return
    result = train_sft(model, template, examples, settings, out)
    if is_main_process():
        write_json(out / RESULT, result)
