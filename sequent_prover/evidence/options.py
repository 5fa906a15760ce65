"""What shows that one option is the answer."""

import re
from collections.abc import Iterable, Sequence

from sequent_prover.answers.numbers import read_number
from sequent_prover.evidence.checks import Check, Term, peel
from sequent_prover.evidence.grounding import mentioned, stems
from sequent_prover.evidence.probes import Prober
from sequent_prover.evidence.record import Evidence
from sequent_prover.evidence.values import read_value
from sequent_prover.problems.problem import LETTERS, Problem

_LETTERED = re.compile(r"(?:^|[ _-])(?:opt(?:ion)?|choice|ans(?:wer)?)[_-]?([a-j])(?![a-z0-9])", re.I)
_LEADING_NUMBER = re.compile(r"(?:[A-Za-z]+\.? ?)?(\$?-?[\d.,/]*\d)\D*")


async def fit_option(problem: Problem, checks: Sequence[Check], prober: Prober) -> Evidence | None:
    answer = LETTERS.index(problem.answer)
    tested: dict[tuple[Term, ...], dict[bool, str]] = {}
    for check in checks:
        sign, core = peel(check.claim[0]) if len(check.claim) == 1 else (True, ())
        tested.setdefault((core,) if core else check.claim, {})[sign] = check.verdict
    options = _options_tested(problem, checks[-1], list(tested))
    calls, results = sorted({check.call for check in checks}), list(tested.values())
    # With an option and its negation not both tested, only the verdict can stand out.
    if all(len(result) == 1 for result in results):
        results = [{True: verdict} for result in results for verdict in result.values()]
    odd = [index for index, result in enumerate(results) if results.count(result) == 1]
    if len(results) == 1 and "unsat" not in results[0].values():
        return await _by_values(problem, checks, prober)
    if not odd:
        return None
    if options and answer not in (options[index] for index in odd):
        reason = f"the verdict of option {LETTERS[options[odd[0]]]} stands out"
        return Evidence("options", "contradicts", calls, reason) if answer in options else None
    if len(results) == 1:
        return Evidence("refutation", "untold", calls, "Z3 refuted the one claim tested")
    if options and len(odd) == 1:
        return Evidence("options", "agrees", calls, "its verdict stands out among the options")
    return Evidence("options", "untold", calls, "one verdict stands out among the claims tested")


def _options_tested(problem: Problem, check: Check, claims: Sequence[tuple[Term, ...]]) -> list[int] | None:
    """Which option each claim is: by a letter in its name, by its words, or else by their order."""
    count = len(problem.options)
    lettered = [_letter(token for term in claim for token in term) for claim in claims]
    said, words = [mentioned(check, claim) for claim in claims], list(map(stems, problem.options))
    shared = set().union(*said) & set().union(*words)
    matches = [
        [at for at, option in enumerate(words) if set() < each & shared == option & shared] for each in said
    ]
    for found in (lettered, [each[0] if len(each) == 1 else None for each in matches]):
        known = [at for at in found if at is not None and at < count]
        if len(set(known)) == len(claims):
            return known
    return list(range(count)) if len(claims) == count else None


def _letter(tokens: Iterable[str]) -> int | None:
    found = {letter.upper() for letter in _LETTERED.findall(" ".join(tokens))}
    return LETTERS.index(found.pop()) if len(found) == 1 else None


async def _by_values(problem: Problem, checks: Sequence[Check], prober: Prober) -> Evidence | None:
    answer, words = LETTERS.index(problem.answer), list(map(stems, problem.options))
    own_words = [option - set.intersection(*words) for option in words]
    for check in reversed(checks):
        picked = _picked(problem, check, own_words)
        if picked == [answer]:
            return Evidence("values", "agrees", [check.call], "the printed values pick it")
        if len(picked) == 1:
            return Evidence(
                "values", "contradicts", [check.call], f"the printed values pick {LETTERS[picked[0]]}"
            )
        # Such as each book's place, where the options say which is second. Z3 must have had no choice.
        about = [pair for pair in check.values if stems(" ".join(pair[0] + pair[1])) & own_words[answer]]
        if about and await prober.forces(check, about):
            return Evidence(
                "values", "untold", [check.call], "Z3 computed the values that the option is about"
            )
    return None


def _picked(problem: Problem, check: Check, own_words: Sequence[set[str]]) -> list[int]:
    flags = {_letter(term): value for term, value in check.values if value in (("true",), ("false",))}
    flags.pop(None, None)
    if len(flags) > 2:
        return [
            at for at, value in flags.items() if at is not None and list(flags.values()).count(value) == 1
        ]
    leading = [_LEADING_NUMBER.fullmatch(option) for option in problem.options]
    numbers = [read_number(found[1]) if found else None for found in leading]
    if sum(number is not None for number in numbers) >= max(2, len(numbers) - 1):
        printed = {read_value(value) for _, value in check.values} - {None}
        picked = [at for at, number in enumerate(numbers) if number in printed]
        # One of many values may match a wrong option by chance, or the right one among others.
        answer = LETTERS.index(problem.answer)
        return picked if len(check.values) == 1 else [answer] * (answer in picked)
    values = stems(" ".join(token for _, value in check.values for token in value))
    return [at for at, words in enumerate(own_words) if set() < words <= values]
