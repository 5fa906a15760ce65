"""Supervised fine-tuning with TRL, on tokens and masks that are already made."""

import ctypes
import os
import time
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

import datasets
import msgspec
import numpy as np
import torch
import transformers
from trl.trainer.sft_config import SFTConfig
from trl.trainer.sft_trainer import SFTTrainer

from sequent_runtime.errors import UserError
from sequent_runtime.models.embedded import fast_bf16, load_network
from sequent_runtime.models.template import ChatTemplate
from sequent_runtime.terminal import note
from sequent_training.examples import Example
from sequent_training.settings import SftSettings

_IGNORED = -100
_REPORT_SECONDS = 20
_SHORT_TRACE = 512
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


class SftResult(msgspec.Struct):
    traces: int
    tokens: int
    trained_tokens: int
    steps: int
    losses: list[float]
    seconds: float


class _Reporter(transformers.TrainerCallback):
    def __init__(self) -> None:
        self._started = self._reported = time.monotonic()

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **kwargs: Any) -> None:
        now, step, steps = time.monotonic(), state.global_step, state.max_steps
        if (
            "loss" in logs
            and is_main_process()
            and (now - self._reported >= _REPORT_SECONDS or step in (1, steps))
        ):
            self._reported = now
            left = timedelta(seconds=round((now - self._started) * (steps - step) / step))
            note(f"sft | step {step}/{steps} | loss {logs['loss']:.4f} | {left} left")


def context_length(model: str) -> int:
    try:
        return int(transformers.AutoConfig.from_pretrained(model).get_text_config().max_position_embeddings)
    except (OSError, ValueError) as error:
        raise UserError(f"cannot load the model {model}: {error}") from error


def is_main_process() -> bool:
    return os.environ.get("RANK", "0") == "0"


def build_trainer(
    model: str, template: ChatTemplate, examples: Sequence[Example], settings: SftSettings, out: Path
) -> Any:
    on_gpu = torch.cuda.is_available()
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    # Saved with the weights, so that the student is served as it was taught.
    tokenizer.chat_template = template.source
    config = SFTConfig(
        output_dir=str(out),
        num_train_epochs=settings.epochs,
        learning_rate=settings.learning_rate,
        warmup_steps=0.05,
        per_device_train_batch_size=settings.batch_size,
        gradient_accumulation_steps=settings.accumulation,
        seed=settings.seed,
        max_length=None,  # TRL would otherwise cut every trace at 1,024 tokens, and say nothing.
        dataset_kwargs={"skip_prepare_dataset": True},
        pad_to_multiple_of="auto" if on_gpu else None,
        use_cpu=not on_gpu,
        bf16=fast_bf16(),
        activation_checkpointing=on_gpu,
        save_strategy="no",
        logging_steps=1,
        report_to="none",
        disable_tqdm=True,
    )
    # With more, Trainer uses DataParallel, whose replicas all call the forward that TRL bound to the first.
    config._n_gpu = min(config.n_gpu, 1)
    # float32 weights under autocast: in bfloat16, small updates round away.
    network = load_network(model, torch.float32)
    if not on_gpu and max(len(example.ids) for example in examples) <= _SHORT_TRACE:
        network.set_attn_implementation("eager")  # Faster on a CPU, but its memory is quadratic.
    trainer = SFTTrainer(
        network, config, train_dataset=_dataset(examples), processing_class=tokenizer, callbacks=[_Reporter()]
    )
    trainer.remove_callback(transformers.PrinterCallback)
    return trainer


def train_sft(
    model: str, template: ChatTemplate, examples: Sequence[Example], settings: SftSettings, out: Path
) -> SftResult:
    if not torch.cuda.is_available():
        _keep_freed_memory()
    trainer = build_trainer(model, template, examples, settings, out)
    output = trainer.train()
    trainer.save_model()
    return SftResult(
        traces=len(examples),
        tokens=sum(len(example.ids) for example in examples),
        trained_tokens=sum(example.mask.count(1) for example in examples),
        steps=output.global_step,
        losses=[entry["loss"] for entry in trainer.state.log_history if "loss" in entry],
        seconds=output.metrics["train_runtime"],
    )


def _dataset(examples: Sequence[Example]) -> Any:
    ids = [np.array(example.ids, np.int32) for example in examples]
    labels = [
        np.where(np.frombuffer(example.mask, bool), row, _IGNORED)
        for row, example in zip(ids, examples, strict=True)
    ]
    return datasets.Dataset.from_dict({"input_ids": ids, "labels": labels})


def _keep_freed_memory() -> None:
    """glibc hands large tensors back to the kernel at every step, which halves the speed on a CPU."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, -1)
