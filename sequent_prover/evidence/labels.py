"""What shows true, false, uncertain and their like."""

import re
from collections.abc import Sequence
from itertools import combinations

from sequent_prover.answers.labels import Label, read_label
from sequent_prover.evidence.checks import Check, children, peel
from sequent_prover.evidence.grounding import stems
from sequent_prover.evidence.probes import Prober
from sequent_prover.evidence.record import Evidence
from sequent_prover.problems.problem import AnswerKind, Problem

_MOST_WITNESSES_PAIRED = 6
_TRUTH = {Label.TRUE: True, Label.VALID: True, Label.FALSE: False, Label.CONTRADICTION: False}
_ASKS_POSSIBILITY = re.compile(r"\b(?:possible|consistent|satisfiable|can|could|is there|exists?)\b", re.I)
_ASKS_CONSISTENCY = re.compile(
    r"\b(?:consistent|satisfiable|simultaneously|at (?:once|the same time)|all (?:be|hold)|all .* be true)\b",
    re.I,
)
_ASKS_INCONSISTENCY = re.compile(
    r"\b(?:inconsistent|unsatisfiable|contradictory|contradict each other)\b", re.I
)
_NEGATION = re.compile(r"\b(?:not|no|never|cannot)\b|n['\N{RIGHT SINGLE QUOTATION MARK}]t\b", re.I)
_COMPOUND = re.compile(r"\b(?:if|or|and|nor|unless|all|every|some|false|valid)\b", re.I)
_THE_STATEMENT = {(name,) for name in ("conclusion", "hypothesis", "statement")}


def _conclusion(problem: Problem) -> str:
    return re.split(r"[.:\n]\s+", problem.question.strip())[-1]


def says_inconsistent(problem: Problem) -> bool:
    """Whether the answer is that the problem's own statements cannot all hold."""
    if problem.kind is not AnswerKind.LABEL:
        return False
    label, asked = read_label(problem.answer), _conclusion(problem)
    if label is Label.SELF_CONTRADICTION:
        return True
    if label is Label.IMPOSSIBLE:
        return "possible" not in problem.answer.lower() or bool(_ASKS_CONSISTENCY.search(asked))
    pattern = {Label.FALSE: _ASKS_CONSISTENCY, Label.TRUE: _ASKS_INCONSISTENCY}.get(label) if label else None
    return bool(pattern and asked.endswith("?") and pattern.search(asked))


async def fit_label(problem: Problem, checks: Sequence[Check], prober: Prober) -> Evidence | None:
    label, conclusion = read_label(problem.answer), _conclusion(problem)
    assert label
    refutations = [check for check in checks if check.verdict == "unsat"]
    witnesses = [check for check in checks if check.verdict == "sat"]
    truth = _TRUTH.get(label)
    if says_inconsistent(problem):
        return _by(refutations, "Z3 found that several statements conflict")
    if conclusion.endswith("?") and label in (Label.TRUE, Label.FALSE):
        if _ASKS_INCONSISTENCY.search(conclusion):
            return _by(witnesses, "Z3 found a witness")
        if _ASKS_POSSIBILITY.search(conclusion) and not (truth and refutations):
            label, truth = Label.POSSIBLE if truth else Label.IMPOSSIBLE, None
    if label is Label.POSSIBLE:
        return _by(witnesses, "Z3 found a witness") or _settled(refutations)
    if label is Label.INVALID:
        # Refuting the claim shows as well as a counterexample that it does not follow.
        proofs = [check for check in refutations if _asserts(check, conclusion) is False]
        against = [check for check in witnesses if not _asserts(check, conclusion)]
        return _settled(proofs) or _by(against, "Z3 found a counterexample") or _settled(refutations)
    both_ways = await _both_ways(witnesses, prober)
    if label is Label.UNCERTAIN:
        if both_ways:
            return Evidence("witnesses", "agrees", both_ways, "Z3 found a witness each way")
        return _settled(refutations)
    for check in reversed(refutations) if truth is not None else ():
        if (refuted := _asserts(check, conclusion)) is not None:
            if refuted != truth:
                return Evidence("refutation", "agrees", [check.call], "Z3 refuted the opposite of the answer")
            return Evidence("refutation", "contradicts", [check.call], "Z3 refuted the answer itself")
    if problem.closed_world and truth == _is_negated(conclusion):
        fitting = [check for check in witnesses if _asserts(check, conclusion) in (truth, None)]
        if fitting and not refutations:
            return _by(fitting, "Z3 found that it cannot be derived")
    if refutations and (not both_ways or refutations[-1].call >= both_ways[-1]):
        return Evidence("refutation", "untold", [refutations[-1].call], "Z3 refuted the claim under test")
    if both_ways:
        return Evidence("witnesses", "contradicts", both_ways, "Z3 found a witness each way")
    return await _computed(truth, conclusion, witnesses, prober)


def _by(checks: Sequence[Check], reason: str) -> Evidence | None:
    if not checks:
        return None
    return Evidence(
        "witness" if checks[-1].verdict == "sat" else "refutation", "agrees", [checks[-1].call], reason
    )


def _settled(refutations: Sequence[Check]) -> Evidence | None:
    reason = "Z3 settled what the answer leaves open"
    return Evidence("refutation", "contradicts", [refutations[-1].call], reason) if refutations else None


async def _both_ways(witnesses: Sequence[Check], prober: Prober) -> list[int]:
    for first, second in combinations(witnesses[-_MOST_WITNESSES_PAIRED:], 2):
        if await prober.opposed(first, second):
            return sorted({first.call, second.call})
    return []


async def _computed(
    truth: bool | None, conclusion: str, witnesses: Sequence[Check], prober: Prober
) -> Evidence | None:
    """A printed truth value, if the assertions force it. One that a model merely chose shows nothing."""
    for check in reversed(witnesses) if truth is not None else ():
        printed = [(term, value) for term, value in check.values if value in (("true",), ("false",))]
        # Of a whole model, only the values that are about the conclusion or are called a result.
        about = [pair for pair in printed if _states(check, pair[0], conclusion) is not None]
        results = [pair for pair in printed if re.search("result|answer|expr|value", pair[0][0], re.I)]
        for term, value in (about or results or (printed if check.queries or len(printed) == 1 else []))[-1:]:
            if await prober.forces(check, [(term, value)]):
                says = (value == ("true",)) == (_states(check, term, conclusion) is not False)
                if says == truth:
                    return Evidence("values", "agrees", [check.call], "Z3 computed the answer")
                return Evidence("values", "contradicts", [check.call], "Z3 computed the opposite")
    return None


def _is_negated(conclusion: str) -> bool:
    return bool(len(_NEGATION.findall(conclusion)) % 2)


def _asserts(check: Check, conclusion: str) -> bool | None:
    return _states(check, check.claim[0], conclusion) if len(check.claim) == 1 else None


def _states(check: Check, term: tuple[str, ...], conclusion: str) -> bool | None:
    """Whether a term says the conclusion, or its opposite. None where that cannot be told."""
    positive, name = peel(term)
    inner_sign, core = peel(check.unfold(name))
    if core[1:2] == ("=",) and core[-2] in ("true", "false") and len(parts := children(core)) == 3:
        inner_sign, core = inner_sign == (core[-2] == "true"), parts[1]
    words = " ".join(core)
    is_atom = core.count("(") <= 1 and re.match(r"(\( )?(?!(and|or|xor|ite|distinct) )\w|\( = \D+$", words)
    negated_name = _NEGATION.search(re.sub(r"(?<=[a-z])(?=[A-Z])|[-_]", " ", words))
    if (
        is_atom
        and not negated_name
        and not _COMPOUND.search(conclusion)
        and set() < stems(words) <= stems(conclusion)
    ):
        return (positive == inner_sign) != _is_negated(conclusion)
    return positive if name in _THE_STATEMENT else None
