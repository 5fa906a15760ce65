"""What the three trainers share: their arguments, their logs, checkpoints that resume, and the export."""

import logging
import shutil
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import peft
import torch
import transformers

from sequent_runtime.files import replacing
from sequent_runtime.models.embedded import fast_bf16, load_network
from sequent_runtime.monitoring.training import TrainingView
from sequent_training.settings import Machine, TrainSettings

LOG, WORK = "log.jsonl", "work"
"""`work` holds what only a restart needs, and goes when training has ended."""

_COMPLETE = "complete"
_LONG_TRACE = 2048


@dataclass
class Stage:
    name: str
    model: str
    chat_template: str
    """Its source, which is saved with the weights so that the student is served as it was taught."""
    machine: Machine
    out: Path

    def arguments(self, settings: TrainSettings, longest: int) -> dict[str, Any]:
        on_gpu, machine = torch.cuda.is_available(), self.machine
        checkpointing = machine.activation_checkpointing
        if checkpointing is None:
            checkpointing = on_gpu or longest > _LONG_TRACE
        sharded = _can_shard() and not machine.ddp
        fsdp = {"version": 2, "activation_checkpointing": checkpointing, "cpu_ram_efficient_loading": True}
        return {
            "output_dir": str(self.out / WORK),
            "learning_rate": settings.learning_rate,
            "lr_scheduler_type": settings.schedule.replace("constant", "constant_with_warmup"),
            "warmup_steps": settings.warmup,
            "per_device_train_batch_size": settings.batch_size,
            "seed": settings.seed,
            "use_cpu": not on_gpu,
            "bf16": fast_bf16(),
            "activation_checkpointing": checkpointing and not sharded,
            "ddp_find_unused_parameters": False,
            "pad_to_multiple_of": None,
            "save_strategy": "no",  # `_Checkpoints` asks for them.
            "logging_steps": 1,
            "report_to": [name for name in machine.report_to if name != "tensorboard"] or "none",
            "disable_tqdm": True,
            **({"fsdp": True, "fsdp_config": fsdp} if sharded else {}),
        }

    def parts(self, settings: TrainSettings) -> dict[str, Any]:
        """Call it after the trainer's arguments are made, since they decide how the weights load."""
        tokenizer = transformers.AutoTokenizer.from_pretrained(self.model)
        tokenizer.chat_template = self.chat_template
        rank = settings.lora_rank
        lora = rank and peft.LoraConfig(
            r=rank, lora_alpha=2 * rank, target_modules="all-linear", task_type="CAUSAL_LM"
        )
        # float32 weights under autocast: in bfloat16, small updates round away.
        return {
            "model": load_network(self.model, torch.float32),
            "processing_class": tokenizer,
            "peft_config": lora,
        }

    def train(self, trainer: Any, *, save_every: int = 1) -> dict[str, Any]:
        """From the last whole checkpoint, if there is one. Returns facts for the stage's result."""
        logging.getLogger("accelerate").setLevel(logging.ERROR)
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.create_model_card = lambda **_: None  # TRL's would also go into each checkpoint.
        trainer.add_callback(_Checkpoints(trainer.accelerator, self.machine.checkpoint_minutes, save_every))
        if "tensorboard" in self.machine.report_to and trainer.is_world_process_zero():
            from torch.utils.tensorboard.writer import SummaryWriter
            from transformers.integrations.integration_utils import TensorBoardCallback

            trainer.add_callback(TensorBoardCallback(SummaryWriter(str(self.out / "tensorboard"))))
        saved = [marker.parent for marker in self.out.glob(f"{WORK}/checkpoint-*/{_COMPLETE}")]
        latest = max(saved, key=lambda folder: int(folder.name.split("-")[1]), default=None)
        with TrainingView(self.name, self.out, shown=trainer.is_world_process_zero()) as view:
            trainer.add_callback(_Reporter(view, self.out / LOG))
            output = trainer.train(resume_from_checkpoint=latest and str(latest))
            export(trainer, self.out)
        return {
            "steps": output.global_step,
            "losses": [entry["loss"] for entry in trainer.state.log_history if "loss" in entry],
            "seconds": output.metrics["train_runtime"],
        }


def _can_shard() -> bool:
    return torch.cuda.is_available() and torch.distributed.is_initialized()


def export(trainer: Any, folder: Path) -> None:
    """A plain bfloat16 model, with any LoRA merged in. Every process must call it, for FSDP to gather."""
    state = trainer.accelerator.get_state_dict(trainer.model)
    if not trainer.is_world_process_zero():
        return
    network = trainer.accelerator.unwrap_model(trainer.model)
    scale = 0.0
    if isinstance(network, peft.PeftModel):
        lora: Any = network.peft_config["default"]
        scale, network = lora.lora_alpha / lora.r, network.get_base_model()
    weights = {}
    for name, tensor in state.items():
        if ".lora_" in name or (name.endswith("lm_head.weight") and network.config.tie_word_embeddings):
            continue
        if name.endswith(".base_layer.weight"):
            down, up = (state[name.replace("base_layer", f"lora_{side}.default")] for side in "AB")
            tensor = tensor + scale * up @ down
        plain = name.removeprefix("base_model.model.").replace(".base_layer", "")
        weights[plain] = tensor.detach().to("cpu", torch.bfloat16)
    network.save_pretrained(folder, state_dict=weights)
    config = transformers.AutoConfig.from_pretrained(folder)
    config.dtype, config.use_cache = torch.bfloat16, True
    config.save_pretrained(folder)
    trainer.processing_class.save_pretrained(folder)


class _Checkpoints(transformers.TrainerCallback):
    """By the clock. The last one is deleted only when the next is whole, so a kill always leaves one."""

    def __init__(self, accelerator: Any, minutes: float, every: int) -> None:
        self._accelerator, self._seconds, self._every = accelerator, 60 * minutes, every
        self._last = time.monotonic()

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        due = torch.tensor(
            float(time.monotonic() - self._last >= self._seconds), device=self._accelerator.device
        )
        agreed = bool(self._accelerator.reduce(due, "sum"))
        control.should_save = (
            agreed and state.global_step % self._every == 0 and state.global_step < state.max_steps
        )

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._accelerator.wait_for_everyone()
        self._last = time.monotonic()
        if state.is_world_process_zero:
            latest = Path(args.output_dir) / f"checkpoint-{state.global_step}"
            (latest / _COMPLETE).touch()
            for older in set(latest.parent.glob("checkpoint-*")) - {latest}:
                shutil.rmtree(older)


class _Reporter(transformers.TrainerCallback):
    def __init__(self, view: TrainingView, log: Path) -> None:
        self._view, self._log = view, log

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.is_world_process_zero:  # Without the steps that came after the checkpoint.
            with replacing(self._log) as file:
                file.write(msgspec.json.Encoder().encode_lines(state.log_history))

    def on_log(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.is_world_process_zero and "loss" in (entry := state.log_history[-1]):
            with self._log.open("ab") as file:
                file.write(msgspec.json.encode(entry) + b"\n")
            self._view.update(state.global_step, state.max_steps, entry)
