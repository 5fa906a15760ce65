"""Answers that are one number."""

import re
from fractions import Fraction

from sequent_prover.answers.text import bare

_LONGEST = 1000
_DECIMAL = (
    r"[-+]?(?:[1-9][0-9]{0,2}(?:,[0-9]{3})+(?:\.[0-9]+)?|[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:e[-+]?[0-9]{1,3})?"
)
_NUMBER = re.compile(rf"(?:[a-z]\w* ?= ?)?({_DECIMAL})(?: ?/ ?({_DECIMAL}))?( ?%|(?: [a-z]+){{1,3}})?")
_LATEX_FRACTION = re.compile(r"\\[dt]?frac\{([^{}]*)\}\{([^{}]*)\}")
_NOT_UNITS = {
    *("hundred", "thousand", "million", "billion", "trillion", "dozen", "k"),
    *("half", "halves", "thirds", "quarters", "pi", "e", "i", "x", "n", "squared", "cubed", "factorial"),
    *("or", "and", "to", "not", "maybe", "least", "most", "plus", "minus"),
}
_FEWEST_ROUNDED_DIGITS = 6


def read_number(text: str, *, units: bool = True) -> Fraction | None:
    """An integer, decimal or fraction. With `units`, a few plain words may follow it."""
    if len(text) > _LONGEST:
        return None
    plain = re.sub(r"\\?[$€£]|\\(?=%)", "", _LATEX_FRACTION.sub(r"\1/\2", bare(text).lower()))
    number = _NUMBER.fullmatch(plain)
    if not number or (number[3] and (not units or _NOT_UNITS & set(number[3].split()))):
        return None
    numerator, denominator = (Fraction(part.replace(",", "")) for part in (number[1], number[2] or "1"))
    return numerator / denominator if denominator else None


def same_number(first: Fraction, second: Fraction) -> bool:
    """Equal, or one is the other written out to six or more decimal places."""
    return first == second or _rounds_to(first, second) or _rounds_to(second, first)


def _rounds_to(exact: Fraction, written: Fraction) -> bool:
    places = next((places for places in range(30) if 10**places % written.denominator == 0), 0)
    significant = abs(written) * 10**places >= 10 ** (_FEWEST_ROUNDED_DIGITS - 2)
    return (
        places >= _FEWEST_ROUNDED_DIGITS
        and significant
        and abs(exact - written) * 10**places <= Fraction(1, 2)
    )
