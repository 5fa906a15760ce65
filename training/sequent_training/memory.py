"""An estimate of a trainer's memory on each GPU, from arithmetic alone. No GPU has ever checked it."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sequent_runtime.errors import UserError
from sequent_runtime.models.hub import model_folder
from sequent_training.settings import Machine, TrainSettings

_OVERHEAD_BYTES = 4 * 2**30  # CUDA, NCCL, and a chunk of logits.


class Shape(NamedTuple):
    parameters: float
    layers: int
    width: int
    context: int | None
    guessed: bool = False


def read_shape(model: str) -> Shape | None:
    """From its `config.json`, or else from a size such as 4B in its name."""
    with suppress(UserError, OSError, ValueError, KeyError):
        whole = json.loads((model_folder(model, ["config.json"]) / "config.json").read_bytes())
        config = whole.get("text_config", whole)
        layers, width = config["num_hidden_layers"], config["hidden_size"]
        feed_forward = (
            config.get("num_experts", 0) * config.get("moe_intermediate_size", 0)
            or config["intermediate_size"]
        )
        tables = config["vocab_size"] * width * (1 if whole.get("tie_word_embeddings") else 2)
        parameters = layers * 3 * width * (width + feed_forward) + tables
        return Shape(parameters, layers, width, config.get("max_position_embeddings"))
    if not (size := re.search(r"(?<![\w.])(\d+(?:\.\d+)?)([BM])\b", Path(model).name)):
        return None
    parameters = float(size[1]) * {"B": 1e9, "M": 1e6}[size[2]]
    layers = round((parameters / 12 / 80**2) ** (1 / 3))  # Dense models are about 80 times as wide as deep.
    return Shape(parameters, layers, 80 * layers, None, guessed=True)


def gigabytes(
    shape: Shape, settings: TrainSettings, machine: Machine, gpus: int, tokens: int, *, reference: bool
) -> float:
    """`tokens` are those of one batch. Weights, gradients and Adam's two moments take 4 bytes each."""
    held = shape.parameters * (4 if settings.lora_rank else 16 + 4 * reference) / (1 if machine.ddp else gpus)
    # Bytes for each unit of width. FSDP's layers pass bfloat16 to each other, and whole copies pass float32.
    between = 4 if machine.ddp or gpus == 1 else 2
    kept = 40 * shape.layers if machine.activation_checkpointing is False else between * shape.layers + 80
    gathered = 3 * 6 * shape.parameters / shape.layers  # A few layers are whole at any time.
    return (held + gathered + kept * tokens * shape.width + _OVERHEAD_BYTES) / 2**30
