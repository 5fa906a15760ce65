"""A recipe's settings, checked in full when it is read."""

from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, field

from sequent_prover.curation.settings import CurationSettings
from sequent_prover.files import convert, read_text, read_toml
from sequent_prover.problems.sources import Sources
from sequent_prover.settings import Budget, Count, EvidenceRule, Goal, RolloutSettings, default_system_prompt
from sequent_prover.training.settings import OnlineSettings
from sequent_prover.verifier.settings import VerifierSettings
from sequent_runtime.episode import EpisodeSettings
from sequent_runtime.errors import UserError
from sequent_runtime.models.base import ModelSettings, Sampling
from sequent_runtime.serving.settings import ServeSettings
from sequent_runtime.solver.limits import SolverLimits
from sequent_training.settings import DpoSettings, Machine, SftSettings

Inputs = Annotated[tuple[str, ...], Meta(min_length=1)]

_PATHS = {
    "problems": ("train", "eval", "data", "catalog"),
    "teacher": ("model", "tokenizer", "chat_template"),
    "student": ("model", "chat_template"),
    "verifier": ("model", "template"),
}
_MOST_EXTENDED = 8


class Problems(Sources, frozen=True, kw_only=True):
    """`subset` is for evaluation."""

    train: Inputs
    eval: Inputs
    train_subset: Count | None = None


class Student(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    model: str
    chat_template: str | None = None


class Sampled(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """How one model is sampled."""

    k: Count | None = None
    concurrency: Count | None = None
    sampling: Sampling = Sampling()


class SampledForData(Sampled, frozen=True):
    goal: Goal | None = None
    budget: Budget = Budget()

    def __post_init__(self) -> None:
        if self.k and self.goal:
            raise ValueError("`k` fixes the number of samples, so it goes with no `goal`")


class Dpo(DpoSettings, frozen=True, kw_only=True):
    pairs: Literal["teacher", "student"] = "teacher"
    problems: Count | None = None
    """How many of the training problems the student plays for its pairs."""


class Recipe(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    problems: Problems
    student: Student
    teacher: ModelSettings | None = None
    rounds: Annotated[int, Meta(ge=1, le=100)] = 1
    seed: int = 0
    system_prompt: str = field(default_factory=default_system_prompt)
    no_solver: bool = False
    evidence: EvidenceRule = "ours"
    episode: EpisodeSettings = EpisodeSettings()
    solver: SolverLimits = SolverLimits()
    verifier: VerifierSettings | None = None
    serve: ServeSettings | None = None
    machine: Machine = Machine()
    rollout: SampledForData = SampledForData()
    student_rollout: SampledForData | None = None
    curate: CurationSettings = CurationSettings()
    sft: SftSettings = SftSettings()
    dpo: Dpo | None = None
    grpo: OnlineSettings | None = None
    answer_only: SftSettings | None = None
    eval: Sampled = Sampled()

    def __post_init__(self) -> None:
        if self.teacher and not self.teacher.model and not self.teacher.servers:
            raise ValueError("[teacher] needs `servers`, or a `model` to run in this process")
        if not self.teacher and (self.dpo or self.answer_only or self.rounds > 1 or not self.grpo):
            raise ValueError("a recipe needs a [teacher], unless its only training is [grpo]")
        if self.teacher and self.no_solver:
            raise ValueError("without the solver no trace is gold, so `no_solver` goes with no [teacher]")
        if self.grpo and not self.serve:
            raise ValueError("[grpo] needs [serve], since it sends its weights to SGLang")

    def rollout_settings(self, stage: Sampled, seed: int = 0) -> RolloutSettings:
        goal = stage.goal if isinstance(stage, SampledForData) else None
        return RolloutSettings(
            k=goal.gold if goal else stage.k or RolloutSettings().k,
            seed=self.seed + seed,
            system_prompt=self.system_prompt,
            sampling=stage.sampling,
            episode=self.episode,
            solver=self.solver,
            goal=goal,
            no_solver=self.no_solver,
            evidence=self.evidence,
        )


def load_recipe(name: str, overrides: Sequence[str] = ()) -> Recipe:
    """A TOML file, or a shipped recipe by name. Each override is `KEY=VALUE`, such as `sft.epochs=3`."""
    values = _read(name, Path(), _MOST_EXTENDED)
    for override in overrides:
        key, equals, text = override.partition("=")
        if not equals:
            raise UserError(f"--set {override}: expected KEY=VALUE, such as sft.epochs=3")
        try:
            change = read_toml(override, override)
        except UserError:  # Text needs no quotes.
            change = read_toml(f"{key} = {msgspec.json.encode(text).decode()}", f"--set {override}")
        values = _merged(values, _anchored(change, Path.cwd()))
    # `dpo = false` takes out a section that the recipe had.
    return convert({key: value for key, value in values.items() if value is not False}, Recipe, name)


def _read(name: str, folder: Path, depth: int) -> dict[str, Any]:
    shipped = {
        file.name[:-5]: file for file in resources.files(__package__).iterdir() if file.name.endswith(".toml")
    }
    if name in shipped:
        values = read_toml(shipped[name].read_text("utf-8"), name)
    elif (path := folder / name).is_file():
        folder = path.resolve().parent
        values = _anchored(read_toml(read_text(path), name), folder)
    else:
        raise UserError(f"{name} is neither a file nor a shipped recipe ({', '.join(sorted(shipped))})")
    if "extends" in values and not depth:
        raise UserError(f"{name}: recipes extend each other more than {_MOST_EXTENDED} deep")
    return (
        _merged(_read(str(values.pop("extends")), folder, depth - 1), values)
        if "extends" in values
        else values
    )


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    both = (
        key for key, value in changes.items() if isinstance(value, dict) and isinstance(base.get(key), dict)
    )
    return base | changes | {key: _merged(base[key], changes[key]) for key in both}


def _anchored(values: dict[str, Any], folder: Path) -> dict[str, Any]:
    """A relative path starts from the folder. Any other text is a name, a hub id or a URL."""

    def anchor(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(anchor, value))
        if not isinstance(value, str) or not value or len(value) > 255:
            return value
        path = folder / Path(value).expanduser()
        return str(path) if path.exists() else value

    for section, keys in _PATHS.items():
        table = values.get(section)
        if isinstance(table, dict) and not table.get("servers"):
            table.update({key: anchor(table[key]) for key in keys if key in table})
        elif isinstance(table, dict):  # A server's model is a name.
            table.update({key: anchor(table[key]) for key in keys[1:] if key in table})
    return values
