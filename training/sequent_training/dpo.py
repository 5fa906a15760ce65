"""DPO over whole trajectories. Stock TRL would count the solver's output as the model's own words."""

from typing import Any

import torch
from trl.trainer.dpo_config import DPOConfig
from trl.trainer.dpo_trainer import DPOTrainer
from trl.trainer.utils import pad

from sequent_training.harness import Stage
from sequent_training.settings import DpoSettings
from sequent_training.sft import offline_arguments
from sequent_training.unpadded import IGNORED, unpad


class _TrajectoryTrainer(DPOTrainer):
    def _prepare_dataset(self, dataset: Any, *_: Any) -> Any:
        return dataset

    def compute_ref_log_probs(self, model: Any, inputs: Any) -> Any:
        unpad(model)  # TRL calls this before its constructor returns.
        return super().compute_ref_log_probs(model, inputs)  # type: ignore[no-untyped-call]


def _collate(rows: list[dict[str, Any]]) -> dict[str, torch.Tensor]:
    """The chosen traces, and then the rejected."""
    ids, labels = (
        [torch.tensor(row[side + column]) for side in ("", "rejected_") for row in rows]
        for column in ("input_ids", "labels")
    )
    return {
        "input_ids": pad(ids),
        "attention_mask": pad([torch.ones_like(row) for row in ids]),
        "completion_mask": pad([(row != IGNORED).long() for row in labels]),
        **{name: torch.tensor([row[name] for row in rows]) for name in rows[0] if name.startswith("ref_")},
    }


def dpo_trainer(stage: Stage, settings: DpoSettings, dataset: Any) -> Any:
    losses = {"sigmoid": 1.0, "sft": settings.sft_weight} if settings.sft_weight else {"sigmoid": 1.0}
    config = DPOConfig(
        **offline_arguments(stage, settings, dataset),
        beta=settings.beta,
        loss_type=list(losses),
        loss_weights=list(losses.values()),
        precompute_ref_log_probs=True,  # So that no second model stays in memory.
        remove_unused_columns=False,
    )
    trainer = _TrajectoryTrainer(
        args=config, train_dataset=dataset, data_collator=_collate, **stage.parts(settings)
    )
    unpad(trainer.model)
    return trainer
