"""SFT and DPO, on curated files."""

import hashlib
import os
from functools import partial
from pathlib import Path
from typing import Any

from sequent_prover.curation.settings import DPO, SFT
from sequent_prover.training.folder import finish, training_in
from sequent_runtime.errors import UserError, require_train_extra
from sequent_runtime.models.hub import load_template
from sequent_training.examples import DpoRow, SftRow, read_examples, save_examples, within_limit
from sequent_training.launch import gpus_of, launch
from sequent_training.memory import read_shape
from sequent_training.settings import DpoSettings, Machine, SftSettings

_EXAMPLES = "work/examples"


def train_offline(
    data: Path, model: str, chat_template: str | None, settings: SftSettings, machine: Machine, out: Path
) -> None:
    """DPO if the settings are DPO's."""
    require_train_extra("Training")
    method = "dpo" if isinstance(settings, DpoSettings) else "sft"
    path = data / (DPO if method == "dpo" else SFT) if data.is_dir() else data
    if not path.is_file():
        raise UserError(f"there is no {path}. Make it with sequent curate")
    template = load_template(model, chat_template)
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()[:16]
    read = read_examples(path, template, DpoRow if method == "dpo" else SftRow)
    limit = settings.max_length or ((shape := read_shape(model)) and shape.context)
    examples = within_limit(read, limit, drop=settings.drop_overlong) if limit else read
    traces = [trace for example in examples for trace in example.traces]
    counts = {
        "traces": len(traces),
        "dropped_as_too_long": len(read) - len(examples),
        "tokens": sum(len(trace.ids) for trace in traces),
        "trained_tokens": sum(trace.mask.count(1) for trace in traces),
    }
    gpus = gpus_of(machine)
    made_by = {"model": model, "data": digest, "template": template.fingerprint, method: settings}
    with training_in(out, made_by, machine) as unfinished:
        if unfinished:
            save_examples(examples, out / _EXAMPLES)
            del read, examples, traces
            work = partial(_train, method, model, template.source, settings, machine, out, counts)
            launch(work, gpus, len(gpus) or machine.processes or 1)


def _train(
    method: str,
    model: str,
    template: str,
    settings: SftSettings,
    machine: Machine,
    out: Path,
    counts: dict[str, Any],
) -> None:
    os.environ["TQDM_DISABLE"] = "1"  # For TRL's bar over the reference model.
    import datasets

    from sequent_training.dpo import dpo_trainer
    from sequent_training.harness import Stage
    from sequent_training.sft import sft_trainer

    datasets.disable_progress_bars()
    stage, dataset = (
        Stage(method, model, template, machine, out),
        datasets.load_from_disk(str(out / _EXAMPLES)),
    )
    if isinstance(settings, DpoSettings):
        trainer = dpo_trainer(stage, settings, dataset)
    else:
        trainer = sft_trainer(stage, settings, dataset)
    finish(out, method, counts | stage.train(trainer))
