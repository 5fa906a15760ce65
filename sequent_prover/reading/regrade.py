"""Grades a stored run again, into a new folder. It needs no model but the verifier, if one is named."""

from collections import Counter
from pathlib import Path

from sequent_prover.folders import claim_folder
from sequent_prover.grading import open_grader
from sequent_prover.rollout import graded_by
from sequent_prover.runs import StoredRun
from sequent_prover.settings import EvidenceRule
from sequent_prover.trajectory import RUN_MANIFEST, TRAJECTORIES, Outcome, Trajectory
from sequent_prover.verifier.judge import open_judge
from sequent_prover.verifier.settings import VerifierSettings
from sequent_runtime.errors import UserError
from sequent_runtime.journal import open_journal, read_journal
from sequent_runtime.tasks import in_order


async def regrade(
    run: StoredRun,
    out: Path,
    rule: EvidenceRule,
    verifier: VerifierSettings | None,
    workers: int | None = None,
) -> Counter[str]:
    """Counts each change of tier. The same call resumes."""
    if not run.settings:
        raise UserError(f"{run.name} has no {RUN_MANIFEST} to say what made it")
    changes: Counter[str] = Counter()
    async with open_judge(verifier) as judge, open_grader(run.solver_limits, rule, judge, workers) as grader:
        source = [str(file.resolve()) for file in run.files]
        claim_folder(
            out / RUN_MANIFEST,
            run.settings | graded_by(rule, judge) | {"regraded_from": source},
            TRAJECTORIES,
        )
        with open_journal(out / TRAJECTORIES) as journal:
            done = {(each.problem_key, each.sample) for each in read_journal(out / TRAJECTORIES, Outcome)}

            async def grade(episode: Trajectory) -> Trajectory:
                before, episode.judgement = episode.tier, None
                await grader.check(episode)
                await grader.finish(episode)
                changes["unchanged" if before is episode.tier else f"{before} to {episode.tier}"] += 1
                return episode

            stored = (each for file in run.files for each in read_journal(file, Trajectory))
            await in_order(
                grade,
                (each for each in stored if (each.problem_key, each.sample) not in done),
                journal.append,
                at_once=64,
            )
    return changes
