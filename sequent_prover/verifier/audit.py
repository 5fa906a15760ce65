"""How many right answers a checker rejects, of what kinds, and what that costs GRPO."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple, get_args

import msgspec

from sequent_prover.answers.rules import final_answer
from sequent_prover.answers.verdict import different, equivalent
from sequent_prover.evaluation.intervals import Scores, estimate
from sequent_prover.evaluation.layout import side_by_side
from sequent_prover.tables import Table
from sequent_prover.trajectory import Answered
from sequent_prover.verifier.judge import reward
from sequent_prover.verifier.pairs import Pair
from sequent_prover.verifier.scoring import Checked
from sequent_prover.verifier.settings import RewardMode, VerifierSettings
from sequent_prover.verifier.signal import group_signal

_EXAMPLES, _EXAMPLE_CHARS = 3, 120
_EXACT = "exact match"


class Kind(msgspec.Struct):
    count: int
    examples: list[tuple[str, str]]
    """Golds and answers."""


class Audit(msgspec.Struct):
    false_negatives: dict[str, Scores]
    """The share of each checker's rejections that a stronger one accepts, by response and by prompt."""
    rewards: dict[str, Scores]
    taxonomy: dict[str, Kind]
    """Of the right answers that an exact match rejects."""


class _Response(NamedTuple):
    answered: bool
    right: bool
    rewards: dict[str, float]


def as_stored(episode: Answered) -> Checked:
    pair = Pair(episode.problem.prompt, episode.problem.answer, episode.answer or "")
    unrecorded = equivalent("formatting") if episode.correct else different("value")
    return Checked(pair, unrecorded if episode.verdict is None else episode.verdict, episode.judgement)


class Auditor:
    def __init__(self, verifier: VerifierSettings | None = None) -> None:
        """With a `verifier`, every answer that is not proved different must have its judgement."""
        modes = get_args(RewardMode) if verifier else ()
        self._modes = {mode: msgspec.structs.replace(verifier, mode=mode) for mode in modes if verifier}
        self._groups: defaultdict[str, list[_Response]] = defaultdict(list)
        self._counts: Counter[str] = Counter()
        self._examples: defaultdict[str, dict[tuple[str, str], None]] = defaultdict(dict)
        self._judged = False

    def add(self, checked: Checked) -> None:
        pair, verdict = checked.pair, checked.verdict
        exact = bool(verdict) and final_answer(pair.answer).strip() == pair.gold.strip()
        rewards = {_EXACT: float(exact), "rules": float(bool(verdict)), "addon": float(checked.accepted)}
        rewards |= {
            mode: reward(verdict, checked.judgement, settings) for mode, settings in self._modes.items()
        }
        self._groups[pair.group].append(_Response(bool(pair.answer), checked.accepted, rewards))
        self._judged |= checked.judgement is not None
        if checked.accepted and not exact:
            wordy = re.search(r"(?<![\\a-z])[a-z]{4}", f"{pair.gold} {pair.answer}", re.I)
            kind = (
                verdict.decided_by if verdict else "words, by the model" if wordy else "other, by the model"
            )
            self._counts[kind] += 1
            if len(self._examples[kind]) < _EXAMPLES:
                self._examples[kind][pair.gold[:_EXAMPLE_CHARS], pair.answer[:_EXAMPLE_CHARS]] = None

    def is_hard_to_verify(self, pair: Pair, most_solved: float) -> bool:
        """It has a false negative, and is seldom solved."""
        group = self._groups.get(pair.group, [])
        missed = any(each.right and not each.rewards["rules" if self._judged else _EXACT] for each in group)
        return missed and sum(each.right for each in group) <= most_solved * len(group)

    def result(self) -> Audit:
        groups = [self._groups[key] for key in sorted(self._groups)]
        names = [_EXACT, "rules", *(self._modes or ["addon"] * self._judged)]
        return Audit(
            {
                name: estimate([_missed(group, name) for group in groups])
                for name in names[: 1 + self._judged]
            },
            {name: estimate([_signal(group, name) for group in groups]) for name in names},
            {kind: Kind(count, list(self._examples[kind])) for kind, count in self._counts.most_common()},
        )


def _missed(group: list[_Response], checker: str) -> dict[str, tuple[float, float]]:
    rejected = [each.right for each in group if each.answered and not each.rewards[checker]]
    return {"by_response": (sum(rejected), len(rejected)), "by_prompt": (any(rejected), bool(rejected))}


def _signal(group: list[_Response], name: str) -> dict[str, tuple[float, float]]:
    rewards = [each.rewards[name] for each in group]
    return {"mean_reward": (sum(rewards), len(rewards))} | {
        key: (value, 1) for key, value in group_signal(rewards).items()
    }


def audit_tables(audit: Audit, of: str = "") -> Iterator[Table]:
    yield side_by_side(
        f"False negatives among the rejections{of}", audit.false_negatives, ["by_response", "by_prompt"]
    )
    yield side_by_side(f"Groups under each reward{of}", audit.rewards, list(audit.rewards[_EXACT]))
    rows = [
        [*(("", "") if index else (name, f"{kind.count:,}")), gold, answer]
        for name, kind in audit.taxonomy.items()
        for index, (gold, answer) in enumerate(kind.examples)
    ]
    yield Table(
        f"Right answers that an exact match rejects{of}", ["kind", "answers", "gold", "example"], rows
    )
