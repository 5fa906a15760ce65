"""One question with no known answer. The model's own answer stands in for the gold, to weigh evidence."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from sequent_prover.answers.choices import read_choice
from sequent_prover.answers.labels import read_label
from sequent_prover.answers.rules import kind_of
from sequent_prover.evidence.weigh import weigh_evidence
from sequent_prover.grading import seen_calls
from sequent_prover.problems.problem import AnswerKind, Problem
from sequent_prover.rollout import rollout
from sequent_prover.settings import RolloutSettings
from sequent_prover.trajectory import TRAJECTORIES, Trajectory
from sequent_runtime.journal import read_record
from sequent_runtime.models.base import ModelSettings
from sequent_runtime.solver.pool import SolverPool


class Script(msgspec.Struct):
    script: str
    output: str


class Answer(msgspec.Struct):
    answer: str | None
    verified: bool
    fit: str | None
    """`untold` where a sound verdict backs it, but which answer that shows cannot be read from the script."""
    reasons: list[str]
    scripts: list[Script]
    """Those that are the evidence, or else the last."""


async def ask(
    question: str, options: Sequence[str], model: ModelSettings, settings: RolloutSettings
) -> Answer:
    problem = Problem(
        id="question", question=question, options=tuple(options), answer="?", kind=AnswerKind.TEXT
    )
    with tempfile.TemporaryDirectory() as folder:
        await rollout([problem], model, replace(settings, k=1), Path(folder), workers=1)
        episode = read_record(Path(folder) / TRAJECTORIES, 0, Trajectory)
    answer, calls = episode.answer, seen_calls(episode)
    evidence, reasons = None, [f"the episode ended with no answer ({episode.stop})"]
    if answer and options and not read_choice(answer, options):
        reasons = ["the answer is none of the options"]
    elif answer:
        kind = AnswerKind.CHOICE if options else AnswerKind.LABEL if read_label(answer) else kind_of(answer)
        claimed = replace(problem, answer=read_choice(answer, options) or answer, kind=kind)
        async with SolverPool(workers=1, **msgspec.structs.asdict(settings.solver)) as solver:
            evidence, reasons = await weigh_evidence(claimed, calls, solver)
    shown = [calls[index] for index in evidence.calls] if evidence else calls[-1:]
    scripts = [Script(call.script, call.result.output) for call in shown]
    return Answer(
        answer, bool(evidence and evidence.supports), evidence.fit if evidence else None, reasons, scripts
    )
