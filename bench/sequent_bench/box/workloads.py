"""What the simulated box assumes of its GPUs and its episodes. None of it was measured on a GPU."""

import random
from dataclasses import dataclass
from math import exp

from sequent_bench.box.engine import Gpu
from sequent_prover.problems.problem import AnswerKind, Problem

SYSTEM_TOKENS, SOLVER_TOKENS = 700, 200
TURN_TOKENS, CONTEXT_TOKENS = 16384, 65536
FRONT_END_SECONDS, FRONT_END_SECONDS_A_TOKEN = 1.4e-3, 1.8e-6  # As a real server took on a CPU.

_BYTES_A_SECOND, _OPERATIONS_A_SECOND, _USABLE_BYTES = 2.7e12, 4e14, 70e9
_SLOW_CALLS, _SLOW_SECONDS, _QUICK_SECONDS = 0.005, 30, 0.002


def _h100(parameters: float, kv_bytes: int) -> Gpu:
    compute = 2 * parameters / _OPERATIONS_A_SECOND
    return Gpu(
        kv_tokens=int((_USABLE_BYTES - 2 * parameters) / kv_bytes),
        step=2 * parameters / _BYTES_A_SECOND,
        context_token=kv_bytes / _BYTES_A_SECOND,
        decode_token=compute,
        prefill_token=1.25 * compute,
    )


@dataclass(frozen=True)
class Workload:
    gpu: Gpu
    tokens: int
    """Generated in an episode, on average."""
    solver_calls: float
    problems: int

    def draw_problems(self, scale: float, seed: int) -> list[Problem]:
        """A question has one character for each of its tokens."""
        rng = random.Random(seed)
        return [
            Problem(
                id=str(number),
                question="?" * round(400 * exp(0.5 * rng.gauss())),
                answer="",
                kind=AnswerKind.TEXT,
            )
            for number in range(round(scale * self.problems))
        ]

    def draw_episode(self, problem: Problem, sample: int, seed: int) -> list[tuple[int, float]]:
        """Each turn's tokens, and its solver's seconds. The prompt explains a third of the spread."""
        difficulty = random.Random(f"{seed}/{problem.id}").gauss()
        rng = random.Random(f"{seed}/{problem.id}/{sample}")
        spread = (len(problem.question) / 400) ** 0.7 * exp(0.35 * (difficulty + rng.gauss()))
        tokens = min(self.tokens * spread / exp(3 * 0.35**2 / 2), 0.9 * CONTEXT_TOKENS)
        calls = 1 + sum(rng.random() < (self.solver_calls - 1) / 8 for _ in range(8))
        shares = [rng.expovariate(1) for _ in range(calls + 1)]
        return [
            (
                min(TURN_TOKENS, 20 + round(tokens * share / sum(shares))),
                _SLOW_SECONDS if turn < calls and rng.random() < _SLOW_CALLS else _QUICK_SECONDS,
            )
            for turn, share in enumerate(shares)
        ]


_4B, _14B = _h100(4e9, 147_456), _h100(14e9, 163_840)

WORKLOADS = {
    "4B, 13k tokens": Workload(_4B, 12_000, 2.5, problems=1800),
    "4B, 19k tokens": Workload(_4B, 18_000, 4.1, problems=1200),
    "4B, 3k tokens": Workload(_4B, 2_000, 2.5, problems=6000),
    "14B, 13k tokens": Workload(_14B, 12_000, 2.5, problems=1200),
}
