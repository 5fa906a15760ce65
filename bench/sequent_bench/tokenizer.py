"""A small ChatML tokenizer with Qwen's control tokens, so that no benchmark needs a download."""

import json
from pathlib import Path

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from sequent_bench.solver.families import FAMILIES, generate
from sequent_prover.settings import default_system_prompt

_SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
_ADDED = [f"<{slash}{name}>" for name in ("think", "tool_call", "tool_response") for slash in ("", "/")]


def write_tokenizer(folder: Path, more_text: str = "") -> Path:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        special_tokens=_SPECIAL, initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), show_progress=False
    )
    scripts = [script for family in FAMILIES for script in generate(family, 3)]
    tokenizer.train_from_iterator([default_system_prompt(), more_text, *scripts], trainer)
    tokenizer.add_tokens(_ADDED)
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {"tokenizer_class": "TokenizersBackend", "eos_token": "<|im_end|>", "pad_token": "<|endoftext|>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder
