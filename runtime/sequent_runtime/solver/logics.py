"""Which theories a script uses, and what its `set-logic` means here.

The `z3` program refuses whatever lies outside the stated logic. The C interface does not, and still picks
a solver that lacks the other theories: under QF_UF it calls `x < y < x` satisfiable. So a logic that
would narrow the solver is replaced by one that does not, and such a script gets its true verdict.
"""

import re

from sequent_runtime.solver.reader import replace_symbols, tokens

_NARROWING = re.compile(r"QF_.*|AUF(LIA|LIRA|NIRA)|UFNIA|UFLRA|LRA|SMTFD|SAT")
# These also set Z3's heuristics for quantifiers, so they stay if the script has no sign of what they lack.
_LACKS = {
    **dict.fromkeys(("AUFLIA", "UFNIA"), r"Real|to_real|/|\d+\.\d*"),
    **dict.fromkeys(("AUFLIRA", "AUFNIRA", "UFLRA"), r"(?!)"),
    "LRA": r"Array|lambda",
}
_OTHER_THEORIES = (
    r"[_#\"].*|.*[a-z]\..*|.*(datatype|-rec|-type-).*|R[NT][A-Z]|round.*"
    r"|\|?(String.*|Seq|Reg\w*|Unicode|BitVec|Float\w*|RoundingMode|\w*Set)\|?"
)
_REALS_ONLY = re.compile(r"LRA|NRA|NTA|RDL")

# Each theory's sorts, by the logics that have the theory.
_SORTS = {
    rb"[LN](?:I|R|IR|T)A|[IR]DL|FP|FD|HORN|^QF_S$": (b"Int", b"Real"),
    rb"BV|FP|FD|HORN": (b"BitVec",),
    rb"^(?:QF_)?A|FD|HORN": (b"Array",),
    rb"^QF_S": (b"String", b"Seq", b"RegLan", b"Unicode"),
    rb"FP": (b"RoundingMode", b"Float16", b"Float32", b"Float64", b"Float128"),
    rb"FS": (b"FiniteSet",),
}
_declared_sorts = re.compile(
    rb"\(de(?:clare-sort|fine-sort|clare-datatypes?)[\s()]+(%b)[\s)]"
    % b"|".join(sort for sorts in _SORTS.values() for sort in sorts)
).findall
_stated_logic = re.compile(rb"^[^;\n]*?\(set-logic\s+(\w+)", re.M).search

_FACTOR = rb"(?:[^\s()]++|\([^()]*+\))"
_open_ended = re.compile(
    rb"\((?:(?:forall|exists)\s*+\((?:\s*+\([^()]*+\))*?\s*+\([^\s()]++\s++(?:Int\b|Real\b|String\b|\()"
    rb"|\*\s(?!\s*+[\d.]++\s++%b\s*+\))(?!\s*+%b\s++[\d.]++\s*+\))"
    rb"|(?:div|mod|rem|/)\s(?!\s*+%b\s++[\d.]++\s*+\))|\^\s"
    rb"|str\.(?:replace_(?:all|re)|to[_.]int|from_int)|int\.to\.str)" % (_FACTOR, _FACTOR, _FACTOR)
).search


def is_open_ended(script: bytes) -> bool:
    """Whether it may use an undecidable theory, where finding a verdict is partly luck.

    That is a quantifier over numbers or strings, a product of unknowns, or one of a few string operations.
    """
    return _open_ended(script) is not None


def widened(logic: str, script: bytes) -> str:
    if "FF" in logic:
        return "ALL"  # Finite fields exist under no other name.
    if not _NARROWING.fullmatch(logic):
        return logic
    if logic in _LACKS:
        foreign = re.compile(f"{_OTHER_THEORIES}|{_LACKS[logic]}", re.S).fullmatch
        if not any(map(foreign, set(tokens(script)))):
            return logic
    # Z3 reads a logic's features from parts of its name, and gives a name that it lacks its general solver.
    return "ANY_NRA" if _REALS_ONLY.search(logic) else "ANY_UF"


class OwnSorts:
    """A script may name a sort of its own `String` if its logic has no strings. Z3 gets another name."""

    def __init__(self, script: bytes) -> None:
        self._aliases: dict[bytes, bytes] = {}
        declared = _declared_sorts(script)
        if declared and (logic := _stated_logic(script)) and logic[1] != b"ALL":
            free = {sort for has, sorts in _SORTS.items() if not re.search(has, logic[1]) for sort in sorts}
            # Of the same length, so that the columns of errors hold.
            self._aliases = {sort: b"^" + sort[1:] for sort in declared if sort in free}

    def hide(self, text: bytes) -> bytes:
        return replace_symbols(text, self._aliases) if self._aliases else text

    def restore(self, output: bytes) -> bytes:
        for sort, alias in self._aliases.items():
            output = output.replace(alias, sort)
        return output
