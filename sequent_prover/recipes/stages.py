"""Runs a recipe's stages in order. Each has a folder of its own, and a finished one is skipped."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from sequent_prover.curation import curate
from sequent_prover.evaluation import Report, evaluate
from sequent_prover.folders import FORMAT_VERSION, check_folder, claim_folder, write_json
from sequent_prover.problems.load import load_problems
from sequent_prover.problems.problem import Problem, fingerprint
from sequent_prover.recipes.recipe import Recipe, Stage, TeacherStage
from sequent_prover.rollout import rollout
from sequent_prover.runs import find_runs
from sequent_prover.settings import Budget
from sequent_prover.teacher import ScriptedTeacher
from sequent_prover.training import run_sft
from sequent_runtime.errors import UserError, require_train_extra
from sequent_runtime.models.base import ModelSettings
from sequent_runtime.models.hub import load_template
from sequent_runtime.serving.launch import launch, server_command
from sequent_runtime.tasks import run
from sequent_runtime.terminal import note

_DONE = ".done"


class Step(NamedTuple):
    folder: str
    description: str
    work: Callable[[Path], object]


class Stages:
    """Building one checks the recipe's inputs and its folder, and writes nothing."""

    def __init__(self, recipe: Recipe, out: Path) -> None:
        self._recipe, self._out = recipe, out
        sources = recipe.problems
        train, test = (
            load_problems(inputs, sources.benchmark, sources.columns)
            for inputs in (sources.train, sources.eval)
        )
        trained_on = {problem.prompt for problem in train}
        if shared := [problem for problem in test if problem.prompt in trained_on]:
            raise UserError(
                f"{len(shared)} evaluation problems are also training problems, such as {shared[0].id!r}"
            )
        self._made_by = _results_depend_on(recipe) | {
            "problems": {"train": fingerprint(train), "eval": fingerprint(test)}
        }
        student, teacher = recipe.student, recipe.teacher
        base = ModelSettings(model=student.model, chat_template=student.chat_template)
        trained = ModelSettings(model=str(out.resolve() / "sft"))
        self.steps = [
            Step(
                "rollout",
                f"{teacher.model or teacher.servers[0]} plays {len(train)} problems",
                partial(self._play, train, teacher, recipe.rollout),
            ),
            Step("data", "curate SFT rows and DPO pairs", partial(curate, [out / "rollout"])),
            Step(
                "eval-base",
                f"evaluate {student.model} on {len(test)} problems",
                partial(self._play, test, base, recipe.eval),
            ),
            Step(
                "sft",
                f"train {student.model}",
                partial(run_sft, out / "data", student.model, student.chat_template, recipe.sft),
            ),
            Step("eval-sft", "evaluate the trained student", partial(self._play, test, trained, recipe.eval)),
        ]
        self._outputs = [step.folder for step in self.steps]
        check_folder(out / "recipe.json", self._made_by, *self._outputs)

    def describe(self, step: Step) -> str:
        return step.description + (" (already done)" if self._is_done(step) else "")

    def run(self) -> dict[str, Report]:
        """Each evaluated checkpoint's report, in order."""
        require_train_extra("A recipe")
        # A student that cannot be used should fail now, and not after hours of rollout.
        load_template(self._recipe.student.model, self._recipe.student.chat_template)
        if self._recipe.serve:
            server_command(self._recipe.serve)
            self._recipe.serve.gpu_groups()
        claim_folder(self._out / "recipe.json", self._made_by, *self._outputs)
        reports: dict[str, Report] = {}
        for number, step in enumerate(self.steps, 1):
            folder = self._out / step.folder
            note(f"[{number}/{len(self.steps)}] {self.describe(step)}")
            if not self._is_done(step):
                step.work(folder)
                (folder / _DONE).touch()
            if step.folder.startswith("eval-"):
                reports[step.folder.removeprefix("eval-")] = evaluate(*find_runs([folder]))
                checkpoints = [
                    {"name": name, **msgspec.to_builtins(report)} for name, report in reports.items()
                ]
                write_json(
                    self._out / "summary.json", {"version": FORMAT_VERSION, "checkpoints": checkpoints}
                )
        return reports

    def _is_done(self, step: Step) -> bool:
        return (self._out / step.folder / _DONE).exists()

    def _play(self, problems: list[Problem], model: ModelSettings, stage: Stage, folder: Path) -> None:
        serve, settings = self._recipe.serve, self._recipe.rollout_settings(stage)
        budget = stage.budget if isinstance(stage, TeacherStage) else Budget()
        with ExitStack() as stack:  # So that the servers have left the GPUs before the next stage starts.
            if serve and model.model and model.model != ScriptedTeacher.name and not model.servers:
                servers = stack.enter_context(launch(model.model, serve, folder))
                model = msgspec.structs.replace(model, servers=tuple(server.url for server in servers))
            run(rollout(problems, model, settings, folder, budget=budget, concurrency=stage.concurrency))


def _results_depend_on(recipe: Recipe) -> dict[str, Any]:
    """Without where the models run and how hard they are driven, which may change between two starts."""
    settings: dict[str, Any] = msgspec.to_builtins(recipe)
    del (
        settings["teacher"],
        settings["serve"],
        settings["rollout"]["concurrency"],
        settings["eval"]["concurrency"],
    )
    return settings | {"teacher": recipe.teacher.model}
