"""GRPO with TRL's loss, on episodes and rewards that a callable supplies."""

import warnings
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

import datasets
import torch
import transformers
from trl.trainer.grpo_config import GRPOConfig
from trl.trainer.grpo_trainer import GRPOTrainer

from sequent_training.examples import Trace
from sequent_training.harness import WORK, Stage, export
from sequent_training.settings import GrpoSettings
from sequent_training.unpadded import unpad

_LONGEST_ROLLOUT = timedelta(hours=24)


class Batch(NamedTuple):
    traces: list[Trace]
    """Group after group."""
    rewards: list[float]
    metrics: dict[str, float]


Play = Callable[[int, Path], Batch]
"""Plays a step's episodes with the weights in a folder. Only the first process calls it."""


class _OnPolicyTrainer(GRPOTrainer):
    probe: tuple[tuple[Any, ...], torch.Tensor, torch.Tensor] | None = None
    """The update's first batch, with its mask and its log-probabilities before the update."""

    def compute_loss(self, model: Any, inputs: Any, *arguments: Any, **options: Any) -> Any:
        if self.probe is None:
            ids, present = (
                torch.cat([inputs[f"prompt_{x}"], inputs[f"completion_{x}"]], 1) for x in ("ids", "mask")
            )
            batch = (ids, present, inputs["completion_ids"].size(1))
            self.probe = (
                batch,
                (inputs["completion_mask"] * inputs["tool_mask"]).bool(),
                self._log_probs(batch),
            )
        return super().compute_loss(model, inputs, *arguments, **options)

    def record_step_kl(self) -> None:
        """KL(policy before the update || policy after it) a token, on each process's first batch."""
        assert self.probe
        (batch, mask, before), self.probe = self.probe, None
        change = (self._log_probs(batch) - before)[mask]
        self._metrics["train"]["step_kl"].append(
            self.accelerator.reduce((change.exp() - 1 - change).mean(), "mean").item()
        )

    @torch.no_grad()
    def _log_probs(self, batch: tuple[Any, ...]) -> Any:
        return self._get_per_token_logps_and_entropies(self.model, *batch)[0]


class _AfterUpdate(transformers.TrainerCallback):
    def __init__(self, work: Callable[[], None]) -> None:
        self._work = work

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._work()


def grpo_trainer(stage: Stage, settings: GrpoSettings, play: Play, longest: int) -> Any:
    several = torch.distributed.is_initialized()
    processes = torch.distributed.get_world_size() if several else 1
    # Not NCCL, which would keep the GPUs busy while the others wait for the rollout.
    waiting = torch.distributed.new_group(backend="gloo", timeout=_LONGEST_ROLLOUT) if several else None

    def rollout(prompts: list[str], trainer: Any) -> dict[str, Any]:
        weights = stage.out.resolve() / WORK / "policy"
        export(trainer, weights)
        torch.cuda.empty_cache()
        if several:
            torch.distributed.barrier(waiting)
        played: list[Any] = [None]
        if trainer.is_world_process_zero():
            played = [play(trainer.state.global_step // settings.updates, weights)]
        if several:
            torch.distributed.broadcast_object_list(played, group=waiting)
        batch: Batch = played[0]
        for name, value in batch.metrics.items():
            trainer._metrics["train"][name].append(value)
        start = trainer.accelerator.process_index * len(prompts)
        traces = [(trace, trace.mask.index(1)) for trace in batch.traces[start : start + len(prompts)]]
        return {
            "prompt_ids": [trace.ids[:first].tolist() for trace, first in traces],
            "completion_ids": [trace.ids[first:].tolist() for trace, first in traces],
            "env_mask": [list(trace.mask[first:]) for trace, first in traces],
            "logprobs": None,  # Episodes are on-policy, so TRL needs none.
            "earned": batch.rewards[start : start + len(prompts)],
        }

    def reward(earned: list[float], **_: Any) -> list[float | None]:
        return list(earned)

    batches = settings.batches_an_update(processes)
    config = GRPOConfig(
        **stage.arguments(settings, longest),
        max_steps=settings.steps * settings.updates,
        gradient_accumulation_steps=batches,
        steps_per_generation=batches * settings.updates,
        num_generations=settings.group_size,
        temperature=settings.temperature,
        epsilon=settings.clip,
        beta=settings.beta,
        entropy_coef=settings.entropy,
        disable_dropout=True,
    )
    # `play` chooses the problems, since it may drop some and draw more. TRL only counts them.
    slots = datasets.Dataset.from_dict({"prompt": [""] * (settings.prompts * settings.steps)})
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*experimental")
        trainer = _OnPolicyTrainer(
            args=config,
            train_dataset=slots,
            reward_funcs=reward,
            rollout_func=rollout,
            **stage.parts(settings),
        )
    for model in filter(None, (trainer.model, trainer.ref_model)):
        unpad(model)
    trainer.add_callback(_AfterUpdate(trainer.record_step_kl))
    return trainer
