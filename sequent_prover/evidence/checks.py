"""Replays a script, to find what stood asserted at each verdict and which part was the claim."""

from dataclasses import dataclass, field

from sequent_runtime.episode import SolverCall
from sequent_runtime.solver.pool import encode_script
from sequent_runtime.solver.reader import read_commands, scope_levels, split_terms, tokens

Term = tuple[str, ...]
"""Flat tokens."""

MOST_CHECKS = 64
"""Only an episode's last checks are weighed, so that a script of thousands cannot hold up grading."""


@dataclass
class Check:
    call: int
    verdict: str
    definitions: tuple[Term, ...]
    """The declarations and definitions in scope, as whole commands."""
    premises: tuple[Term, ...]
    claim: tuple[Term, ...]
    queries: list[Term] = field(default_factory=list)
    values: list[str] = field(default_factory=list)
    """The tokens that Z3 printed for the queries that followed."""


@dataclass
class _Scope:
    depth: int
    definitions: list[Term] = field(default_factory=list)
    assertions: list[Term] = field(default_factory=list)


def find_checks(index: int, call: SolverCall) -> list[Check]:
    script = encode_script(call.script)
    verdicts = dict(
        [(item.offset, item.text) for item in call.result.printed if item.kind == "verdict"][-MOST_CHECKS:]
    )
    values = {item.offset: item.text for item in call.result.printed if item.kind == "value"}
    scopes, checks = [_Scope(0)], []
    current: Check | None = None
    for command in read_commands(script) if verdicts else ():
        name, whole = command.name, tuple(tokens(script[command.start : command.end]))
        # One that is malformed voids its scope, so no verdict rests on it.
        if name == "assert":
            scopes[-1].assertions.append(whole[2:-1])
        elif name == "assert-not":
            scopes[-1].assertions.append(apply("not", whole[2:-1]))
        elif name.startswith(("declare-", "define-")) or name == "set-logic":
            scopes[-1].definitions.append(("(", name, *whole[2:]))
        elif name in ("push", "pop"):
            if (levels := scope_levels(name, whole[2:-1])) is None:
                break  # Every later check is void.
            _move(scopes, levels)
        elif name == "reset":
            scopes = [_Scope(0)]
        elif name == "reset-assertions":
            for scope in scopes:
                scope.assertions.clear()
        elif name.startswith("check-sat"):
            current = None
            if command.start in verdicts:
                assumed = _assumptions(name, children(whole)[1:])
                checks.append(current := _check(index, verdicts[command.start], scopes, assumed))
        elif current and command.start in values:
            current.queries += children(whole)[1:]
            current.values += tokens(values[command.start].encode())
    return checks


def apply(operator: str, *terms: Term) -> Term:
    return ("(", operator, *(token for term in terms for token in term), ")")


def children(term: Term) -> list[Term]:
    """The operator and arguments of an application. An atom has none."""
    return [tuple(child) for child in split_terms(list(term[1:-1]))]


def peel(term: Term) -> tuple[bool, Term]:
    """A term as its sign and its core, without names and outer negations."""
    positive = True
    while term[:2] in (("(", "not"), ("(", "!")):
        positive ^= term[1] == "not"
        term = children(term)[1]
    return positive, term


def _assumptions(check: str, terms: list[Term]) -> list[Term]:
    if check == "check-sat-assuming":
        return children(terms[0])
    return terms if check == "check-sat" else []


def _move(scopes: list[_Scope], levels: int) -> None:
    depth = max(0, scopes[-1].depth + levels)
    while scopes[-1].depth > depth:
        scopes.pop()
    if scopes[-1].depth < depth:
        scopes.append(_Scope(depth))


def _check(call: int, verdict: str, scopes: list[_Scope], assumed: list[Term]) -> Check:
    definitions = tuple(term for scope in scopes for term in scope.definitions)
    layers = [scope.assertions for scope in scopes if scope.assertions]
    asserted = [term for layer in layers for term in layer]
    named = [term for term in asserted if term[-3:-1] == (":named", "claim")]
    if named:
        premises, claim = [term for term in asserted if term[-3:-1] != (":named", "claim")] + assumed, named
    elif assumed:
        premises, claim = asserted, assumed
    else:
        size = len(layers[-1]) if len(layers) > 1 else 1
        premises, claim = asserted[:-size], asserted[-size:]
    if len(claim) == 1 and not premises:
        premises, last = _split(claim[0], definitions)
        claim = [last]
    return Check(call, verdict, definitions, tuple(premises), tuple(claim))


def _split(claim: Term, definitions: tuple[Term, ...]) -> tuple[list[Term], Term]:
    """Take out the premises that a script has folded into its only assertion."""
    positive, core = peel(claim)
    for definition in definitions:
        if definition[1:5] == ("define-fun", *core, "(", ")"):
            core = children(definition)[-1]
    operator, *parts = children(core) or [()]
    if operator == ("=>",) and not positive:
        return parts[:-1], apply("not", parts[-1])
    if operator == ("and",) and positive and parts:
        return parts[:-1], parts[-1]
    return [], claim
