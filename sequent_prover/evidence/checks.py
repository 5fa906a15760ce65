"""Replays a script, to find what stood asserted at each verdict and which part was the claim."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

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
    printed: list[tuple[Term, str]] = field(default_factory=list)
    """The queries that followed, as whole commands, with what Z3 printed."""

    @property
    def queries(self) -> list[Term]:
        return [term for command, _ in self.printed for term in children(command)[1:]]

    @cached_property
    def values(self) -> list[tuple[Term, Term]]:
        """Each term that Z3 gave a value, with that value."""
        pairs = []
        for command, text in self.printed:
            output = tuple(tokens(text.encode()))
            if command[1] == "eval":
                pairs.append((children(command)[1], output))
                continue
            for parts in map(children, children(output)):
                if len(parts) == 2 or (len(parts) == 5 and parts[0] == ("define-fun",)):
                    pairs.append((parts[len(parts) > 2], parts[-1]))
        return pairs

    def unfold(self, term: Term) -> Term:
        """What a name stands for, if it is defined and takes no arguments."""
        for definition in self.definitions:
            if definition[1:5] == ("define-fun", *term, "(", ")") or definition[1:3] == (
                "define-const",
                *term,
            ):
                return children(definition)[-1]
        return term

    def split(self) -> "Check":
        """Take out the premises that a script has folded into its claim."""
        if len(self.claim) != 1 or not self.definitions:
            return self
        positive, core = peel(self.claim[0])
        inner_sign, core = peel(self.unfold(core))
        positive = positive == inner_sign
        operator, *parts = children(core) or [()]
        if parts and operator in ((("and",),) if positive else (("=>",), ("implies",))):
            claim = parts[-1] if positive else apply("not", parts[-1])
            # "P implies P" has no premise to take out.
            if len(parts) != 2 or peel(parts[0]) != peel(apply("not", claim)):
                return replace(self, premises=(*self.premises, *parts[:-1]), claim=(claim,))
        return self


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
            current.printed.append((whole, values[command.start]))
    return checks


def apply(operator: str, *terms: Term) -> Term:
    return ("(", operator, *(token for term in terms for token in term), ")")


def children(term: Term) -> list[Term]:
    """The operator and arguments of an application. An atom has none."""
    return [tuple(child) for child in split_terms(list(term[1:-1]))]


def conjuncts(terms: Iterable[Term]) -> list[Term]:
    """The terms without their names, and each outer `and` as its parts."""
    bare = (children(term)[1] if term[:2] == ("(", "!") else term for term in terms)
    return [part for term in bare for part in (children(term)[1:] if term[:2] == ("(", "and") else [term])]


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
    check = Check(call, verdict, definitions, tuple(premises), tuple(claim))
    return check if premises else check.split()
