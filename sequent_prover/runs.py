"""Finds stored runs. The shards of one run belong together, wherever they lie."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from sequent_prover.files import convert
from sequent_prover.folders import read_manifest
from sequent_prover.trajectory import RUN_MANIFEST, SUMMARY, TRAJECTORIES
from sequent_runtime.errors import UserError
from sequent_runtime.solver.limits import SolverLimits


class StoredRun(NamedTuple):
    name: str
    files: list[Path]
    settings: dict[str, Any] | None
    """From its manifest, without the shard."""

    @property
    def solver_limits(self) -> SolverLimits:
        return convert((self.settings or {}).get("solver", {}), SolverLimits, self.name)


def trajectory_files(path: Path) -> list[Path]:
    """`path` is a run's folder, its trajectories, or a folder of shards."""
    if path.is_file():
        return [path]
    if (path / TRAJECTORIES).is_file():
        return [path / TRAJECTORIES]
    if shards := [file for file in sorted(path.glob(f"*/{TRAJECTORIES}")) if run_settings(file).get("shard")]:
        return shards
    raise UserError(f"{path} is not a run: it has no {TRAJECTORIES}, and no shards")


def find_runs(paths: Sequence[Path]) -> list[StoredRun]:
    runs: list[StoredRun] = []
    shards: list[tuple[dict[str, Any], set[int], StoredRun]] = []
    for path in dict.fromkeys(paths):
        if (path / SUMMARY).is_file():
            runs += _checkpoints(path)
            continue
        for file in trajectory_files(path):
            settings = run_settings(file)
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


class _Checkpoint(msgspec.Struct):
    name: str
    folder: str = ""


class _Summary(msgspec.Struct):
    checkpoints: list[_Checkpoint]


def _checkpoints(recipe: Path) -> list[StoredRun]:
    """A recipe's folder stands for the evaluations of its checkpoints."""
    try:
        listed = msgspec.json.decode((recipe / SUMMARY).read_bytes(), type=_Summary).checkpoints
    except msgspec.DecodeError as error:
        raise UserError(f"{recipe / SUMMARY}: {error}") from None
    return [
        find_runs([recipe / (each.folder or f"eval-{each.name}")])[0]._replace(name=each.name)
        for each in listed
    ]


def run_settings(file: Path) -> dict[str, Any]:
    manifest = read_manifest(file.with_name(RUN_MANIFEST))
    return manifest.settings if manifest else {}
