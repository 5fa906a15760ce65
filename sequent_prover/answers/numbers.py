"""Answers that are one number, and the rounding policy."""

import re
from fractions import Fraction

from sequent_prover.answers.text import NUMBER_WORDS, bare
from sequent_prover.answers.verdict import Verdict, different, equivalent, undecided

_LONGEST = 1000
_DECIMAL = (
    r"[-+]?(?:[1-9][0-9]{0,2}(?:,[0-9]{3})+(?:\.[0-9]+)?|[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:e[-+]?[0-9]{1,3})?"
)
_NUMBER = re.compile(rf"({_DECIMAL})(?: ?/ ?({_DECIMAL}))?")
_LATEX_FRACTION = re.compile(r"(?<![\d ])\\[dt]?frac\{([^{}]*)\}\{([^{}]*)\}")
_FEWEST_DIGITS = 3
_ASKS_ROUGHLY = re.compile(
    r"\b(?:approximate\w*|estimate|roughly|about how|nearest|rounded|round (?:to|your|it|off))\b", re.I
)
_ASKS_PLACES = re.compile(r"\b(?:nearest (?:tenth|hundredth|thousandth)|decimal places?)\b", re.I)
_ASKS_PRECISION = re.compile(r"\b(?:exact|nearest|decimal places?|significant|round(?:ed)? )", re.I)


def read_number(text: str) -> Fraction | None:
    """An integer, decimal or fraction, alone."""
    return written[0] if (written := read_written(text)) else None


def read_written(text: str) -> tuple[Fraction, Fraction | None] | None:
    """A number, and the value of its last digit if it is not a fraction."""
    if len(text) > _LONGEST:
        return None
    plain = re.sub(r"\\?[$€£]", "", _LATEX_FRACTION.sub(r"\1/\2", bare(text).lower()))
    if not (number := _NUMBER.fullmatch(NUMBER_WORDS.get(plain, plain))):
        return None
    numerator, denominator = (Fraction(part.replace(",", "")) for part in (number[1], number[2] or "1"))
    return (numerator / denominator, None if number[2] else last_digit(number[1])) if denominator else None


def last_digit(decimal: str) -> Fraction:
    mantissa, _, exponent = decimal.partition("e")
    return Fraction(10) ** (int(exponent or 0) - len(mantissa.partition(".")[2]))


def compare_rounded(
    gold: tuple[Fraction, Fraction | None], answer: tuple[Fraction, Fraction | None], question: str = ""
) -> Verdict:
    """For two unequal numbers, each with its last digit: is the shorter a rounding of the other?

    It needs three significant digits. A whole number is exact, unless the question asks for a rough value.
    Where the question sets the precision, the gold may have fewer digits, and the answer no fewer than it.
    """
    gap, close = abs(gold[0] - answer[0]), False
    for written in (gold, answer):
        value, digit = written
        if digit is None or not value:
            continue
        if value.denominator == 1 and digit <= 1 and not _ASKS_ROUGHLY.search(question):
            continue
        other = (answer if written is gold else gold)[0]
        if other.denominator == value.denominator == 1 and digit <= 1:
            continue
        too_short = written is answer and _ASKS_PRECISION.search(question) and digit > (gold[1] or 0)
        long_enough = abs(value) >= digit * 10 ** (_FEWEST_DIGITS - 1)
        asked_for = written is gold and digit < 1 and _ASKS_PLACES.search(question)
        if 2 * gap < digit and (long_enough or asked_for) and not too_short:
            return equivalent("numeric")
        close |= gap < min(digit, abs(value) / 4)
    return undecided("close") if close else different("value")
