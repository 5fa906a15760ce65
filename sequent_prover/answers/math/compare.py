"""Compares two whole answers: their lists, the words and units around each value, and renamed symbols."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import permutations, product

from sequent_prover.answers.math.formulas import Question, compare_formulas, match_up, scaled, split_name
from sequent_prover.answers.math.grammar import Node, Unreadable
from sequent_prover.answers.math.notation import normalise
from sequent_prover.answers.math.prose import LOADED, UNITS, Item, Reading, readings
from sequent_prover.answers.math.regions import compare_regions, is_region
from sequent_prover.answers.math.sentences import says
from sequent_prover.answers.math.values import TooLarge
from sequent_prover.answers.verdict import Verdict, all_of, any_of, different, equivalent, undecided

_MOST_RENAMED, _MOST_SIGNS = 3, 4
_ASKS_ORDER = re.compile(r"\b(?:in (?:\w+ ){0,2}order|respectively|arrange|from \w+est to)\b", re.I)
_ASKS_RISING = re.compile(r"\b(?:ascending|increasing order|(?:small|low)(?:est)? to|least to)\b", re.I)
_ASKS_FALLING = re.compile(r"\b(?:descending|decreasing order|(?:large|larg|great|high)(?:est)? to)\b", re.I)
_OPTION = re.compile(r"(?:(?i:option|choice) )?\(?([A-J])(?:[).:](?: [^A-J]*)?)?")


def compare(gold: str, answer: str, question_text: str) -> Verdict:
    question = Question(question_text)
    options = [_OPTION.fullmatch(re.sub("[«»]", "", normalise(text)).strip()) for text in (gold, answer)]
    if options[0] and options[1]:
        return equivalent("formatting") if options[0][1] == options[1][1] else different("choice")
    pairs = product(readings(gold, question.variables), readings(answer, question.variables))
    verdict = any_of(_readings(one, other, question) for one, other in pairs)
    return (
        equivalent("words")
        if verdict.outcome == "undecided" and says(gold, answer, question_text)
        else verdict
    )


def _readings(gold: Reading, answer: Reading, question: Question) -> Verdict:
    try:
        verdict = any_of(
            all_of([_lists(gold, renamed, question)], "formatting" if renamed is answer else "symbols")
            for renamed in _renamings(gold, answer, question)
        )
    except Unreadable:
        return undecided("unreadable")
    except TooLarge:
        return undecided("limit")
    if verdict and gold.qualifier and answer.qualifier and gold.qualifier != answer.qualifier:
        return undecided("domain")
    if verdict.decided_by in ("algebra", "numeric") and len(answer.items) == 1:
        formula = answer.items[0].formula
        if formula and formula.has("+", "*", "^", "call", "!") and question.has(formula):
            return undecided("restated")
    return verdict


def _renamings(gold: Reading, answer: Reading, question: Question) -> Iterator[Reading]:
    yield answer
    (ours, our_free), (theirs, their_free) = _symbols(gold, question), _symbols(answer, question)
    missing, extra = sorted(ours - theirs), sorted(theirs - ours)
    renamable = set(missing) <= our_free and set(extra) <= their_free
    if not 0 < len(missing) == len(extra) <= _MOST_RENAMED or not renamable:
        return
    for order in permutations(missing):
        names = {
            Node("symbol", text=old): Node("symbol", text=new) for old, new in zip(extra, order, strict=True)
        }
        items = (
            item._replace(formula=item.formula and item.formula.rewrite(lambda node: names.get(node, node)))  # noqa: B023
            for item in answer.items
        )
        yield answer._replace(items=tuple(items))


def _symbols(reading: Reading, question: Question) -> tuple[set[str], set[str]]:
    """The symbols in its values, and those of them whose letter is the writer's own choice."""
    used: set[str] = set()
    free: set[str] = set()
    for formula in (item.formula for item in reading.items if item.formula):
        name, value = split_name(formula)
        used |= value.symbols
        free |= question.leaves_free(formula)
        if name and name.kind != "symbol":
            free |= name.symbols & value.symbols  # The x of f(x).
        if question.variables and formula.kind != "symbol":
            free |= {symbol for symbol in value.symbols if symbol[0] not in question.variables}
    return used, free


def _lists(gold: Reading, answer: Reading, question: Question) -> Verdict:
    if (ranked := _ranking(gold, question)) and ranked == _ranking(answer, question):
        return equivalent("notation")
    if is_region(gold) or is_region(answer):
        with suppress(Unreadable):
            verdict = compare_regions(gold, answer, question.text)
            loaded = [
                LOADED & {word for item in side.items for word in item.words} for side in (gold, answer)
            ]
            if loaded[0] != loaded[1]:
                return undecided("words")
            free = any(item.formula and question.leaves_free(item.formula) for item in gold.items)
            return verdict if verdict or not free else undecided("symbols")
    if "or" in gold.joiners | answer.joiners and 1 in (len(gold.items), len(answer.items)):
        # "1/4 or 25%" is one value, written twice.
        with suppress(Unreadable):
            if verdict := all_of(
                (_item(*pair, question) for pair in product(gold.items, answer.items)), "words"
            ):
                return verdict
    if "or" in answer.joiners - gold.joiners:
        # "2 or 3" lists the roots. But it cannot stand for a point, for two names, or for a and b.
        spread = [next(_spread(side)) for side in (gold, answer)]
        named = any(len(_names(items)) > 1 for items in spread)
        if named or len(spread[0]) == 1 or not all(item.formula for item in gold.items):
            return different("hedge")
    if len(gold.items) == len(answer.items) == 1:
        brackets = {split_name(item.formula)[1].text for item in gold.items + answer.items if item.formula}
        if brackets == {"{}", "()"} and len(next(_spread(gold))) != len(next(_spread(answer))):
            return undecided("shape")
    return any_of(_items(one, other, question) for one, other in product(_spread(gold), _spread(answer)))


def _ranking(reading: Reading, question: Question) -> tuple[Node, ...]:
    """The things of b < a < c, smallest first. A bare list is such a chain if the question says which way."""
    formulas = tuple(item.formula for item in reading.items if item.formula and not item.words)
    if len(reading.items) == len(formulas) == 1 and set(formulas[0].text) in ({"<"}, {">"}):
        return formulas[0].parts[:: 1 if "<" in formulas[0].text else -1]
    rising, falling = (bool(pattern.search(question.text)) for pattern in (_ASKS_RISING, _ASKS_FALLING))
    listed = len(reading.items) == len(formulas) > 2 and "or" not in reading.joiners
    return formulas[:: 1 if rising else -1] if listed and rising != falling else ()


def _spread(reading: Reading) -> Iterator[Sequence[Item]]:
    """Its items, out of their braces, with ± written out, and with x=1, y=2, x=3, y=4 as two points."""
    items = list(reading.items)
    if len(items) == 1 and items[0].formula and (value := split_name(items[0].formula)[1]).text == "{}":
        items = [items[0]._replace(formula=part) for part in value.parts]
    named = [split_name(item.formula) for item in items if item.formula]
    width = len(_names(items))
    if 1 < width < len(items) == len(named) and all(
        name and name == named[index % width][0] for index, (name, _) in enumerate(named)
    ):
        values = tuple(value for _, value in named)
        items = [Item(Node("sequence", values[at : at + width], "()")) for at in range(0, len(values), width)]
    linked, apart = (
        [each for item in items for each in _signs(item, together)] for together in (True, False)
    )
    yield linked
    if apart != linked:
        yield apart


def _signs(item: Item, together: bool) -> list[Item]:
    formula = item.formula
    count = sum(node.kind in ("±", "∓") for node in formula.walk()) if formula else 0
    if not formula or not 0 < count <= _MOST_SIGNS:
        return [item]

    def choose(signs: Iterator[bool], node: Node) -> Node:
        if node.kind not in ("±", "∓"):
            return node
        return node.parts[0] if next(signs) == (node.kind == "±") else Node("-", node.parts)

    choices = [(True,) * count, (False,) * count] if together else product((True, False), repeat=count)
    return [item._replace(formula=formula.rewrite(partial(choose, iter(signs)))) for signs in choices]


def _names(items: Sequence[Item]) -> set[Node]:
    """The different things that the items give values to. Roots x_1 and x_2 are one."""
    names = (split_name(item.formula)[0] for item in items if item.formula)
    return {name._replace(text=re.sub(r"^x_\d$", "x", name.text)) for name in names if name}


def _items(golds: Sequence[Item], answers: Sequence[Item], question: Question) -> Verdict:
    compare_two = partial(_item, question=question)
    if len(golds) == len(answers) == 1:
        return compare_two(golds[0], answers[0])
    ordered = bool(_ASKS_ORDER.search(question.text))
    if 1 in (len(golds), len(answers)):
        golds, answers, ordered = _unpacked(golds), _unpacked(answers), True
    if len(golds) != len(answers):
        # Only a bare list is surely a list of answers. Another may hold working, or a condition.
        sides = (golds, answers) if len(answers) > len(golds) else (golds,)
        bare = all(item.formula and not item.words for side in sides for item in side)
        repeats = {item.formula for item in golds} == {item.formula for item in answers}
        conditions = any(is_region(Reading(tuple(side))) for side in sides)
        explained = len(answers) > len(golds) and len(_names(answers)) > 1
        return different("count") if bare and not (repeats or conditions or explained) else undecided("count")
    if in_order := all_of(map(compare_two, golds, answers)):
        return in_order
    named = [len(_names(side)) > 1 for side in (golds, answers)]
    verdict = match_up(golds, answers, compare_two)
    return undecided("order") if verdict and not all(named) and (ordered or any(named)) else verdict


def _unpacked(items: Sequence[Item]) -> Sequence[Item]:
    """A lone tuple as a list, with (x, y) = (1, 2) as x = 1, y = 2."""
    if len(items) > 1 or not items[0].formula:
        return items
    name, value = split_name(items[0].formula)
    if value.kind != "sequence" or value.text in ("(]", "[)"):
        return items
    if name and name.kind == "sequence" and len(name.parts) == len(value.parts):
        return [Item(Node("relation", pair, "=")) for pair in zip(name.parts, value.parts, strict=True)]
    return [Item(part, items[0].words) for part in value.parts]


def _item(gold: Item, answer: Item, question: Question) -> Verdict:
    if not gold.formula or not answer.formula:
        return equivalent("formatting") if gold == answer else undecided("words")
    ours, theirs = ({str(UNITS.get(word, word)) for word in item.words} for item in (gold, answer))
    if LOADED & (ours ^ theirs):
        return undecided("words")
    verdict = compare_formulas(gold.formula, answer.formula, question)
    unit, other_unit = (UNITS.get(item.words[-1]) if item.words else None for item in (gold, answer))
    if unit and other_unit and unit != other_unit:
        if unit[0] != other_unit[0] or len(gold.words) + len(answer.words) > 2:
            return undecided("units")
        value = scaled(split_name(answer.formula)[1], *(other_unit[1] / unit[1]).as_integer_ratio())
        return all_of([compare_formulas(gold.formula, value, question)], "notation")
    if other_unit and not unit:
        # The question's unit is the gold's. An answer in another may be right, or wrong, whatever its number.
        asked = {UNITS.get(word.removesuffix("s")) for word in re.findall("[a-z]{2,}", question.plain)}
        if (
            any(each and each[0] == other_unit[0] for each in asked - {UNITS["in"]})
            and other_unit not in asked
        ):
            return undecided("units")
    powers = unit and other_unit and {"square", "cubic"} & (ours ^ theirs)
    if verdict and (powers or not (ours <= theirs or theirs <= ours)):
        return undecided("words")
    return all_of([verdict], "formatting" if ours == theirs or unit or other_unit else "words")
