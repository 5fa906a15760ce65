"""Finds the training problems that would leak an evaluation set, or that must not be trained on at all."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sequent_prover.problems.problem import Problem, fingerprint_text
from sequent_runtime.errors import UserError
from sequent_runtime.terminal import counted, note

_FEWEST_SENTENCES, _FEWEST_WORDS = 3, 4
_BOILERPLATE = 30
"""A sentence in more evaluation problems than this is a template's, and no story's."""


class Overlap(NamedTuple):
    reason: str
    detail: str


class HeldOut:
    def __init__(self, problems: Iterable[Problem] = ()) -> None:
        self._names: list[str] = []
        self._sizes: list[int] = []
        self._whole: dict[str, int] = {}
        self._stories: dict[str, int] = {}
        self._sentences: defaultdict[int, list[int]] = defaultdict(list)
        for index, problem in enumerate(problems):
            self._names.append(f"{problem.benchmark} {problem.id}")
            self._whole.setdefault(_whole(problem), index)
            self._stories.setdefault(problem.story, index)
            self._sizes.append(len(sentences := _sentences(problem)))
            for sentence in sentences:
                self._sentences[sentence].append(index)

    def overlap(self, problem: Problem) -> Overlap | None:
        if problem.canary or "BENCHMARK DATA SHOULD NEVER APPEAR" in problem.question:
            return Overlap("canary", "its publishers mark it as never to be trained on")
        if not self._names:
            return None
        if (index := self._whole.get(_whole(problem))) is not None:
            return Overlap("shared_problem", f"it is the evaluation problem {self._names[index]}")
        if not problem.story or (index := self._stories.get(problem.story)) is None:
            index = self._retold(problem)
        return (
            None
            if index is None
            else Overlap("shared_story", f"it shares its story with {self._names[index]}")
        )

    def _retold(self, problem: Problem) -> int | None:
        """An evaluation problem with which it shares over half of the sentences of each."""
        sentences = _sentences(problem)
        holders = (self._sentences.get(sentence, ()) for sentence in sentences)
        shared = Counter(index for each in holders if len(each) <= _BOILERPLATE for index in each)
        for index, count in shared.most_common(3):
            if count >= _FEWEST_SENTENCES and 2 * count > max(len(sentences), self._sizes[index]):
                return index
        return None


def without_overlap(train: Sequence[Problem], test: Iterable[Problem]) -> list[Problem]:
    """The problems that may be trained on. It says how many may not."""
    overlaps = list(map(HeldOut(test).overlap, train))
    if counts := Counter(overlap.reason for overlap in overlaps if overlap):
        reasons = counted(counts.items())
        if counts.total() == len(train):
            raise UserError(
                f"no training problem is left: each is canary-marked or overlaps evaluation ({reasons})"
            )
        note(f"Kept out of training: {reasons}. `sequent overlap` lists them")
    return [problem for problem, overlap in zip(train, overlaps, strict=True) if not overlap]


def _whole(problem: Problem) -> str:
    return fingerprint_text(problem.question + "".join(sorted(map(fingerprint_text, problem.options))))


def _sentences(problem: Problem) -> set[int]:
    sentences = (
        tuple(re.findall(r"\w+", each)) for each in re.split(r"[.?!\n]", problem.question.casefold())
    )
    return {hash(words) for words in sentences if len(words) >= _FEWEST_WORDS}
