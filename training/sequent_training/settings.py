"""The trainers' settings. Reading them needs no torch."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from sequent_runtime.errors import UserError

_Count = Annotated[int, Meta(ge=1)]
_Rate = Annotated[float, Meta(gt=0, le=1)]
_Epochs = Annotated[float, Meta(gt=0, le=10**4)]
_Weight = Annotated[float, Meta(ge=0, le=10**3)]


class Machine(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Where training runs and what it reports to. A stage resumes if these change."""

    gpus: str = "all"
    processes: _Count | None = None
    """Without a GPU, how many. With GPUs there is one for each."""
    ddp: bool = False
    """A whole copy of the model on each GPU, in place of FSDP's shards."""
    activation_checkpointing: bool | None = None
    checkpoint_minutes: Annotated[float, Meta(ge=0)] = 15
    report_to: tuple[Literal["tensorboard", "wandb"], ...] = ()


class TrainSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    learning_rate: _Rate = 1e-5
    schedule: Literal["linear", "cosine", "constant"] = "linear"
    warmup: Annotated[float, Meta(ge=0, lt=1)] = 0.05
    batch_size: _Count = 1
    lora_rank: _Count | None = None
    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0


class SftSettings(TrainSettings, frozen=True, kw_only=True):
    epochs: _Epochs = 2.0
    accumulation: _Count = 8
    max_length: _Count | None = None
    drop_overlong: bool = False


class DpoSettings(SftSettings, frozen=True, kw_only=True):
    epochs: _Epochs = 1.0
    learning_rate: _Rate = 1e-6
    beta: _Rate = 0.1
    sft_weight: _Weight = 0.0


class GrpoSettings(TrainSettings, frozen=True, kw_only=True):
    learning_rate: _Rate = 1e-6
    schedule: Literal["linear", "cosine", "constant"] = "constant"
    warmup: Annotated[float, Meta(ge=0, lt=1)] = 0.0
    steps: _Count = 100
    """Each plays `prompts` problems `group_size` times, and makes `updates` updates from them."""
    prompts: _Count = 32
    group_size: Annotated[int, Meta(ge=2)] = 8
    updates: _Count = 1
    temperature: Annotated[float, Meta(gt=0, le=100)] = 1.0
    clip: _Rate = 0.2
    beta: _Weight = 0.0
    entropy: _Weight = 0.0

    def batches_an_update(self, processes: int) -> int:
        batches, rest = divmod(self.prompts * self.group_size, self.updates * self.batch_size * processes)
        if rest:
            raise UserError(
                f"prompts x group_size ({self.prompts * self.group_size}) does not divide by "
                f"updates x batch_size x processes ({self.updates} x {self.batch_size} x {processes})"
            )
        return batches
