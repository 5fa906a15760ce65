"""An answer's evidence as standard SMT-LIB: each check by itself, without Z3's own spellings."""

import re
from collections.abc import Iterator

from sequent_prover.evidence.checks import Check, Term, apply, children, find_checks
from sequent_prover.problems.problem import fingerprint
from sequent_prover.reading.show import name_of
from sequent_prover.trajectory import Trajectory
from sequent_runtime.terminal import printable

_SYNONYMS = {"implies": "=>", "iff": "=", "if": "ite"}


def evidence_checks(episode: Trajectory) -> list[Check]:
    calls = episode.evidence.calls if episode.evidence else []
    return [
        check
        for index in calls
        for check in find_checks(index, episode.solver_calls[index])
        if check.verdict != "unknown"
    ]


def file_name(episode: Trajectory) -> str:
    plain = re.sub(r"[^A-Za-z0-9_-]+", "_", f"{episode.benchmark}-{episode.problem_id}")[:80]
    return f"{plain}-{fingerprint([episode.problem_key])[:6]}-{episode.sample}.smt2"


def export(episode: Trajectory) -> str:
    notes = [name_of(episode), episode.problem.prompt, f"Answer: {episode.answer}", *episode.reasons]
    head = "".join(f"; {line}\n" for line in printable("\n".join(notes)).split("\n"))
    return head + "(reset)\n".join(
        f"\n; Z3 said {check.verdict}.\n{standalone(check)}" for check in evidence_checks(episode)
    )


def standalone(check: Check) -> str:
    definitions = (standard for term in check.definitions for standard in _standard(term))
    assertions = (apply("assert", term) for term in (*check.premises, *check.claim))
    return "".join(
        f"{_text(term)}\n"
        for term in (("(", "set-logic", "ALL", ")"), *definitions, *assertions, apply("check-sat"))
    )


def _standard(command: Term) -> Iterator[Term]:
    _, *parts = children(command)
    if command[1] == "declare-sort" and len(parts) == 1:
        yield apply("declare-sort", parts[0], ("0",))
    elif command[1] == "define-const":
        yield apply("define-fun", parts[0], ("(", ")"), *parts[1:])
    elif command[1] == "declare-datatypes" and parts[0] == ("(", ")"):
        types = [children(each) for each in children(parts[1])]
        names = _listed(*(_listed(name, ("0",)) for name, *_ in types))
        yield apply("declare-datatypes", names, _listed(*(_constructors(each[1:]) for each in types)))
    elif command[1] == "declare-datatypes":
        yield apply(
            "declare-datatypes",
            parts[0],
            _listed(*(_constructors(children(each)) for each in children(parts[1]))),
        )
    elif command[1] == "declare-datatype":
        yield apply("declare-datatype", parts[0], _constructors(children(parts[1])))
    elif command[1] != "set-logic":
        yield command


def _constructors(terms: list[Term]) -> Term:
    return _listed(*(term if len(term) > 1 or term == ("par",) else _listed(term) for term in terms))


def _listed(*terms: Term) -> Term:
    return ("(", *(token for term in terms for token in term), ")")


def _text(term: Term) -> str:
    pieces = []
    for before, token in zip(("(", *term), term, strict=False):
        word = _SYNONYMS.get(token, token) if before == "(" else token
        word = f"(- {word[1:]})" if re.fullmatch(r"-[0-9]+(\.[0-9]+)?", word) else word
        pieces.append(word if before == "(" or token == ")" else f" {word}")
    return "".join(pieces)
