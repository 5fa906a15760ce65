"""The allow-list: which commands and options reach Z3, and what a failure of each one means."""

from enum import Enum, auto
from typing import NamedTuple

from sequent_runtime.solver.logics import widened
from sequent_runtime.solver.reader import BROKEN, STATEMENTS, Command, arguments, read_commands, scope_levels


class Role(Enum):
    STATEMENT = auto()
    """Changes the problem, so its failure voids the checks in its scope."""
    SETTING = auto()
    CHECK = auto()
    VALUE = auto()
    """Prints values that Z3 computed."""
    QUERY = auto()
    SCOPE = auto()
    RESET = auto()
    IGNORED = auto()
    BROKEN = auto()


class Step(NamedTuple):
    command: Command
    role: Role
    reusable: bool = True
    """Whether `(pop)` undoes all that it does, and earlier scripts cannot show in its output."""
    refusal: str = ""
    levels: int = 0
    """Scopes that it pushes, or pops if negative."""
    rewritten: bytes = b""

    def text(self, script: bytes) -> bytes:
        """What Z3 is given."""
        return self.rewritten or script[self.command.start : self.command.end]


def _table(role: Role, reusable: str, others: str = "") -> dict[str, tuple[Role, bool]]:
    return dict.fromkeys(reusable.split(), (role, True)) | dict.fromkeys(others.split(), (role, False))


_COMMANDS = {
    **_table(
        Role.STATEMENT,
        f"{STATEMENTS} assert assert-not declare-const declare-fun declare-sort declare-datatype "
        "declare-datatypes define-const define-fun define-sort",
        "define-fun-rec define-funs-rec declare-type-var assert-soft minimize maximize",
    ),
    **_table(Role.SETTING, "set-logic set-option"),
    **_table(Role.CHECK, "check-sat check-sat-assuming", "check-sat-using"),
    **_table(Role.VALUE, "get-model get-value eval simplify", "get-objectives get-assignment"),
    **_table(
        Role.QUERY,
        "echo get-unsat-core get-unsat-assumptions",
        "get-info get-option get-proof get-assertions get-consequences display apply",
    ),
    **_table(Role.SCOPE, "push pop"),
    **_table(Role.RESET, "", "reset reset-assertions"),
    **_table(Role.IGNORED, "set-info"),
    **_table(Role.BROKEN, BROKEN),
}

NEEDS_A_CHECK = frozenset(
    {"get-model", "get-value", "eval", "get-objectives", "get-assignment", "get-proof"}
    | {"get-unsat-core", "get-unsat-assumptions"}
)

# A script's own timeout is wall-clock time, which would make its verdicts depend on the load.
_IGNORED_OPTIONS = {"timeout", "print_success", "print_warning", "verbosity", "produce_assertions"}
_CONTEXT_OPTIONS = {
    "produce_models",
    "produce_unsat_cores",
    "produce_unsat_assumptions",
    "produce_assignments",
}
_OTHER_OPTIONS = {
    *("produce_proofs", "random_seed", "auto_config", "model", "unsat_core", "opt.priority"),
    *("model.compact", "model.completion", "model.partial", "model_evaluator.completion"),
    *("pp.decimal", "pp.decimal_precision", "pp.bv_literals", "pp.max_depth", "pp.min_alias_size"),
    *("smt.auto_config", "smt.mbqi", "smt.mbqi.max_iterations", "smt.ematching", "smt.macro_finder"),
    *("smt.pull_nested_quantifiers", "smt.qi.eager_threshold", "smt.relevancy", "smt.random_seed"),
    *("smt.arith.solver", "smt.string_solver", "smt.core.minimize", "sat.core.minimize", "sat.random_seed"),
}
# Without parameters, since some of those name files.
_TACTICS = {
    *("(", ")", "then", "and-then", "or-else", "repeat", "skip", "default", "smt", "sat", "simplify"),
    *("ctx-simplify", "ctx-solver-simplify", "propagate-values", "propagate-ineqs", "solve-eqs"),
    *("elim-uncnstr", "elim-term-ite", "purify-arith", "bit-blast", "aig", "nnf", "snf", "tseitin-cnf"),
    *("qe", "qe2", "qe-light", "qsat", "nlqsat", "nlsat", "macro-finder", "qfnra-nlsat", "qfnra", "qfnia"),
    *("qflia", "qflra", "qfbv", "qfuf", "qffd", "lia", "lra", "nra", "ufbv"),
}


def plan(script: bytes) -> list[Step]:
    """The script's commands as vetted steps, without those that would change nothing."""
    steps = []
    at_start = True
    for command in read_commands(script, merge=True):
        # Through the C interface, a late `set-logic` would silently drop the assertions before it.
        if command.name == "set-logic" and not at_start:
            continue
        step = _vet(script, command)
        if step.role is Role.IGNORED:
            continue
        at_start = (command.name == "reset" and not step.refusal) or (
            at_start and command.name == "set-option"
        )
        steps.append(step)
    return steps


def _vet(script: bytes, command: Command) -> Step:
    if command.name not in _COMMANDS:
        return Step(command, Role.STATEMENT, refusal=f"unknown or forbidden command {command.name[:80]!r}")
    step = Step(command, *_COMMANDS[command.name])
    if command.name == "set-logic":
        return _vet_logic(script, step)
    vet = _VETTING.get(command.name)
    return vet(step, arguments(script, command)) if vet else step


def _vet_option(step: Step, terms: list[list[str]]) -> Step:
    if [len(term) for term in terms] != [1, 1] or not terms[0][0].startswith(":"):
        return step._replace(refusal="expected (set-option :name value)")
    (keyword,), (value,) = terms
    name = keyword[1:].lower().replace("-", "_")
    if name in _IGNORED_OPTIONS or (name, value) == ("produce_models", "true"):
        return step._replace(role=Role.IGNORED)
    if name not in _CONTEXT_OPTIONS and name not in _OTHER_OPTIONS:
        return step._replace(refusal=f"the option {keyword[:80]} is not available here; leave it out")
    return step._replace(reusable=name in _CONTEXT_OPTIONS)


def _vet_logic(script: bytes, step: Step) -> Step:
    terms = arguments(script, step.command)
    logic = widened(terms[0][0].strip("|"), script) if len(terms) == 1 else ""
    if not (logic.isascii() and logic.isidentifier()):
        return step._replace(refusal="expected (set-logic NAME)")
    # Horn clauses have an engine of their own, which a scope would switch off.
    return step._replace(rewritten=f"(set-logic {logic})".encode(), reusable=logic != "HORN")


def _vet_scope(step: Step, terms: list[list[str]]) -> Step:
    levels = scope_levels(step.command.name, [token for term in terms for token in term])
    if levels is None:
        return step._replace(refusal=f"expected ({step.command.name}) or ({step.command.name} N)")
    return Step(step.command, step.role, levels=levels)


def _vet_tactic(step: Step, terms: list[list[str]]) -> Step:
    unknown = next((token for term in terms for token in term if token not in _TACTICS), None)
    return step._replace(refusal=f"{unknown[:80]!r} is not available in a tactic here") if unknown else step


def _vet_assumptions(step: Step, terms: list[list[str]]) -> Step:
    # Z3 skips one token after the list unread, and would run what follows as a command of its own.
    if len(terms) != 1 or terms[0][0] != "(":
        return step._replace(refusal="expected (check-sat-assuming (term ...))")
    return step


def _vet_no_arguments(step: Step, terms: list[list[str]]) -> Step:
    return step._replace(refusal=f"expected ({step.command.name})") if terms else step


_VETTING = {
    "set-option": _vet_option,
    "push": _vet_scope,
    "pop": _vet_scope,
    "check-sat-using": _vet_tactic,
    "apply": _vet_tactic,
    "check-sat-assuming": _vet_assumptions,
    "reset": _vet_no_arguments,
}
