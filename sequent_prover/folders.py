"""Output folders remember the settings that made them, so that no two kinds of result mix in one."""

from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec

from sequent_runtime.errors import UserError
from sequent_runtime.files import replacing

FORMAT_VERSION = 1


class Manifest(msgspec.Struct):
    version: int
    settings: dict[str, Any]
    software: dict[str, str] = {}


def claim_folder(manifest_path: Path, settings: object, *outputs: str) -> None:
    """Check a folder, and record the settings in it if it is new."""
    if not check_folder(manifest_path, settings, *outputs):
        manifest_path.parent.mkdir(parents=True, exist_ok=True)
        software = {name: version(name) for name in ("sequent-prover", "z3-solver")}
        write_json(manifest_path, Manifest(FORMAT_VERSION, _as_stored(settings), software))


def check_folder(manifest_path: Path, settings: object, *outputs: str) -> bool:
    """Whether these settings made the folder. Raises if others did, or if it has stray `outputs`."""
    folder = manifest_path.parent
    if manifest := read_manifest(manifest_path):
        if difference := next(_differences(manifest.settings, _as_stored(settings)), None):
            raise UserError(
                f"{folder} was made with other settings: {difference}. Use the same, or another folder"
            )
        return True
    for name in outputs:
        if (folder / name).exists():
            raise UserError(
                f"{folder} has {name}, but no {manifest_path.name} to say what made it. Use another folder"
            )
    return False


def read_manifest(path: Path) -> Manifest | None:
    if not path.is_file():
        return None
    try:
        manifest = msgspec.json.decode(path.read_bytes(), type=Manifest)
    except msgspec.DecodeError as error:
        raise UserError(f"{path}: {error}") from None
    if manifest.version > FORMAT_VERSION:
        raise UserError(f"{path} has format {manifest.version}, which needs a newer Sequent-Prover")
    return manifest


def write_json(path: Path, value: object) -> None:
    with replacing(path) as file:
        file.write(msgspec.json.format(msgspec.json.encode(value)) + b"\n")


def _as_stored(settings: object) -> Any:
    return msgspec.json.decode(msgspec.json.encode(settings))


def _differences(old: Any, new: Any, name: str = "") -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        # A stage's settings may have gained a field since the folder was made.
        for key in old if name else old | new:
            yield from _differences(old.get(key), new.get(key), f"{name}.{key}".lstrip("."))
    elif old != new:
        yield f"{name} was {old!r} and is now {new!r}" if len(f"{old}{new}") < 200 else f"{name} has changed"
