"""Checks pairs with the rules and a verifier model, and scores both against labels."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from sequent_prover.answers.checker import open_checker
from sequent_prover.answers.verdict import Verdict
from sequent_prover.evaluation.intervals import Scores, estimate
from sequent_prover.verifier.judge import needs_model, open_judge
from sequent_prover.verifier.pairs import Pair
from sequent_prover.verifier.settings import Judgement, VerifierSettings
from sequent_runtime.errors import InfrastructureError
from sequent_runtime.tasks import in_order


class Checked(NamedTuple):
    pair: Pair
    verdict: Verdict
    judgement: Judgement | None = None
    ungraded: bool = False
    """The model was needed, and could not be reached."""

    @property
    def accepted(self) -> bool:
        """The rules, and the model where they are undecided."""
        return bool(self.verdict) or (self.verdict.outcome == "undecided" and self.by_model)

    @property
    def by_model(self) -> bool:
        return bool(self.judgement and self.judgement.accepted)


async def check_pairs(
    pairs: Iterable[Pair],
    take: Callable[[Checked], object],
    verifier: VerifierSettings | None = None,
    *,
    ask_always: bool = False,
    workers: int | None = None,
) -> None:
    """Each result is taken in order. It raises at the end if any pair is left ungraded."""
    outages: list[InfrastructureError] = []
    async with open_checker(workers) as checker, open_judge(verifier) as judge:

        async def check(pair: Pair) -> Checked:
            verdict = await checker.check(problem := pair.problem, pair.answer)
            if not (judge and verifier and (ask_always or needs_model(verdict, verifier))):
                return Checked(pair, verdict)
            try:
                return Checked(pair, verdict, await judge.judge(problem, pair.answer))
            except InfrastructureError as error:
                outages.append(error)
                return Checked(pair, verdict, ungraded=True)

        await in_order(check, pairs, take)
    if outages:
        raise InfrastructureError(
            f"{len(outages)} pairs are ungraded, since the verifier failed: {outages[-1]}"
        )


def score_checkers(results: Sequence[Checked]) -> dict[str, Scores]:
    """Recall and false positives, resampled by question."""
    checkers: dict[str, Callable[[Checked], bool]] = {"rules": lambda each: bool(each.verdict)}
    if any(each.judgement for each in results):
        checkers |= {
            "model alone": lambda each: each.by_model,
            "rules, then model": lambda each: each.accepted,
        }
    groups = defaultdict(list)
    for each in results:
        groups[each.pair.group].append(each)

    def ratios(group: list[Checked], accepts: Callable[[Checked], bool]) -> dict[str, tuple[float, float]]:
        right, wrong = (
            [accepts(each) for each in group if each.pair.equivalent is label] for label in (True, False)
        )
        unread = [
            each.judgement.accepted is None
            for each in group
            if each.judgement and accepts is not checkers["rules"]
        ]
        lists = {"recall": right, "false_positives": wrong, "unreadable_replies": unread}
        return {name: (sum(values), len(values)) for name, values in lists.items()}

    return {
        name: estimate([ratios(group, accepts) for group in groups.values()])
        for name, accepts in checkers.items()
    }
