"""Asks a model whether two answers are the same. Each pair is asked once."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import anyio
import msgspec

from sequent_prover.answers.rules import MAX_ANSWER_CHARS, final_answer
from sequent_prover.answers.verdict import Verdict
from sequent_prover.problems.problem import Problem, fingerprint
from sequent_prover.verifier.prompts import fill, load_prompt, read_reply
from sequent_prover.verifier.settings import Judgement, VerifierSettings, model_settings
from sequent_runtime.journal import Journal, open_journal, read_journal
from sequent_runtime.models.asking import Asker
from sequent_runtime.models.base import Sampling
from sequent_runtime.models.connect import open_model
from sequent_runtime.monitoring.progress import Progress

VERIFIER_KEY = "SEQUENT_VERIFIER_API_KEY"

_QUESTION_CHARS = 6000


class _Remembered(msgspec.Struct):
    key: str
    reply: str
    version: int = 1


class Judge:
    def __init__(self, asker: Asker, template: str, known: dict[str, str], journal: Journal | None) -> None:
        self.name, self.prompt = asker.name, fingerprint([template])
        self._asker, self._template, self._known, self._journal = asker, template, known, journal
        self._asking: dict[str, anyio.Event] = {}

    async def judge(self, problem: Problem, answer: str) -> Judgement:
        """Raises `InfrastructureError` in an outage, so that it cannot pass for a no."""
        return Judgement(read_reply(await self.reply(problem, answer)), self.name, self.prompt)

    async def reply(self, problem: Problem, answer: str) -> str:
        prompt = pair_prompt(self._template, problem, answer)
        key = fingerprint([self.name, prompt])
        while key in self._asking:
            await self._asking[key].wait()
        if key not in self._known:
            self._asking[key] = anyio.Event()
            try:
                self._known[key] = await self._asker.ask(prompt)
            finally:
                self._asking.pop(key).set()
            if self._journal:
                self._journal.append(_Remembered(key, self._known[key]))
        return self._known[key]


def pair_prompt(template: str, problem: Problem, answer: str) -> str:
    return fill(
        template, problem.prompt[-_QUESTION_CHARS:], problem.answer, final_answer(answer)[:MAX_ANSWER_CHARS]
    )


@asynccontextmanager
async def open_judge(
    settings: VerifierSettings | None,
    cache: Path | None = None,
    *,
    template: str | None = None,
    key_variable: str = VERIFIER_KEY,
) -> AsyncIterator[Judge | None]:
    """`cache` is a file in which replies outlast the process."""
    if not settings:
        yield None
        return
    async with AsyncExitStack() as stack:
        where = model_settings(settings.model, key_variable, settings.outage_seconds)
        sampling = Sampling(temperature=0, max_tokens=settings.max_tokens)
        model = await stack.enter_async_context(open_model(where, sampling, Progress()))
        journal = stack.enter_context(open_journal(cache)) if cache else None
        known = {each.key: each.reply for each in read_journal(cache, _Remembered)} if cache else {}
        template = template or load_prompt(settings.template, model.name)
        yield Judge(Asker(model, settings.outage_seconds), template, known, journal)


def needs_model(verdict: Verdict, settings: VerifierSettings) -> bool:
    """A proved difference overrules the model in every mode."""
    return verdict.outcome == "undecided" or (bool(verdict) and settings.mode != "addon")


def reward(verdict: Verdict, judgement: Judgement | None, settings: VerifierSettings | None) -> float:
    rule, model = float(bool(verdict)), float(bool(judgement and judgement.accepted))
    if not settings or verdict.outcome == "different":
        return rule
    if settings.mode == "model_only":
        return model
    weight = settings.weight if settings.weight is not None else 0.5 if settings.mode == "mixed" else 1
    return weight * model + (1 - weight) * rule if settings.mode == "mixed" else rule or weight * model
