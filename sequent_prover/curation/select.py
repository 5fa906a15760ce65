"""Which of a problem's traces are kept and paired, and why the others are not. Plain logic."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import cycle
from typing import NamedTuple

from sequent_prover.curation.index import Entry
from sequent_prover.curation.settings import CurationSettings
from sequent_prover.problems.problem import in_share

REASONS = {
    "rejected": "wrong, or never finished",
    "silver": "right, but without evidence",
    "duplicate": "the same turns as another trace of its problem",
    "over_cap": "its problem already has enough traces",
    "balance": "its benchmark already has as many traces as the smallest",
    "canary": "marked by its publishers as never to be trained on",
    "shared_problem": "also an evaluation problem",
    "shared_story": "shares its story with an evaluation problem",
}


class Choice(NamedTuple):
    kept: list[Entry]
    pairs: list[tuple[Entry, Entry]]
    left_out: list[tuple[Entry, str]]


def ranked_gold(group: Sequence[Entry]) -> list[Entry]:
    """The distinct gold traces: one repair first, since it teaches recovery, and then the shortest."""
    distinct = {entry.actions: entry for entry in reversed(group) if entry.is_gold and not entry.barred}
    gold = sorted(distinct.values(), key=lambda entry: (entry.tokens, entry.file, entry.sample))
    repair = next((entry for entry in gold if entry.repaired), None)
    return sorted(gold, key=lambda entry: entry is not repair)


class Selector:
    def __init__(self, settings: CurationSettings, groups: Iterable[Sequence[Entry]]) -> None:
        """`groups` is read only to balance: every problem then gets a trace before any gets a second."""
        self._settings, self._cap = settings, 1 if settings.answer_only else settings.max_traces
        self._places: defaultdict[str, Counter[int]] = defaultdict(Counter)
        for group in groups if settings.balance else ():
            self._places[group[0].benchmark].update(range(min(len(ranked_gold(group)), self._cap)))
        smallest = min(filter(None, (places.total() for places in self._places.values())), default=0)
        for places in self._places.values():
            left = smallest
            for rank in sorted(places):
                places[rank] = min(places[rank], left)
                left -= places[rank]

    def choose(self, group: Sequence[Entry]) -> Choice:
        gold, places = ranked_gold(group), self._places[group[0].benchmark]
        kept = [
            entry
            for rank, entry in enumerate(gold[: self._cap])
            if places[rank] > 0 or not self._settings.balance
        ]
        places.subtract(range(len(kept)))
        reasons = dict.fromkeys(gold, "over_cap") | dict.fromkeys(gold[: self._cap], "balance")
        left_out = [
            (entry, entry.barred or (reasons.get(entry, "duplicate") if entry.is_gold else entry.tier))
            for entry in group
            if entry not in kept
        ]
        golden = {entry.actions for entry in gold}
        lesser = {
            entry.actions: entry for entry in reversed(group) if entry.actions and entry.actions not in golden
        }
        # A pair should not teach that a mistake and its repair beat getting it right.
        chosen = [] if self._settings.answer_only else [entry for entry in kept if not entry.repaired] or kept
        others = sorted(lesser.values())[: self._cap]
        return Choice(kept, list(zip(cycle(chosen), others, strict=False)), left_out)

    def split(self, entry: Entry) -> str:
        """By story, so that questions on one passage stay together."""
        return "validation" if in_share([entry.story], self._settings.validation) else "train"
