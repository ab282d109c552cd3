"""A user's text as LaTeX that prints it, and the room that it takes."""

import re
import unicodedata

_ESCAPES = {
    **{mark: f"\\{mark}" for mark in "&%#_{}"},
    "$": r"$\$$",  # in text, a small installation has only a bitmap of it, which publishers refuse
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "`": "{`}",
    '"': r"\texttt{\char34}",
    "\N{EN SPACE}": r"\enspace{}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "−": "$-$",
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
    "†": r"$^\dagger$",
    "‡": r"$^\ddagger$",
    "§": r"$^\S$",
}
_NEED_T1 = {
    "ĄąĘęĮįŲųǪǫ˛": r"{\k}[1]{#1}",
    "«": r"{\guillemetleft}{$\ll$}",
    "»": r"{\guillemetright}{$\gg$}",
    "‹": r"{\guilsinglleft}{$<$}",
    "›": r"{\guilsinglright}{$>$}",
    "„": r"{\quotedblbase}{,{},}",
    "‚": r"{\quotesinglbase}{,}",
    "Ð": r"{\DH}{DH}",
    "ð": r"{\dh}{dh}",
    "Þ": r"{\TH}{TH}",
    "þ": r"{\th}{th}",
    "Đ": r"{\DJ}{DJ}",
    "đ": r"{\dj}{dj}",
    "Ŋ": r"{\NG}{NG}",
    "ŋ": r"{\ng}{ng}",
}
"""LaTeX's default fonts lack these. Each has the command that it stands for, and what to print in its place."""
_ALWAYS_SET_UP = re.compile("(?![ĦħĸĿŀŉŦŧ])[\x00-\u017e\u2013\u2014\u2018\u2019\u201c\u201d\u2026]")
_GREEK = dict(
    zip(
        "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ",
        "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon varphi "  # noqa: SIM905
        "chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega".split(),
        strict=True,
    )
)
_WIDTHS = {
    **dict.fromkeys(" !',-.:;[]`fijl|", 2.9),
    **dict.fromkeys("()Irst", 3.4),
    **dict.fromkeys('0123456789"$*/?\\^_aceogz{}~\N{EN SPACE}', 4.3),
    **dict.fromkeys("bdhknpquvxy", 4.8),
    **dict.fromkeys("ABCDEFGHJKLNOPQRSTUVXYZw&+<=>±", 6.7),
}
"""No character of Computer Modern at 8 points is wider than this, in points. Times is narrower."""
_WIDEST = 8.8
_BOLD_WIDENS = 1.17


def _printable(text: str) -> str:
    composed = unicodedata.normalize("NFC", text)
    return "".join(" " if unicodedata.category(mark) in ("Cc", "Cs", "Zl", "Zp") else mark for mark in composed)


def latex_text(text: str) -> str:
    """Escape a text. Letters beyond ASCII stay as they are, and need their `stand_ins`."""
    escaped = _printable(text).translate(str.maketrans(_ESCAPES))
    quoted = re.sub(r"(?<!\S)'(?=\S)", "`", escaped)
    return re.sub("-(?=-)", "-{}", quoted)  # two hyphens would be set as a dash


def _needs_stand_in(mark: str) -> bool:
    return not (_ALWAYS_SET_UP.match(mark) or mark in _ESCAPES)


def _respelled(mark: str) -> str:
    """Spell a character in ASCII: without its accents if that leaves a letter, and otherwise by its number."""
    bare = "".join(part for part in unicodedata.normalize("NFKD", mark) if not unicodedata.combining(part))
    return bare if bare.isascii() and bare.isalnum() else f"[U+{ord(mark):04X}]"


def stand_ins(text: str) -> list[str]:
    """Return the lines that tell pdfLaTeX what to print for each character that the document has no font for.

    They change nothing where the document has set the character up, or is compiled by XeLaTeX or LuaLaTeX.
    """
    marks = sorted(set(_printable(text)))
    lines = [rf"\ProvideTextCommandDefault{default}" for some, default in _NEED_T1.items() if set(some) & set(marks)]
    for mark in filter(_needs_stand_in, marks):
        printed = rf"$\{_GREEK[mark]}$" if mark in _GREEK else _respelled(mark)
        lines.append(rf"\expandafter\providecommand\csname u8:\detokenize{{{mark}}}\endcsname{{{printed}}}")
    return ["% pdfLaTeX prints these stand-ins for letters that the document has no font for.", *lines] if lines else []


def text_width(text: str, *, bold: bool = False) -> float:
    """Return the most points that a text takes at a size of 8 points, with its stand-ins."""
    shown = "".join(
        _respelled(mark) if _needs_stand_in(mark) and mark not in _GREEK else mark for mark in _printable(text)
    )
    width = sum(_WIDTHS.get(unicodedata.normalize("NFD", mark)[0], _WIDEST) for mark in shown)
    return width * _BOLD_WIDENS if bold else width
