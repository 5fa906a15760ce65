"""Times the commands that read a run, on a generated run of any size."""

import random
import shutil
import tempfile
import time
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from sequent_bench.processes import family_mb, start
from sequent_bench.results import Table
from sequent_prover.folders import read_manifest, write_json
from sequent_prover.problems.generated.parts import WORDS
from sequent_prover.problems.load import load_problems
from sequent_prover.rollout import rollout
from sequent_prover.settings import RolloutSettings
from sequent_prover.trajectory import RUN_MANIFEST, TRAJECTORIES, Trajectory
from sequent_runtime.episode import SolverCall
from sequent_runtime.errors import UserError
from sequent_runtime.journal import read_journal
from sequent_runtime.models.base import ModelSettings, Tokens

_K, _BENCHMARKS, _CHARS_A_TOKEN = 4, 37, 3.5
_SCRIPT_SHARE, _CALLS = 0.25, 3


async def measure(episodes: int, tokens: int, only: Sequence[str]) -> AsyncIterator[Table]:
    with tempfile.TemporaryDirectory() as scratch:
        run, out = Path(scratch) / "run", Path(scratch) / "out"
        await _write_run(run, episodes, tokens)
        commands = {
            "eval": ["eval", run, "--json"],
            "curate": ["curate", run, "--out", out],
            "report": ["report", run, "--out", out / "report.html"],
            "show": ["show", run, "--id", "0"],
            "verifier audit": ["verifier", "audit", run],
            "verifier collect": ["verifier", "collect", run, "--out", out / "pairs.jsonl"],
            "audit": ["audit", run, "--tier", "rejected"],
            "regrade": ["regrade", run, "--out", out],
        }
        size = (run / TRAJECTORIES).stat().st_size / 2**30
        table = Table(
            f"{episodes:,} episodes of {tokens:,} tokens, {size:.1f} GB",
            note="Memory is summed over processes.",
        )
        for name in only or commands:
            if name not in commands:
                raise UserError(f"there is no command {name!r} here, only {', '.join(commands)}")
            table.rows[name] = _time(commands[name])
            shutil.rmtree(out, ignore_errors=True)
        yield table


def _time(arguments: Sequence[object]) -> dict[str, float]:
    with tempfile.TemporaryFile() as errors:
        began, process, peak = time.perf_counter(), start(*arguments, errors=errors), 0.0
        while process.poll() is None:
            peak = max(peak, family_mb(process.pid))
            time.sleep(0.05)
        if process.returncode:
            errors.seek(0)
            raise UserError(errors.read().decode(errors="replace"))
    return {"seconds": time.perf_counter() - began, "peak MB": peak}


async def _write_run(folder: Path, episodes: int, tokens: int) -> None:
    """The scripted teacher's real episodes, swollen with reasoning, a passage, more calls and token ids."""
    rng, seed = random.Random(0), folder.with_name("seed")
    inputs = [f"generated:{name}:train:16" for name in ("first_order", "integer", "finite_domain", "real")]
    await rollout(load_problems(inputs), ModelSettings(model="scripted-teacher"), RolloutSettings(k=_K), seed)
    seeds = sorted(
        read_journal(seed / TRAJECTORIES, Trajectory), key=lambda each: (each.problem_key, each.sample)
    )
    chars = int(tokens * _CHARS_A_TOKEN)
    prose = " ".join(rng.choices(WORDS["train"], k=chars))
    filler = "".join(
        f"\n(define-fun {word}{n} ((x Int)) Bool (and (> x {n}) (< x 99))) ; {word}"
        for n, word in enumerate(prose.split()[: chars // 60])
    )
    filler = filler[: int(chars * _SCRIPT_SHARE / _CALLS)].rpartition("\n")[0]
    sampled = Tokens(
        [rng.randrange(150_000) for _ in range(tokens)],
        [int(n > tokens // 8) for n in range(tokens)],
        "generated",
    )
    ids = msgspec.Raw(msgspec.json.encode(sampled))
    folder.mkdir()
    with (folder / TRAJECTORIES).open("wb") as file:
        for number in range(episodes):
            each, name = seeds[number % len(seeds)], str(number // _K)
            at = random.Random(name).randrange(chars)
            passage = prose[at : at + min(1000, chars // 10)]
            problem = replace(
                each.problem,
                id=name,
                benchmark=f"b{number // _K % _BENCHMARKS}",
                question=f"{passage}. {each.problem.question}",
            )
            calls = [
                SolverCall(call.turn, call.script + filler, call.result, 0) for call in each.solver_calls
            ] * _CALLS
            at = rng.randrange(chars)
            last = replace(each.messages[-1], reasoning_content=prose[at : at + chars])
            copy = replace(
                each,
                problem_id=name,
                benchmark=problem.benchmark,
                problem=problem,
                solver_calls=calls,
                messages=[*each.messages[:-1], last],
                sampled=ids,
                completion_tokens=tokens,
            )
            file.write(msgspec.json.encode(copy) + b"\n")
    manifest = read_manifest(seed / RUN_MANIFEST)
    assert manifest
    manifest.settings["problems"]["count"] = episodes // _K
    write_json(folder / RUN_MANIFEST, manifest)
