"""Takes an answer apart into items, each a formula and the words around it."""
# ruff: noqa: RUF001

import re
from collections.abc import Iterator, Mapping
from fractions import Fraction
from itertools import permutations
from typing import NamedTuple

from sequent_prover.answers.math.grammar import Node, Unreadable, parse
from sequent_prover.answers.math.notation import normalise
from sequent_prover.answers.text import NUMBER_WORDS

_MEASURES: dict[str, Mapping[str, object]] = {
    "length": {
        "mm millimeter": ".001",
        "cm centimeter": ".01",
        "dm": ".1",
        "m meter": 1,
        "km kilometer": 1000,
    }
    | {"in inch inche": ".0254", "ft foot feet": ".3048", "yd yard": ".9144", "mi mile": "1609.344"},
    "mass": {"mg milligram": ".001", "g gram": 1, "kg kilogram": 1000},
    "time": {"s sec second": 1, "min minute": 60, "h hr hour": 3600, "day": 86400, "week": 604800},
    "volume": {"ml milliliter": ".001", "l liter": 1},
    "money": {"cent": ".01", "dollar": 1},
}
UNITS = {
    name: (dimension, Fraction(str(size)))
    for dimension, units in _MEASURES.items()
    for names, size in units.items()
    for name in names.split()
}
_SHORT = set("is of to at by no an if be as on it we so or pm am sq mph".split())
FILLER = set(
    """the a an is are of to be it its we so thus hence therefore then equal equals value values answer final
    result solution solutions respectively approximately about exactly total only get have there unit units
    set interval range""".split()
)
LOADED = frozenset(
    """not no never cannot neither nor except without but unless if wrong incorrect false maybe
    perhaps possibly probably guess either least most more less fewer greater larger smaller than
    over under above below between up within almost nearly hundred dozen k half halve third quarter
    fourth fifth tenth twice double triple time squared cubed factorial root power plus minus
    negative divided multiple factor divisor mod modulo all any every even odd prime increase
    decrease loss opposite reciprocal inverse beyond onward before after""".split()
)
"""Words that change what a value says. The other side must have them too."""

_PHRASES = [
    (r"(?:the set of )?all (?:the )?real(?: numbers|s)(?: x)?(?= ?»?$)", "ℝ"),
    (r"^«?(?:there (?:is|are) )?(?:no (?:real )?(?:solution|root)s?|(?:the )?empty set|none|dne)»?$", "∅"),
    (r"^(«?)(?:for )?(?:all|any|every)(?: real numbers?)?\b ?(?=»? *[a-z] ?[<>≤≥∈≠])", r"\1"),
    (r"(?<=[\w)}]) ?\(( ?[a-z] ?[<>≤≥≠][^()]*)\)$", r", \1"),
    (r"(?<=\d)(?:st|nd|rd|th)\b|(?<=\d)\^\{? ?«?th»? ?\}?", " "),
    (r"(?<=[\d}])\.(?= ?[)\]])", ""),
    (r"^«?does not exist»?$", "∅"),
    (r"\bper ?cent\b", "%"),
    (r"\bdeg(?:rees?)?\b", "°"),
    (r"° ?«?(?-i:([CF]))\b»?", r" «deg\1» "),
    (r"(?<=[\d ])«?\brad(?:ians?)?\b»?", ""),
    (r"\b([ap])\.m\b\.?", r"\1m"),
    (r"\btimes(?= ?»?$)", "«occasions»"),
    *((rf"\b{name}\b", f"*10^{power}") for name, power in (("thousand", 3), ("million", 6), ("billion", 9))),
    *((rf"(?<![\w-]){word}(?![\w-])", digits) for word, digits in NUMBER_WORDS.items()),
]
_DOMAIN_WORD = (
    r"(?:for|all|any|some|every|each|where|with|is|are|an?|and|arbitrary|constants?|integers?|reals?|numbers?"
    r"|positive|natural|[A-Za-z](?:_\d)?)\b|[ ,∈ℤℝℕ∀«»]|(?<=[ℤℝℕ])[_^]\{?[+*]\}?"
)
_QUALIFIER = re.compile(
    r"(?<=[^\s«])(?:[ ,;(«]+(?:for|where|with)\b|[ ,;(]+∀|[ ,;(]+[a-zA-Z] ?∈ ?(?=[ℤℕℝ]))"
    rf"(?:{_DOMAIN_WORD})*+\)?$"
)
_BUILDER = re.compile(r"[⦃{] ?[a-zα-ω] ?(?:∈ ?ℝ ?)?[|:]([^⦃⦄]*)[⦄}]")
_PERMUTED = re.compile(r"((?:\((?:[^(),]+,){1,3}[^(),]+\)[ ,]*)+)«? ?and (?:all |its |their )*permutations»?")
_THOUSANDS = re.compile(r"(?<![\d,.])[1-9]\d{0,2}(?:,\d{3})+(?![\d]|,\d)")
_LETTERS = re.compile(r"«[^»]*»|\\[a-z]+|_ ?\{[^{}]*\}|[A-Za-z]+(?:'s)?|[^\W\d_A-Za-zΑ-Ωα-ωℝℤℕℚℂ]+")
_ITEM = re.compile(
    r"(?P<lead>.*«(?:is|are|equals|be)»[ :]*|(?:«[^»]*» ?)+(?:\d|[A-Z])? ?:|(?:«[^»]*» ?)*+[=≈:]?|)"
    r"(?P<formula>[^«»]*)(?P<trail>(?:«[^»]*» ?(?:\^\{?-?\d\}?)?[ /*]*){0,4})"
)
_OPTION_LETTER = re.compile(r"^(?:\([A-E]\)|[A-E][.)]) +(?=[^\s,«=+*/-]|-\d)")


class Item(NamedTuple):
    formula: Node | None
    words: tuple[str, ...] = ()


class Reading(NamedTuple):
    items: tuple[Item, ...]
    joiners: frozenset[str] = frozenset()
    qualifier: frozenset[str] = frozenset()
    """The domain that a closing "for all integers n" names."""


def readings(text: str, variables: set[str]) -> Iterator[Reading]:
    """`variables` are the question's letters, which cannot be units. 1,000 is a number, or else a list."""
    text = normalise(text)
    for pattern, replacement in _PHRASES:
        text = re.sub(pattern, replacement, text, flags=re.I)
    if builder := _BUILDER.search(text):
        # Words and commas join whole conditions only, so brackets must not hide them.
        alone = builder[0] == text or re.search(r"\bor\b|\band\b|,", builder[1])
        text = (
            _BUILDER.sub(r"\1", text).replace("∪", " or ").strip() if alone else _BUILDER.sub(r"(\1)", text)
        )
    if permuted := _PERMUTED.fullmatch(text):
        points = (
            permutations(point.split(","))
            for point in re.findall(r"\(([^()]*)\)", permuted[1].replace(" ", ""))
        )
        text = ",".join(dict.fromkeys(f"({','.join(order)})" for orders in points for order in orders))
    domain: frozenset[str] = frozenset()
    if qualifier := _QUALIFIER.search(text):
        text = text[: qualifier.start()]
        signs = re.findall(r"ℤ|ℝ|ℕ|integer|real|natural|positive|[+*]", qualifier[0])
        domain = frozenset({"integer": "ℤ", "real": "ℝ", "natural": "ℕ"}.get(sign, sign) for sign in signs)
    text = _mark_words(_OPTION_LETTER.sub("", text), variables)
    joined = _THOUSANDS.sub(lambda found: found[0].replace(",", ""), text)
    for each in dict.fromkeys([text, joined] if re.search(r"[(\[⦃⟨]", text) else [joined, text]):
        pieces, joiners = _split(each)
        try:
            items = tuple(item for item in map(_item, pieces) if item.formula or item.words)
        except Unreadable:
            continue
        if items:
            yield Reading(items, joiners, domain)


def _mark_words(text: str, variables: set[str]) -> str:
    """Each word comes to stand «alone». Letters that are a product, such as xyz, do not."""

    def mark(found: re.Match[str]) -> str:
        run, before, after = found[0], text[: found.start()], text[found.end() :]
        if run[0] == "«":
            return re.sub(r"[^\W\d_]+(?:'s)?", lambda word: f"«{word[0].lower()}»", run[1:-1])
        if run[0] in "\\_" or not _is_word(run, before, after, variables):
            return run
        return f"«{run.lower()}»"

    return _LETTERS.sub(mark, text)


def _is_word(run: str, before: str, after: str, variables: set[str]) -> bool:
    low = run.lower()
    if not run.isascii():
        return True
    if len(run) == 1:
        if low == "a" and re.match(r" [a-z]{3}", after) and not re.match(r" (?:and|for|where)\b", after):
            return not re.search(r"[-+*/=^\d] ?$", before)
        measures = re.search(r"\d $|[a-z]{2}/$|\d m/$", before) and re.match(
            r"(?:\^\d ?)?(?:$|[,;/]| [a-z]{2})", after
        )
        return bool(measures) and low in UNITS and run not in variables
    if run.isupper() and low not in ("am", "pm"):
        return False
    if low in UNITS or low in _SHORT:
        return not set(run) <= variables - {"a"} and not re.match(r" ?[-+*]", after)
    in_formula = re.search(r"[-+*/^\d{]$", before) or re.match(r"[-+*/^}]", after)
    in_sequence = low in "abcdefg pqrs xyz"
    return (
        len(run) > 2
        and bool(re.search("[aeiouy]", low))
        and not in_sequence
        and not (in_formula and len(run) < 4)
    )


def _split(text: str) -> tuple[list[str], frozenset[str]]:
    pieces, joiners, depth, start = [], set(), 0, 0
    for found in re.finditer(r"[(\[{⦃⟨]|[)\]}⦄⟩]|[,;\n]|«(?:and|or)»", text):
        depth += (found[0] in "([{⦃⟨") - (found[0] in ")]}⦄⟩")
        if depth == 0 and found[0] not in ")]}⦄⟩":
            pieces.append(text[start : found.start()])
            joiners.add(found[0].strip("«»") if len(found[0]) > 1 else ",")
            start = found.end()
    return [*pieces, text[start:]], frozenset(joiners)


def _item(text: str) -> Item:
    text = re.sub(r" ?\(( ?(?:«[^»]*» ?)+)\)$", r" \1", re.sub(" +", " ", text).strip(" ."))
    if not re.sub(r"«[^»]*»|[ .'-]", "", text):
        return Item(None, _content(text))
    if not (item := _ITEM.fullmatch(text)) or "«is»" in item["trail"]:
        raise Unreadable
    if re.search(r"»[({]", text):  # A function that we do not know.
        raise Unreadable
    words = _content(item["lead"] + item["trail"])
    if "^" in item["trail"]:
        words += ("cubic" if "3" in item["trail"] else "square",)
    return Item(parse(item["formula"].strip().lstrip("≈=")), words)


def _content(text: str) -> tuple[str, ...]:
    words = (word.removesuffix("'s") for word in re.findall("«([^»]*)»", text) if word not in FILLER)
    singular = (re.sub(r"(?<=..[^su])s$|(?<=hr)s$", "", word) for word in words)
    spellings = {"metre": "meter", "litre": "liter", "maximum": "max", "minimum": "min", "sq": "square"}
    return tuple(
        re.sub("|".join(spellings) + "(?!u)", lambda found: spellings[found[0]], w) for w in singular
    )
