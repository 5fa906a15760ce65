"""Our trainers beside stock TRL: the same tokens, batches, precision and checkpointing."""

import multiprocessing
import random
import resource
import tempfile
import time
from array import array
from collections.abc import AsyncIterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from sequent_bench.results import Table
from sequent_bench.tokenizer import write_tokenizer
from sequent_runtime.errors import require_train_extra
from sequent_training.examples import Example, Trace, save_examples
from sequent_training.launch import keeping_freed_memory
from sequent_training.settings import DpoSettings, Machine, SftSettings

_BATCH = 4
_LONG_PAIR = (16_000, 12_000)
_QWEN_VOCABULARY = 151_936


def _trace(rng: random.Random, length: int) -> Trace:
    """A quarter is the prompt. Then come turns of the model's, each with a shorter result."""
    turn = max(8, length // 4)
    mask = bytes(
        place >= length // 4 and (place % turn < 0.8 * turn or place > length - turn)
        for place in range(length)
    )
    return Trace(array("I", (rng.randrange(3, 200) for _ in range(length))), mask)


async def measure(model: str, quick: bool) -> AsyncIterator[Table]:
    require_train_extra("This benchmark")
    rng, scale = random.Random(0), 16 if quick else 1
    # Log-normal, with a 95th percentile of 2.7 times the median.
    mixed = [
        Example("", [_trace(rng, 8 + round(rng.lognormvariate(5.5, 0.6) / scale))])
        for _ in range(_BATCH * (2 if quick else 6))
    ]
    pairs = [Example("", [_trace(rng, length // scale) for length in _LONG_PAIR])] * 2
    with tempfile.TemporaryDirectory() as scratch:
        for title, method, student, examples in (
            (f"SFT of {Path(model).name}, in batches of {_BATCH}", "sft", model, mixed),
            (
                f"DPO on a pair of {_LONG_PAIR[0] // scale:,} and {_LONG_PAIR[1] // scale:,} tokens",
                "dpo",
                "",
                pairs,
            ),
        ):
            save_examples(examples, data := Path(scratch) / method)
            table = Table(
                title,
                note=""
                if student
                else f"The model has 2 layers of width 64, and Qwen's {_QWEN_VOCABULARY:,} tokens.",
            )
            for name in ("ours", "stock TRL", "stock TRL, packed")[: 3 if method == "sft" else 2]:
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                    table.rows[name] = process.submit(_train, name, method, student, data).result()
            yield table


def _train(name: str, method: str, model: str, data: Path) -> dict[str, float]:
    import datasets
    import torch
    import transformers
    from trl.trainer.sft_config import SFTConfig
    from trl.trainer.sft_trainer import SFTTrainer

    from sequent_training import dpo, harness, sft

    datasets.disable_progress_bars()
    transformers.logging.disable_progress_bar()
    if not model:
        model = str(write_tokenizer(data.parent / "small"))
        shape: dict[str, Any] = {
            "hidden_size": 64,
            "intermediate_size": 128,
            "num_hidden_layers": 2,
            "num_attention_heads": 2,
        }
        transformers.set_seed(0)
        transformers.LlamaForCausalLM(
            transformers.LlamaConfig(vocab_size=_QWEN_VOCABULARY, **shape)
        ).save_pretrained(model)
    dataset = datasets.load_from_disk(str(data))
    stage = harness.Stage(method, model, "", Machine(activation_checkpointing=True), data.parent / name)
    settings = SftSettings(epochs=1, batch_size=_BATCH, accumulation=1)
    if method == "dpo":
        if (
            name != "ours"
        ):  # Stock TRL's own passes over a padded batch, with our mask so that the losses agree.
            vars(dpo)["unpad"] = lambda model: None
        trainer = dpo.dpo_trainer(stage, DpoSettings(accumulation=1), dataset.shuffle(keep_in_memory=True))
    elif name == "ours":
        trainer = sft.sft_trainer(stage, settings, dataset)
    else:
        config = SFTConfig(**sft.offline_arguments(stage, settings, dataset), padding_free="packed" in name)
        trainer = SFTTrainer(args=config, train_dataset=dataset, **stage.parts(settings))
    marks: list[tuple[float, float]] = []

    class Clock(transformers.TrainerCallback):
        def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **_: Any) -> None:
            marks.extend([(time.perf_counter(), logs["num_tokens"])] if "loss" in logs else [])

    trainer.add_callback(Clock())
    trainer.remove_callback(transformers.PrinterCallback)
    with keeping_freed_memory():  # For all, since anyone can set it.
        loss = trainer.train().training_loss
    labels = [
        label for row in dataset for side in ("labels", "rejected_labels") for label in row.get(side, [])
    ]
    seconds, tokens = (
        last - first for first, last in zip(marks[0], marks[-1], strict=True)
    )  # Without the first step.
    on_gpu = torch.cuda.is_available()
    return {
        "trained tokens/s": tokens * (1 - labels.count(-100) / len(labels)) / seconds,
        "s/step": seconds / (len(marks) - 1),
        "peak MB": torch.cuda.max_memory_allocated() / 2**20
        if on_gpu
        else resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10,
        "mean loss": loss,
    }
