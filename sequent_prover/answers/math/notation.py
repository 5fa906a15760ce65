"""Brings LaTeX, Unicode and plain-text spellings of one formula to one spelling.

Operators become single characters, functions keep their backslash, and set text stands «like this».
"""
# ruff: noqa: RUF001

import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache

from sequent_prover.answers.text import bare

FUNCTIONS = (
    "arcsin arccos arctan arccot sinh cosh tanh sin cos tan cot sec csc exp log ln lg abs floor ceil"
).split()

_SPELLINGS = {
    "": "left right big Big bigg Bigg bigl bigr Bigl Bigr displaystyle textstyle limits rm bf it boxed hline",
    " ": "quad qquad space enspace",
    "\\frac": "dfrac tfrac cfrac",
    "\\binom": "dbinom tbinom",
    "√": "sqrt",
    "*": "cdot times ast",
    "/": "div",
    "≤": "le leq leqslant leqq",
    "≥": "ge geq geqslant geqq",
    "<": "lt",
    ">": "gt",
    "≠": "ne neq",
    "≈": "approx",
    "±": "pm",
    "∓": "mp",
    "∞": "infty",
    "∈": "in",
    "∪": "cup bigcup",
    "∩": "cap",
    "∖": "setminus backslash smallsetminus",
    "∅": "emptyset varnothing",
    "|": "mid vert lvert rvert",
    "⟨": "langle",
    "⟩": "rangle",
    "⦃": "lbrace",
    "⦄": "rbrace",
    "\\floor(": "lfloor",
    "\\ceil(": "lceil",
    ")": "rfloor rceil",
    "°": "degree",
    "∀": "forall",
    "∃": "exists",
    "∠": "angle",
    "△": "triangle",
    "…": "dots ldots cdots",
    " or ": "lor vee",
    " and ": "land wedge",
    ":": "colon",
    " «max» ": "max",
    " «min» ": "min",
    "l": "ell",
    "λ": "lambda",
    "φ": "varphi",
    "ε": "varepsilon",
    "\\tan ": "tg",
    "\\cot ": "ctg",
    "\\arctan ": "arctg atan",
    "\\arccot ": "arcctg",
}
_MACROS = {name: spelling for spelling, names in _SPELLINGS.items() for name in names.split()}
_CHARACTERS = str.maketrans(
    {
        **dict(zip("×·⋅∙÷⁄−–—⩽⩾≦≧、。ϕ~", "****//---≤≥≤≥,.φ ", strict=True)),
        "⌊": "\\floor(",
        "⌈": "\\ceil(",
        "⌋": ")",
        "⌉": ")",
        "∛": "√[3]",
        "或": " or ",
        "′": "'",
    }
)
_NUMBER_SETS = dict(zip("RZNQC", "ℝℤℕℚℂ", strict=True))
_EATEN = {"\f": "\\f", "\b": "\\b", "\a": "\\a", "\v": "\\v", "\t": "\\t", "\r": "\\r", "\n": "\\n"}


def _environment(found: re.Match[str]) -> str:
    rows = [row.split("&") for row in re.split(r"\\\\", found[2]) if row.strip()]
    if "matrix" not in found[1] and (found[1] != "array" or re.search("[=<>]", found[2])):
        return ", ".join(map(" ".join, rows))
    if len(rows) == 1 or all(len(row) == 1 for row in rows):
        return f"⟨{','.join(cell for row in rows for cell in row)}⟩"
    return "⟨" + ",".join(f"⟨{','.join(row)}⟩" for row in rows) + "⟩"


def _macro(found: re.Match[str]) -> str:
    name = found[1]
    if name in _MACROS:
        return _MACROS[name]
    try:
        return unicodedata.lookup(f"GREEK {'SMALL' if name.islower() else 'CAPITAL'} LETTER {name}")
    except KeyError:
        return f"\\{name} "


def _set_text(found: re.Match[str]) -> str:
    text = found[1].strip()
    if text in FUNCTIONS or text in ("tg", "ctg", "arctg", "arcctg"):
        return f"\\{text} "
    return text if re.fullmatch(r"[eiA-E]|[^A-Za-z]*|\([A-J]\)", text) else f" «{text}» "


def _repeating(found: re.Match[str]) -> str:
    whole, fixed, cycle = found[1] or "0", found[2], found[3]
    return f"({whole}.{fixed}0+\\frac{{{cycle}}}{{{'9' * len(cycle)}{'0' * len(fixed)}}})"


def _unicode(text: str) -> str:
    return unicodedata.normalize("NFKC", text)


_Step = tuple[str, str | Callable[[re.Match[str]], str]]
_BEFORE_UNICODE: list[_Step] = [
    # A string escape ate the backslash of \frac, \times or \right.
    (r"[\f\x08\a\v](?=[a-z])|\t(?=imes|ext|heta|an\b|frac)|\r(?=ight)|\n(?=eq\b)", lambda c: _EATEN[c[0]]),
    ("[⁰¹²³⁴-⁹⁺⁻ⁿ]+", lambda found: f"^{{{_unicode(found[0])}}}"),
    ("[₀-₉ₙ]+", lambda found: f"_{{{_unicode(found[0])}}}"),
    ("[¼-¾⅐-⅞]", lambda found: "\\frac{{{}}}{{{}}}".format(*_unicode(found[0]).split("⁄"))),
    ("[ℝℤℕℚℂ]", lambda found: f"\\mathbb{{{_unicode(found[0])}}}"),
    ("[º˚]", "°"),
    ("[①-⑨]+", lambda found: ", ".join(_unicode(found[0]))),
]
_AFTER_UNICODE: list[_Step] = [
    (r"<sup>([^<]*)</sup>", r"^{\1}"),
    (r"<sub>([^<]*)</sub>", r"_{\1}"),
    (r"(?s)\\begin\{(\w+)\*?\}(?:\{[lcr| ]+\})?(.*?)\\end\{\1\*?\}", _environment),
    (r"\\\\(?=[a-zA-Z]{2}|[{}%])", r"\\"),
    (r"\\\\", ", "),
    (r"(?<=\d)(?:, ?\\! ?|\{,\}|\\,)(?=\d{3}(?!\d))", ""),
    (r"(?<=\d)\{,\}(?=\d)", "."),
    (r"\\equiv(?!.*mod)|≡(?!.*mod)", "="),
    (r"\\(?:left|right)\.|\\?[$€£¥]|\\[()\[\]!]|\*\*(?![\d(])|(?<![\w)])\*\*", ""),
    (r"\\[,;: ]|\\$", " "),
    (r"\\%", "%"),
    (r"\\_", "_"),
    (r"\\\{", "⦃"),
    (r"\\\}", "⦄"),
    (r"\^ ?(?:\{ ?(?:\\circ|°|∘) ?\}|\\circ|°|∘)", "°"),
    (r"\\math(?:bb|bf) ?(?:\{ ?([RZNQC]) ?\}|([RZNQC]))", lambda found: _NUMBER_SETS[found[1] or found[2]]),
    (r"\\(?:mathbf|boldsymbol|mathit|vec|overrightarrow|mathcal) ?\{([^{}]*)\}", r"\1"),
    (r"\\(?:text(?:bf|it|rm|normal)?|mathrm|mbox|operatorname) ?\{((?:[^{}]|\{[^{}]*\})*)\}", _set_text),
    (
        rf"(?<![\\A-Za-z])({'|'.join(FUNCTIONS)}|sqrt|pi)(?![A-Za-z]{{2}}|e\b)(?![^«]*»)"
        r"(?:(?<=pi)|(?= ?[\w(\\{^|-]))",
        r"\\\1 ",
    ),
    (r"(?i)(?<![\\a-z])inf(?:inity)?\b", "∞"),
    (r"\\([A-Za-z]+)", _macro),
    (r"\*\*", "^"),
    ("<=", "≤"),
    (">=", "≥"),
    (r"(?<= )!=|\\not ?=", "≠"),
    (r"\+/-", "±"),
    (r"(?<=[)\]⦄]) ?U ?(?=[(\[⦃])", "∪"),
    (r"[^\S\n]+", " "),
    (r"_ ?\{([^{}]*«[^{}]*)\}", lambda found: "_{" + re.sub("[«» ]", "", found[1]) + "}"),
    (r"∈ ?«?([RZN])\b»?", lambda found: f"∈ {_NUMBER_SETS[found[1]]}"),
    (r"C_ ?(\{[^{}]+\}|[^\W1]) ?\^ ?(\{[^{}]+\}|\w)", r"\\binom{\1}{\2}"),
    (r"\\frac ?(\d) ?(\d)", r"\\frac{\1}{\2}"),
    (r"(?<![\d.])(\d*)\.(\d*)\\(?:overline|bar|dot) ?\{?(\d+)\}?", _repeating),
    (r"(?<![\w.^_/√])(\d+) ?\\frac ?\{(\d+)\} ?\{(\d+)\}", lambda n: _mixed(*n.groups()) or n[0]),
    (r"(?<![\w.^_/√])(\d+) (\d+)/(\d+)(?![\d.])", lambda n: _mixed(*n.groups()) or n[0]),
    (r"(?<![\d.])(\d+)° ?(\d+)' ?(?:(\d+)(?:''|\"))?", lambda n: f"({n[1]}+{n[2]}/60+{n[3] or 0}/3600)°"),
    (r"([_^]) ?\{ ?(\w) ?\}(?!\d)", r"\1\2 "),
]


def _mixed(whole: str, top: str, bottom: str) -> str | None:
    return f"({whole}+{top}/{bottom})" if (len(top), top) < (len(bottom), bottom) else None


@lru_cache(1024)
def normalise(text: str) -> str:
    for pattern, replacement in _BEFORE_UNICODE:
        text = re.sub(pattern, replacement, text)
    text = _unicode(bare(text)).translate(_CHARACTERS)
    for pattern, replacement in _AFTER_UNICODE:
        text = re.sub(pattern, replacement, text)
    if "⦄" not in text:  # The brace before a system of equations.
        text = text.replace("⦃", "")
    if text.count("}") == text.count("{") + 1:  # The end of a box, left by a careless extractor.
        text = text.rstrip().removesuffix("}")
    return text.strip().removesuffix(".").strip()


def compact(text: str) -> str:
    """Without the spaces that mean nothing. One between two digits does mean something."""
    return re.sub(r"(?<!\d) +| +(?!\d)", "", re.sub("[«»]", "", normalise(text)))
