"""Training data for a verifier: collect, synthesise, label, balance and split."""

import random
import re
from collections import Counter
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from sequent_prover.answers.checker import open_checker
from sequent_prover.answers.rules import OPEN_KINDS
from sequent_prover.problems.problem import Problem, in_share
from sequent_prover.trajectory import Answered
from sequent_prover.verifier.judge import Judge, open_judge, pair_prompt
from sequent_prover.verifier.pairs import Pair
from sequent_prover.verifier.prompts import ANNOTATE, REWRITE
from sequent_prover.verifier.rewrites import near_misses, rewrites
from sequent_prover.verifier.settings import VerifierSettings
from sequent_runtime.errors import UserError
from sequent_runtime.journal import read_journal
from sequent_runtime.messages import Message
from sequent_runtime.tasks import in_order
from sequent_training.examples import SftRow

DISPUTED = "disputed"


class Helpers(NamedTuple):
    annotators: Sequence[str]
    out: Path
    """Their replies are kept beside it, so that the same command resumes."""
    max_tokens: int = 2048

    @asynccontextmanager
    async def open(self, models: Sequence[str], role: str, template: str) -> AsyncIterator[list[Judge]]:
        self.out.parent.mkdir(parents=True, exist_ok=True)
        async with AsyncExitStack() as stack:
            judges = []
            for number, model in enumerate(models, 1):
                cache = self.out.with_name(f".{self.out.name}.{role}-{number}")
                settings, key = (
                    VerifierSettings(model, max_tokens=self.max_tokens),
                    f"SEQUENT_{role.upper()}{number}_API_KEY",
                )
                judges.append(
                    await stack.enter_async_context(
                        open_judge(settings, cache, template=template, key_variable=key)
                    )
                )
            yield list(filter(None, judges))


def collect(files: Sequence[Path]) -> list[Pair]:
    """Each distinct answer that the rules did not accept."""
    episodes = (each for file in files for each in read_journal(file, Answered))
    rejected = (each for each in episodes if not each.correct or each.judgement)
    return list(
        dict.fromkeys(
            Pair(each.problem.prompt, each.problem.answer, each.answer) for each in rejected if each.answer
        )
    )


async def label(pairs: Sequence[Pair], helpers: Helpers) -> list[Pair]:
    """By the rules where they prove it, and else by both annotators. Without any, the rest get none."""
    if len(helpers.annotators) not in (0, 2) or len(set(helpers.annotators)) == 1:
        raise UserError("give --annotator twice, with two different models, or not at all")
    labelled: list[Pair] = []
    async with open_checker() as checker, helpers.open(helpers.annotators, "annotator", ANNOTATE) as judges:

        async def one(pair: Pair) -> Pair:
            verdict = await checker.check(problem := pair.problem, pair.answer)
            if verdict.outcome != "undecided":
                return replace(pair, equivalent=bool(verdict), labelled_by=f"rules ({verdict.decided_by})")
            votes = {(await judge.judge(problem, pair.answer)).accepted for judge in judges}
            if not votes:
                return replace(pair, equivalent=None, labelled_by="")
            agreed = votes in ({True}, {False})
            models = " and ".join(f"{judge.name} (prompt {judge.prompt})" for judge in judges)
            return replace(
                pair, equivalent=votes == {True}, labelled_by=f"models: {models}" if agreed else DISPUTED
            )

        await in_order(one, pairs, labelled.append)
    return labelled


async def synthesise(
    problems: Sequence[Problem], writer: str | None, helpers: Helpers, seed: int
) -> tuple[list[Pair], int]:
    """The pairs whose intended label the recheck confirms, and how many it did not."""
    problems, rng = (
        [problem for problem in problems if problem.kind in OPEN_KINDS and not problem.canary],
        random.Random(seed),
    )
    drafts = [
        Pair(problem.prompt, problem.answer, answer, same)
        for problem in problems
        for same, answers in ((True, rewrites(problem.answer)), (False, near_misses(problem.answer, rng)))
        for answer in answers
    ]
    async with helpers.open([writer] if writer else [], "writer", REWRITE) as writers:

        async def write(problem: Problem) -> list[Pair]:
            lines = re.findall(r"^\W*(SAME|WRONG)\W*: *(\S.*)", await writers[0].reply(problem, ""), re.M)
            return [
                Pair(problem.prompt, problem.answer, answer.strip(), word == "SAME") for word, answer in lines
            ]

        await in_order(write, problems if writers else (), drafts.extend)
    drafts = list(dict.fromkeys(drafts))
    checked = zip(drafts, await label(drafts, helpers), strict=True)
    kept = [
        pair
        for draft, pair in checked
        if pair.equivalent is draft.equivalent and pair.labelled_by != DISPUTED
    ]
    return kept, len(drafts) - len(kept)


def split(pairs: Sequence[Pair], test_share: float, seed: int) -> tuple[dict[str, list[Pair]], Counter[str]]:
    """Train and test, which share no question and each have as many right as wrong; and what was left out."""
    left_out: Counter[str] = Counter()
    labels: dict[tuple[str, str, str], set[bool | None]] = {}
    for pair in pairs:
        labels.setdefault((pair.question, pair.gold, pair.answer), set()).add(pair.equivalent)
    sides: dict[str, tuple[list[Pair], list[Pair]]] = {"train": ([], []), "test": ([], [])}
    rng = random.Random(seed)
    for pair in rng.sample(list(pairs), len(pairs)):
        if pair.equivalent is None or pair.labelled_by == DISPUTED:
            left_out["unlabelled" if pair.equivalent is None else DISPUTED] += 1
        elif len(given := labels.pop((pair.question, pair.gold, pair.answer), set()) - {None}) != 1:
            left_out["conflicting" if given else "duplicate"] += 1
        else:
            side = "test" if in_share([seed, pair.group], test_share) else "train"
            sides[side][pair.equivalent].append(pair)
    left_out["balance"] = sum(abs(len(wrong) - len(right)) for wrong, right in sides.values())
    return {
        name: [pair for both in zip(*side, strict=False) for pair in both] for name, side in sides.items()
    }, +left_out


def training_rows(pairs: Sequence[Pair], template: str) -> Iterator[SftRow]:
    """The prompt is the one that the verifier will be sent."""
    for pair in pairs:
        asked = Message("user", pair_prompt(template, pair.problem, pair.answer))
        yield SftRow(messages=[asked, Message("assistant", str(pair.equivalent))])
