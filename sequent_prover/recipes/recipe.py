"""A recipe's settings, checked in full when it is read."""

import tomllib
from importlib import resources
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, field
from msgspec.structs import replace

from sequent_prover.files import read_text
from sequent_prover.problems.load import GENERATED_PREFIX
from sequent_prover.problems.own import Columns
from sequent_prover.settings import Budget, Count, Goal, RolloutSettings, default_system_prompt
from sequent_runtime.episode import EpisodeSettings
from sequent_runtime.errors import UserError
from sequent_runtime.models.base import ModelSettings, Sampling
from sequent_runtime.serving.settings import ServeSettings
from sequent_runtime.solver.limits import SolverLimits
from sequent_training.settings import SftSettings

Inputs = Annotated[tuple[str, ...], Meta(min_length=1)]


class Problems(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    train: Inputs
    eval: Inputs
    benchmark: str | None = None
    columns: Columns = Columns()


class Student(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    model: str
    chat_template: str | None = None


class Stage(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """How one model is sampled."""

    k: Count | None = None
    concurrency: Count | None = None
    sampling: Sampling = Sampling()


class TeacherStage(Stage, frozen=True, forbid_unknown_fields=True):
    goal: Goal | None = None
    budget: Budget = Budget()

    def __post_init__(self) -> None:
        if self.k and self.goal:
            raise ValueError("`k` fixes the number of samples, so it goes with no `goal`")


class Recipe(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    problems: Problems
    teacher: ModelSettings
    student: Student
    seed: int = 0
    system_prompt: str = field(default_factory=default_system_prompt)
    episode: EpisodeSettings = EpisodeSettings()
    solver: SolverLimits = SolverLimits()
    serve: ServeSettings | None = None
    rollout: TeacherStage = TeacherStage()
    sft: SftSettings = SftSettings()
    eval: Stage = Stage()

    def rollout_settings(self, stage: Stage) -> RolloutSettings:
        goal = stage.goal if isinstance(stage, TeacherStage) else None
        k = goal.gold if goal else stage.k or RolloutSettings().k
        return RolloutSettings(
            k, self.seed, self.system_prompt, stage.sampling, self.episode, self.solver, goal
        )


def load_recipe(name: str) -> Recipe:
    """A TOML file, or a shipped recipe by name. A file's relative paths start from its own folder."""
    shipped = {
        file.name.removesuffix(".toml"): file
        for file in resources.files(__package__).iterdir()
        if file.name.endswith(".toml")
    }
    if name not in shipped and not Path(name).is_file():
        raise UserError(f"{name} is neither a file nor a shipped recipe ({', '.join(sorted(shipped))})")
    text = shipped[name].read_text("utf-8") if name in shipped else read_text(Path(name))
    try:
        recipe = msgspec.convert(tomllib.loads(text), Recipe)
    except (tomllib.TOMLDecodeError, msgspec.ValidationError, RecursionError) as error:
        raise UserError(f"{name}: {str(error).replace('`$.', '`')}") from None
    if not recipe.teacher.model and not recipe.teacher.servers:
        raise UserError(f"{name}: [teacher] needs `servers`, or a `model` to run in this process")
    return recipe if name in shipped else _anchored(recipe, Path(name).resolve().parent)


def _anchored(recipe: Recipe, folder: Path) -> Recipe:
    def file(path: str) -> str:
        return path if path.startswith(GENERATED_PREFIX) else str(folder / Path(path).expanduser())

    def folder_or_hub_id(name: str) -> str:
        return file(name) if Path(file(name)).is_dir() else name

    problems, teacher, student = recipe.problems, recipe.teacher, recipe.student
    return replace(
        recipe,
        problems=replace(
            problems, train=tuple(map(file, problems.train)), eval=tuple(map(file, problems.eval))
        ),
        teacher=replace(
            teacher,
            model=teacher.model if teacher.servers else teacher.model and folder_or_hub_id(teacher.model),
            tokenizer=teacher.tokenizer and folder_or_hub_id(teacher.tokenizer),
            chat_template=teacher.chat_template and file(teacher.chat_template),
        ),
        student=Student(
            folder_or_hub_id(student.model), student.chat_template and file(student.chat_template)
        ),
    )
