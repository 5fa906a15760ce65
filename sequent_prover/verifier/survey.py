"""Feeds runs and files of pairs to an audit, and writes out the prompts that are hard to verify."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from sequent_prover.answers.checker import open_checker
from sequent_prover.problems.problem import LETTERS, Problem
from sequent_prover.runs import find_runs
from sequent_prover.trajectory import Answered
from sequent_prover.verifier.audit import Audit, Auditor
from sequent_prover.verifier.judge import open_judge
from sequent_prover.verifier.pairs import Pair, read_pairs, refuse_to_overwrite
from sequent_prover.verifier.scoring import Checked
from sequent_prover.verifier.settings import Judgement, VerifierSettings
from sequent_runtime.errors import UserError
from sequent_runtime.files import replacing
from sequent_runtime.journal import read_journal
from sequent_runtime.tasks import in_order
from sequent_runtime.terminal import note

_Response = tuple[Problem, str, Judgement | None]


async def audit_inputs(
    inputs: Sequence[Path], verifier: VerifierSettings | None, select: Path | None, most_solved: float
) -> Audit:
    """Without a `verifier`, a run's own judgements count."""
    refuse_to_overwrite(*filter(None, [select]))
    auditor = Auditor(verifier)
    async with open_checker() as checker, open_judge(verifier) as judge:

        async def check(response: _Response) -> Checked:
            problem, answer, judgement = response
            verdict = await checker.check(problem, answer)
            if judge and verdict.outcome != "different":
                judgement = await judge.judge(problem, answer)
            return Checked(Pair(problem.prompt, problem.answer, answer), verdict, judgement)

        await in_order(check, _responses(inputs), auditor.add)
    if not (result := auditor.result()).rewards["rules"]:
        raise UserError("there are no answers to audit")
    if select:
        hard = {
            problem.prompt: problem
            for problem, _, _ in _responses(inputs)
            if auditor.is_hard_to_verify(Pair(problem.prompt, problem.answer, ""), most_solved)
        }
        with replacing(select) as file:
            file.write(msgspec.json.Encoder().encode_lines(map(_as_row, hard.values())))
        note(f"{select}: {len(hard)} prompts")
    return result


def _responses(inputs: Sequence[Path]) -> Iterator[_Response]:
    for file in (file for run in find_runs([path for path in inputs if path.is_dir()]) for file in run.files):
        yield from (
            (each.problem, each.answer or "", each.judgement)
            for each in read_journal(file, Answered)
            if not each.adaptive
        )
    yield from (
        (pair.problem, pair.answer, None) for pair in read_pairs(path for path in inputs if not path.is_dir())
    )


def _as_row(problem: Problem) -> dict[str, object]:
    """In the form of a user's own problems."""
    if not problem.options:
        return {"question": problem.prompt, "answer": problem.answer, "canary": problem.canary or None}
    answer = f"({problem.answer}) {problem.options[LETTERS.index(problem.answer)]}"
    return {
        "question": problem.question,
        "options": problem.options,
        "answer": answer,
        "canary": problem.canary or None,
    }
