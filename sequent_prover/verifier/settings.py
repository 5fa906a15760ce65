"""Which verifier model is asked, and what it said."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from sequent_runtime.models.base import ModelSettings

RewardMode = Literal["addon", "model_only", "mixed"]


class VerifierSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    model: str
    """A server's URL, with `#NAME` if it has several models; or a folder or hub id, to run here."""
    template: str | None = None
    max_tokens: Annotated[int, Meta(ge=1)] = 4096
    mode: RewardMode = "addon"
    weight: Annotated[float, Meta(ge=0, le=1)] | None = None
    """What the model's yes is worth: by default 1, or a half in the mixed mode."""
    outage_seconds: Annotated[float, Meta(ge=0)] = 120


class Judgement(msgspec.Struct, frozen=True):
    accepted: bool | None
    """None for a reply that was neither true nor false, which accepts nothing."""
    judge: str
    prompt: str
    """A fingerprint of the template."""


def model_settings(model: str, key_variable: str, patience: float) -> ModelSettings:
    """Each helper model has a key of its own, so that no host is sent another's."""
    if not model.startswith(("http://", "https://")):
        return ModelSettings(model=model)
    url, _, name = model.partition("#")
    return ModelSettings(
        (url,),
        name or None,
        "openai",
        api_key_env=key_variable,
        retry_seconds=patience,
        outage_seconds=patience,
    )
