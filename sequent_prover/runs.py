"""Finds stored runs. The shards of one run belong together, wherever they lie."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sequent_prover.folders import read_manifest
from sequent_prover.trajectory import RUN_MANIFEST, TRAJECTORIES
from sequent_runtime.errors import UserError


@dataclass
class StoredRun:
    name: str
    files: list[Path]
    settings: dict[str, Any] | None
    """From its manifest, without the shard."""


def trajectory_files(path: Path) -> list[Path]:
    """`path` is a run's folder, its trajectories, or a folder of shards."""
    if path.is_file():
        return [path]
    if (path / TRAJECTORIES).is_file():
        return [path / TRAJECTORIES]
    if shards := [file for file in sorted(path.glob(f"*/{TRAJECTORIES}")) if _settings(file).get("shard")]:
        return shards
    raise UserError(f"{path} is not a run: it has no {TRAJECTORIES}, and no shards")


def find_runs(paths: Sequence[Path]) -> list[StoredRun]:
    runs: list[StoredRun] = []
    shards: list[tuple[dict[str, Any], set[int], StoredRun]] = []
    for path in paths:
        for file in trajectory_files(path):
            settings = _settings(file)
            shard = settings.pop("shard", None)
            alone = StoredRun(str(path), [file], settings or None)
            if not shard:
                runs.append(alone)
                continue
            whole = settings | {"shards": shard["count"]}
            for other, indices, run in shards:
                if other == whole and shard["index"] not in indices:
                    indices.add(shard["index"])
                    run.files.append(file)
                    break
            else:
                shards.append((whole, {shard["index"]}, alone))
                runs.append(alone)
    return runs


def _settings(file: Path) -> dict[str, Any]:
    manifest = read_manifest(file.with_name(RUN_MANIFEST))
    return manifest.settings if manifest else {}
