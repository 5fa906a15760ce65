"""GRPO: each step gives the servers the trainer's weights, and is then an ordinary rollout."""

import math
import os
import pkgutil
import random
import secrets
import shutil
import sys
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from sequent_prover.problems.problem import Problem, fingerprint_problems
from sequent_prover.rollout import rollout
from sequent_prover.settings import RolloutSettings
from sequent_prover.training.folder import finish, training_in
from sequent_prover.training.settings import OnlineSettings
from sequent_prover.trajectory import TRAJECTORIES, Tier, Trajectory
from sequent_prover.verifier.judge import needs_model, open_judge, reward
from sequent_prover.verifier.settings import VerifierSettings
from sequent_prover.verifier.signal import group_signal, has_signal
from sequent_runtime.episode import Stop
from sequent_runtime.errors import InfrastructureError, UserError, require_train_extra
from sequent_runtime.journal import read_journal
from sequent_runtime.models.base import ModelSettings, Sampling
from sequent_runtime.models.connect import open_servers
from sequent_runtime.models.hub import load_template
from sequent_runtime.monitoring.progress import Progress
from sequent_runtime.serving import weights
from sequent_runtime.serving.launch import launch as launch_servers
from sequent_runtime.serving.settings import ADMIN_KEY, ServeSettings
from sequent_runtime.tasks import in_order, run
from sequent_training.examples import Trace
from sequent_training.launch import gpus_of, launch
from sequent_training.settings import Machine

if TYPE_CHECKING:
    from sequent_training.grpo import Batch

_KEEP_EVERY = 10
"""The episodes of every tenth step, and of the latest, stay on disk."""
_SHARING_FLAGS = ("--enable-memory-saver", "--mem-fraction-static=0.5")


class _Played(NamedTuple):
    trace: Trace
    reward: float
    by_rules: float
    recovered: bool


@dataclass
class Online:
    problems: Sequence[Problem]
    model: str
    chat_template: str | None
    settings: OnlineSettings
    episodes: RolloutSettings
    verifier: VerifierSettings | None
    machine: Machine
    out: Path
    servers: tuple[str, ...] = ()
    """With none, they are launched as `serve` says."""
    serve: ServeSettings = field(default_factory=ServeSettings)
    in_turn: bool = False

    def training_gpus(self) -> list[str]:
        """Those that do not only serve. Raises if the settings cannot be trained with."""
        gpus, settings = gpus_of(self.machine), self.settings
        if gpus and settings.rollout_gpus and not self.servers:
            serving = {name for (name,) in ServeSettings(gpus=settings.rollout_gpus).gpu_groups()}
            if not (gpus := [name for name in gpus if name not in serving]):
                raise UserError("rollout_gpus leaves no GPU for training")
        if len(self.problems) < settings.prompts:
            raise UserError(
                f"a step takes {settings.prompts} prompts, and there are {len(self.problems)} problems"
            )
        settings.batches_an_update(len(gpus) or self.machine.processes or 1)
        self._own_reward()
        return gpus

    def train(self) -> None:
        require_train_extra("Training")
        template, gpus = load_template(self.model, self.chat_template), self.training_gpus()
        self.in_turn = not self.servers and not self.settings.rollout_gpus
        sharing = _SHARING_FLAGS if gpus and self.in_turn else ()
        serve = replace(
            self.serve,
            gpus=self.settings.rollout_gpus or self.serve.gpus,
            flags=(*sharing, *self.serve.flags),
        )
        made_by = {
            "model": self.model,
            "data": fingerprint_problems(self.problems),
            "template": template.fingerprint,
            "grpo": replace(self.settings, rollout_gpus=None),
            "episodes": self.episodes,
            "verifier": self.verifier and replace(self.verifier, model=self.verifier.model.partition("#")[2]),
        }
        with training_in(self.out, made_by, self.machine) as unfinished, ExitStack() as stack:
            if not unfinished:
                return
            if not self.servers:
                if ADMIN_KEY not in os.environ:
                    os.environ[ADMIN_KEY] = secrets.token_hex(16)
                    stack.callback(os.environ.pop, ADMIN_KEY)
                launched = stack.enter_context(launch_servers(self.model, serve, self.out / "logs"))
                self.servers = tuple(server.url for server in launched)
            if self.in_turn:
                run(self._tell_servers(weights.release_memory))
            launch(partial(self._train, template.source), gpus, len(gpus) or self.machine.processes or 1)

    def _train(self, template: str) -> None:
        from sequent_training.grpo import grpo_trainer
        from sequent_training.harness import Stage

        stage = Stage("grpo", self.model, template, self.machine, self.out)
        trainer = grpo_trainer(
            stage, self.settings, lambda *step: run(self._play(*step)), self.settings.max_tokens
        )
        finish(self.out, "grpo", stage.train(trainer, save_every=self.settings.updates))

    async def _play(self, step: int, folder: Path) -> "Batch":
        from sequent_training.grpo import Batch

        version = f"step-{step}-{secrets.token_hex(4)}"  # A step that is played again has other weights.
        if self.in_turn:
            await self._tell_servers(weights.resume_memory)
        await self._tell_servers(partial(weights.load_weights, folder=folder, version=version))
        for old in self.out.glob("rollouts/step-*"):
            if (number := int(old.name.split("-")[1])) >= step or number % _KEEP_EVERY:
                shutil.rmtree(old)
        wanted, spare = self.settings.prompts, self._spare(step)
        first = await self._groups(self._due(step), folder, version, f"step-{step:05}")
        groups = first
        for refill in range(1, self.settings.refills + 1):
            lacking = wanted - sum(has_signal([each.reward for each in group]) for group in groups)
            if lacking > 0 and (more := list(islice(spare, lacking))):
                groups = groups + await self._groups(more, folder, version, f"step-{step:05}-refill-{refill}")
        if self.in_turn:
            await self._tell_servers(weights.release_memory)
        # Groups without signal make up any shortfall. Their advantage is zero.
        kept = sorted(groups, key=lambda group: not has_signal([each.reward for each in group]))[:wanted]
        episodes = [each for group in kept for each in group]
        metrics = _metrics(first) | {"groups_dropped": len(groups) - wanted}
        return Batch([each.trace for each in episodes], [each.reward for each in episodes], metrics)

    def _due(self, step: int) -> list[Problem]:
        """From the step's number alone, so that a restart needs no state."""
        size = self.settings.prompts
        epoch, place = divmod(step, math.ceil(len(self.problems) / size))
        order = random.Random(f"{self.settings.seed}/{epoch}").sample(list(self.problems), len(self.problems))
        return (order + order)[place * size : (place + 1) * size]

    def _spare(self, step: int) -> Iterator[Problem]:
        due = {problem.key for problem in self._due(step)}
        others = [problem for problem in self.problems if problem.key not in due]
        return iter(random.Random(f"{self.settings.seed}/spare/{step}").sample(others, len(others)))

    async def _groups(
        self, problems: list[Problem], folder: Path, version: str, name: str
    ) -> list[list[_Played]]:
        """Raises if an episode is lost or cannot be judged, so that no fault becomes a reward of zero."""
        model = ModelSettings(self.servers, None, "sglang", str(folder), str(folder / "chat_template.jinja"))
        sampling = Sampling(temperature=self.settings.temperature, max_tokens=self.settings.max_tokens)
        seed = random.Random(f"{self.settings.seed}/{name}").getrandbits(31)
        settings = replace(self.episodes, k=self.settings.group_size, seed=seed, sampling=sampling)
        run_folder = self.out / "rollouts" / name
        await rollout(problems, model, settings, run_folder, verifier=self.verifier)
        groups: dict[tuple[str, str], dict[int, _Played]] = {problem.key: {} for problem in problems}
        own_reward = self._own_reward()
        async with open_judge(
            self.verifier if self.verifier and self.verifier.mode != "addon" else None
        ) as judge:

            async def score(each: Trajectory) -> None:
                if not each.turns or not each.sampled or not any(each.sampled.mask):
                    raise UserError(f"problem {each.problem_id} leaves no room in the server's context")
                if stale := {str(turn.weight_version) for turn in each.turns} - {version}:
                    raise InfrastructureError(
                        f"{each.lane} played with weights {stale.pop()}, not {version}. "
                        "The same command resumes"
                    )
                assert each.verdict is not None
                judgement = each.judgement
                if (
                    judge
                    and self.verifier
                    and each.answer
                    and not judgement
                    and needs_model(each.verdict, self.verifier)
                ):
                    judgement = await judge.judge(each.problem, each.answer)
                share = (each.stop is Stop.FINISHED) * (
                    1 - self.settings.evidence_weight * (each.tier is not Tier.GOLD)
                )
                earned = own_reward(each, share * reward(each.verdict, judgement, self.verifier))
                if not math.isfinite(earned):
                    raise UserError(f"{self.settings.reward} gave {earned} for problem {each.problem_id}")
                recovered = each.correct and not each.verdict
                played = _Played(Trace.of(each.sampled), earned, share * bool(each.verdict), recovered)
                groups[each.problem_key][each.sample] = played

            await in_order(score, read_journal(run_folder / TRAJECTORIES, Trajectory), id)
        return [[group[sample] for sample in sorted(group)] for group in groups.values()]

    def _own_reward(self) -> Callable[[Trajectory, float], float]:
        if not self.settings.reward:
            return lambda _, earned: earned
        if os.getcwd() not in sys.path:
            sys.path.append(os.getcwd())
        try:
            function: Callable[[Trajectory, float], float] = pkgutil.resolve_name(self.settings.reward)
        except (ImportError, AttributeError, ValueError) as error:
            raise UserError(f"cannot load the reward {self.settings.reward}: {error}") from None
        return function

    async def _tell_servers(self, command: Callable[..., Awaitable[None]]) -> None:
        async with open_servers(ModelSettings(self.servers), Progress()) as servers:
            await command(servers)


def _metrics(groups: list[list[_Played]]) -> dict[str, float]:
    """Of the groups that were drawn first, since refills would flatter them."""
    signals = [group_signal([each.reward for each in group]) for group in groups]
    return {
        **{name: fmean(signal[name] for signal in signals) for name in signals[0]},
        "prompt_efficiency_by_rules": fmean(
            has_signal([each.by_rules for each in group]) for group in groups
        ),
        "recovered_false_negatives": sum(each.recovered for group in groups for each in group),
    }
