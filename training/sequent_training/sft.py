"""Supervised fine-tuning with TRL, on tokens and labels that are already made."""

from typing import Any

import torch
from trl.trainer.sft_config import SFTConfig
from trl.trainer.sft_trainer import SFTTrainer

from sequent_training.harness import Stage
from sequent_training.settings import SftSettings
from sequent_training.unpadded import unpad


def offline_arguments(stage: Stage, settings: SftSettings, dataset: Any) -> dict[str, Any]:
    return stage.arguments(settings, max(dataset["length"])) | {
        "num_train_epochs": settings.epochs,
        "gradient_accumulation_steps": settings.accumulation,
        "max_length": None,  # TRL would otherwise cut every trace at 1,024 tokens, and say nothing.
        # Each process waits for the one with the longest traces, so they should get traces of one length.
        "train_sampling_strategy": "group_by_length" if torch.distributed.is_initialized() else "random",
    }


def sft_trainer(stage: Stage, settings: SftSettings, dataset: Any) -> Any:
    config = SFTConfig(
        **offline_arguments(stage, settings, dataset), dataset_kwargs={"skip_prepare_dataset": True}
    )
    trainer = SFTTrainer(args=config, train_dataset=dataset, **stage.parts(settings))
    unpad(trainer.model)
    return trainer
