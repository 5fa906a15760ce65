"""Runs a run's scripts again in Z3, and its evidence in cvc5."""

import resource
import shutil
import subprocess
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import anyio
import anyio.to_thread
import msgspec

from sequent_prover.reading.export import evidence_checks, export, file_name, standalone
from sequent_prover.trajectory import Trajectory
from sequent_runtime.files import replacing
from sequent_runtime.solver.limits import SolverLimits
from sequent_runtime.solver.pool import SolverPool
from sequent_runtime.tasks import in_order

_CVC5_SECONDS, _CVC5_BYTES = 10, 2**31


class Finding(msgspec.Struct):
    problem_id: str
    benchmark: str
    sample: int
    z3: Counter[str]
    """Its calls, as same, unsettled (one side ran out of a limit) or different."""
    cvc5: Counter[str]
    """The checks of its evidence, as same, unsettled, unsupported or different."""
    exported: str | None


async def audit(
    episodes: Iterable[Trajectory],
    limits: SolverLimits,
    folder: Path | None,
    take: Callable[[Finding], object],
    workers: int | None,
) -> None:
    cvc5 = shutil.which("cvc5")
    async with SolverPool(workers=workers, **msgspec.structs.asdict(limits)) as solver:
        threads = anyio.CapacityLimiter(solver.workers)

        async def one(episode: Trajectory) -> Finding:
            finding = Finding(
                episode.problem_id, episode.benchmark, episode.sample, Counter(), Counter(), None
            )
            for call in episode.solver_calls:
                old, new = call.result, await solver.solve(call.script)
                cut = {old.status, new.status} & {
                    "timeout",
                    "memory",
                } or "unknown" in old.verdicts + new.verdicts
                clash = any(
                    {*pair} == {"sat", "unsat"} for pair in zip(old.verdicts, new.verdicts, strict=False)
                )
                same = (old.status, old.verdicts) == (new.status, new.verdicts)
                finding.z3["same" if same else "unsettled" if cut and not clash else "different"] += 1
            for check in evidence_checks(episode) if cvc5 else ():
                said = await anyio.to_thread.run_sync(
                    _ask_cvc5, str(cvc5), standalone(check), limiter=threads
                )
                finding.cvc5[
                    "same" if said == check.verdict else "different" if said in ("sat", "unsat") else said
                ] += 1
            if folder and episode.evidence:
                folder.mkdir(parents=True, exist_ok=True)
                finding.exported = str(path := folder / file_name(episode))
                with replacing(path) as file:
                    file.write(export(episode).encode())
            return finding

        await in_order(one, episodes, take)


def _ask_cvc5(program: str, script: str) -> str:
    """The script has only declarations, assertions and one check, so it can do nothing but compute."""
    command = [program, "--lang=smt2", "--finite-model-find", f"--tlimit={1000 * _CVC5_SECONDS}"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env={}
    ) as process:
        with suppress(AttributeError, ProcessLookupError):
            resource.prlimit(process.pid, resource.RLIMIT_AS, (_CVC5_BYTES, _CVC5_BYTES))
            resource.prlimit(process.pid, resource.RLIMIT_CORE, (0, 0))
        said = process.communicate(script.encode())[0].decode(errors="replace").strip()
    return said if said in ("sat", "unsat") else "unsupported" if said.startswith("(error") else "unsettled"
