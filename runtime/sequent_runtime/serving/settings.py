"""How SGLang is to be launched."""

import os
import re
import shutil
import subprocess
from typing import Annotated

import msgspec
from msgspec import Meta

from sequent_runtime.errors import UserError

ADMIN_KEY = "SGLANG_ADMIN_API_KEY"


class ServeSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    gpus: str = "all"
    """Such as `0-3,6`."""
    tp: Annotated[int, Meta(ge=1)] = 1
    command: Annotated[str, Meta(min_length=1)] = "sglang"
    flags: tuple[str, ...] = ()
    start_seconds: Annotated[float, Meta(gt=0)] = 1800

    def gpu_groups(self) -> list[list[str]]:
        """The GPUs of each server, as `CUDA_VISIBLE_DEVICES` names them."""
        # Under a job scheduler, numbers count within the GPUs that the job was given.
        given = [name for name in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") if name.strip()]
        numbers = list(range(len(given) or _count_gpus())) if self.gpus == "all" else _numbers(self.gpus)
        if given and max(numbers) >= len(given):
            raise UserError(f"there is no GPU {max(numbers)} among the {len(given)} in $CUDA_VISIBLE_DEVICES")
        if len(numbers) % self.tp:
            raise UserError(f"{len(numbers)} GPUs do not divide into servers of {self.tp} each")
        names = [given[number].strip() if given else str(number) for number in numbers]
        return [names[start : start + self.tp] for start in range(0, len(names), self.tp)]


def _numbers(text: str) -> list[int]:
    spans = [re.fullmatch(r"\s*([0-9]{1,3})(?:-([0-9]{1,3}))?\s*", part) for part in text.split(",")]
    ranges = [range(int(span[1]), int(span[2] or span[1]) + 1) if span else range(0) for span in spans]
    numbers = [number for each in ranges for number in each]
    if not all(ranges) or len(set(numbers)) < len(numbers):
        raise UserError(f"{text!r} is not a list of different GPUs such as 0-3,6")
    return numbers


def _count_gpus() -> int:
    program = shutil.which("nvidia-smi")
    listing = subprocess.run([program, "-L"], capture_output=True, text=True).stdout if program else ""
    if not (count := len(re.findall(r"^GPU ", listing, re.M))):
        raise UserError("nvidia-smi shows no GPU. Name the GPUs with --gpus, or `gpus` in a recipe")
    return count
