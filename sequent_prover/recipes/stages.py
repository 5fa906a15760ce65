"""Lays a recipe out as steps, and runs those that are not done."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from sequent_prover.curation.curate import curate
from sequent_prover.curation.settings import CurationSettings
from sequent_prover.evaluation.evaluate import Report, evaluate
from sequent_prover.folders import FORMAT_VERSION, write_json
from sequent_prover.problems.hub import NotDownloaded
from sequent_prover.problems.load import load_problems
from sequent_prover.problems.overlap import without_overlap
from sequent_prover.problems.problem import Problem, fingerprint, fingerprint_problems
from sequent_prover.reading.report import write_report
from sequent_prover.recipes.recipe import Recipe, Sampled, SampledForData
from sequent_prover.recipes.steps import Step
from sequent_prover.rollout import rollout
from sequent_prover.runs import find_runs
from sequent_prover.settings import Budget
from sequent_prover.teacher import ScriptedTeacher
from sequent_prover.training.offline import train_offline
from sequent_prover.training.online import Online
from sequent_prover.trajectory import SUMMARY
from sequent_prover.verifier.prompts import load_prompt
from sequent_runtime.errors import require_train_extra
from sequent_runtime.journal import open_journal
from sequent_runtime.models.base import ModelSettings
from sequent_runtime.models.hub import load_template
from sequent_runtime.serving.launch import launch, server_command
from sequent_runtime.tasks import run
from sequent_runtime.terminal import note
from sequent_training.launch import gpus_of
from sequent_training.settings import DpoSettings, SftSettings

REPORT = "report.html"


class _Checkpoint(NamedTuple):
    name: str
    model: ModelSettings
    identity: object


class Stages:
    """Building one checks the recipe's inputs, and writes nothing."""

    def __init__(self, recipe: Recipe, out: Path, *, dry_run: bool = False) -> None:
        self._recipe, self._out = recipe, out
        self.steps: list[Step] = []
        self._evaluations: dict[str, Step] = {}
        self._test = _load(recipe, recipe.problems.eval, recipe.problems.subset, dry_run)
        offered = _load(recipe, recipe.problems.train, recipe.problems.train_subset, dry_run)
        self._train = without_overlap(offered, self._test)
        verifier = recipe.verifier
        self._judge = verifier and (
            verifier.model.partition("#")[2] or verifier.model,
            verifier.template and Path(verifier.template).read_bytes(),
        )
        student = ModelSettings(model=recipe.student.model, chat_template=recipe.student.chat_template)
        self._lay_out(_Checkpoint("base", student, _identity(student)))
        done = [step.result for step in self._evaluations.values()]
        self._add("report", "write the summary and the report", self._report, done)

    def run(self) -> dict[str, Report]:
        """Each evaluated checkpoint's report, in order."""
        recipe = self._recipe
        require_train_extra("A recipe")
        # What cannot be used should fail now, and not after hours of rollout.
        load_template(recipe.student.model, recipe.student.chat_template)
        gpus_of(recipe.machine)
        if recipe.serve:
            server_command(recipe.serve)
            recipe.serve.gpu_groups()
        if recipe.grpo:
            self._online(ModelSettings(), self._out).training_gpus()
        if recipe.verifier and not (recipe.verifier.template or "").endswith(".json"):
            load_prompt(recipe.verifier.template, recipe.verifier.model)
        self._out.mkdir(parents=True, exist_ok=True)
        reports: dict[str, Report] = {}
        with open_journal(self._out / ".lock"):
            for number, step in enumerate(self.steps, 1):
                note(f"[{number}/{len(self.steps)}] {describe(step)}")
                if not step.is_done:
                    step.run()
                if step.name.startswith("eval-"):
                    reports[step.name.removeprefix("eval-")] = evaluate(*find_runs([step.folder]))
                    self._summarise(reports)
            shutil.copyfile(self.steps[-1].folder / REPORT, self._out / REPORT)
        return reports

    def _lay_out(self, base: _Checkpoint) -> None:
        recipe, student, data = self._recipe, base, None
        teacher = recipe.teacher and _Checkpoint("", recipe.teacher, _identity(recipe.teacher))
        for number in range(1, recipe.rounds + 1):
            mark = f"-{number}" if number > 1 else ""
            if teacher:
                played = self._roll_out(
                    f"rollout{mark}", teacher, self._train, recipe.rollout, 2 * number - 2
                )
                data = self._curate(f"data{mark}", played, recipe.curate)
            if number == 1:
                self._evaluate(base)
            if data:
                student = self._train_on(f"sft{mark}", data, student, recipe.sft)
            if data and recipe.dpo:
                if recipe.dpo.pairs == "student":
                    shuffled = sorted(self._train, key=lambda problem: fingerprint([problem.key]))
                    some = shuffled[: recipe.dpo.problems]
                    stage = recipe.student_rollout or recipe.rollout
                    own = self._roll_out(f"student-rollout{mark}", student, some, stage, 2 * number - 1)
                    data = self._curate(f"student-data{mark}", own, recipe.curate)
                settings = DpoSettings(
                    **{name: getattr(recipe.dpo, name) for name in DpoSettings.__struct_fields__}
                )
                student = self._train_on(f"dpo{mark}", data, student, settings)
            if recipe.grpo:
                student = self._grpo(f"grpo{mark}", student)
            if number == 1 and recipe.answer_only:
                answers = self._curate("answers", played, replace(recipe.curate, answer_only=True))
                self._train_on("answer-only", answers, base, recipe.answer_only)
            teacher = student

    def _add(
        self,
        name: str,
        description: str,
        work: Callable[[Path], object],
        depends_on: object,
        extent: object = None,
    ) -> Step:
        self.steps.append(Step.within(self._out, name, description, work, depends_on, extent))
        return self.steps[-1]

    def _roll_out(
        self, name: str, player: _Checkpoint, problems: list[Problem], stage: Sampled, seed: int = 0
    ) -> Step:
        settings = self._recipe.rollout_settings(stage, seed)
        budget = stage.budget if isinstance(stage, SampledForData) else Budget()

        def play(folder: Path) -> None:
            serve, model = self._recipe.serve, player.model
            with ExitStack() as stack:  # So that the servers have left the GPUs before the next step starts.
                if serve and model.model and model.model != ScriptedTeacher.name and not model.servers:
                    servers = stack.enter_context(launch(model.model, serve, folder))
                    model = replace(model, servers=tuple(server.url for server in servers))
                verifier, at_once = self._recipe.verifier, stage.concurrency
                run(
                    rollout(
                        problems,
                        model,
                        settings,
                        folder,
                        budget=budget,
                        concurrency=at_once,
                        verifier=verifier,
                    )
                )

        who = player.name or player.model.model or player.model.servers[0]
        what = f"{len(problems)} problems" if problems else "the problems"
        depends_on = [player.identity, fingerprint_problems(problems), settings, self._judge]
        verb = "is evaluated on" if name.startswith("eval-") else "plays"
        return self._add(name, f"{who} {verb} {what}", play, depends_on, budget)

    def _curate(self, name: str, played: Step, settings: CurationSettings) -> Step:
        what = "the answers alone" if settings.answer_only else "SFT rows and DPO pairs"
        work = partial(curate, [played.folder], settings=settings)
        return self._add(name, f"curate {what} from {played.name}", work, [played.result, settings])

    def _train_on(self, name: str, data: Step, start: _Checkpoint, settings: SftSettings) -> _Checkpoint:
        model = start.model
        work = partial(
            train_offline, data.folder, str(model.model), model.chat_template, settings, self._recipe.machine
        )
        step = self._add(
            name, f"train {start.name} on {data.name}", work, [data.result, start.identity, settings]
        )
        return self._trained(step)

    def _grpo(self, name: str, start: _Checkpoint) -> _Checkpoint:
        recipe = self._recipe
        assert recipe.grpo
        rewards = recipe.verifier and (self._judge, recipe.verifier.mode, recipe.verifier.weight)
        played = [fingerprint_problems(self._train), recipe.rollout_settings(Sampled()), rewards]
        where = (
            f"GPUs {recipe.grpo.rollout_gpus} serve"
            if recipe.grpo.rollout_gpus
            else "the GPUs are shared in turn"
        )
        step = self._add(
            name,
            f"train {start.name} for {recipe.grpo.steps} steps of GRPO, while {where}",
            lambda folder: self._online(start.model, folder).train(),
            [start.identity, replace(recipe.grpo, rollout_gpus=None), played],
        )
        return self._trained(step)

    def _online(self, model: ModelSettings, folder: Path) -> Online:
        recipe = self._recipe
        assert recipe.grpo and recipe.serve
        episodes = recipe.rollout_settings(Sampled())
        parts = (recipe.grpo, episodes, recipe.verifier, recipe.machine, folder)
        return Online(self._train, str(model.model), model.chat_template, *parts, serve=recipe.serve)

    def _trained(self, step: Step) -> _Checkpoint:
        checkpoint = _Checkpoint(step.name, ModelSettings(model=str(step.folder.resolve())), step.result)
        self._evaluate(checkpoint)
        return checkpoint

    def _evaluate(self, checkpoint: _Checkpoint) -> None:
        step = self._roll_out(f"eval-{checkpoint.name}", checkpoint, self._test, self._recipe.eval)
        self._evaluations[checkpoint.name] = step

    def _summarise(self, reports: dict[str, Report]) -> None:
        checkpoints = [
            {"name": name, "folder": self._evaluations[name].folder.name, **msgspec.to_builtins(report)}
            for name, report in reports.items()
        ]
        write_json(self._out / SUMMARY, {"version": FORMAT_VERSION, "checkpoints": checkpoints})

    def _report(self, folder: Path) -> None:
        runs = [find_runs([step.folder])[0]._replace(name=name) for name, step in self._evaluations.items()]
        write_report(runs, folder / REPORT, tables=folder)
        shutil.copyfile(self._out / SUMMARY, folder / SUMMARY)


def describe(step: Step) -> str:
    return step.description + (" (already done)" if step.is_done else "")


def _identity(model: ModelSettings) -> object:
    """Without how hard it is driven, or where it runs if it has a name."""
    template = model.chat_template and Path(model.chat_template).read_bytes()
    return [model.model or model.servers, model.api, model.tokenizer, template]


def _load(recipe: Recipe, inputs: Sequence[str], subset: int | None, dry_run: bool) -> list[Problem]:
    try:
        return load_problems(inputs, replace(recipe.problems, subset=subset))
    except NotDownloaded as error:
        if not dry_run:
            raise
        note(f"Not checked: {', '.join(inputs)}, since {error}")
        return []
