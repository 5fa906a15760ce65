"""Finds a model's tokenizer and chat template, in a folder or on the Hugging Face hub."""

import json
from importlib import resources
from pathlib import Path

from tokenizers import Tokenizer

from sequent_runtime.errors import UserError
from sequent_runtime.models.template import ChatTemplate, UnusableTemplate
from sequent_runtime.models.vocabulary import Vocabulary

_FILES = ["tokenizer.json", "tokenizer_config.json", "chat_template.jinja"]


def load_template(model: str, template_file: str | None = None) -> ChatTemplate:
    """The given template, or the model's own, or ours for a ChatML model whose own has no tool calls."""
    tokenizer_file, config_file, own_file = map(model_folder(model, _FILES).joinpath, _FILES)
    if not tokenizer_file.is_file():
        raise UserError(f"{model} has no tokenizer.json")
    vocabulary = Vocabulary(Tokenizer.from_file(str(tokenizer_file)))
    config = json.loads(config_file.read_bytes()) if config_file.is_file() else {}
    special_tokens = {
        name: token["content"] if isinstance(token, dict) else token
        for name in ("bos_token", "eos_token")
        if (token := config.get(name))
    }
    if template_file:
        return ChatTemplate(vocabulary, Path(template_file).read_text("utf-8-sig"), special_tokens)
    own = own_file.read_text("utf-8") if own_file.is_file() else config.get("chat_template")
    try:
        return ChatTemplate(vocabulary, own if isinstance(own, str) else "", special_tokens)
    except UnusableTemplate as error:
        if "<|im_start|>" not in vocabulary.controls:
            raise UserError(
                f"{model}: {error}. Give one with --chat-template, or use --api openai"
            ) from error
    return ChatTemplate(
        vocabulary, (resources.files(__package__) / "chatml.jinja").read_text("utf-8"), special_tokens
    )


def model_folder(model: str, files: list[str]) -> Path:
    if Path(model).is_dir():
        return Path(model)
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    try:
        with disable_progress_bars():
            return Path(snapshot_download(model, allow_patterns=files))
    except Exception as error:  # The hub client raises its HTTP library's errors as well as its own.
        reason = str(error).strip().partition("\n")[0]
        raise UserError(f"{model} is neither a folder nor a model that the hub gives: {reason}") from error
