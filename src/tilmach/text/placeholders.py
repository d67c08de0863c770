"""Placeholders, markup and addresses: the parts of a text that a translation must repeat exactly."""

import re
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple


class Kind(Enum):
    VALUE = auto()
    """Stands for a word, and may move: `%(name)s`, `{0}`, a URL."""
    POSITIONAL = auto()
    """Is filled in by its place in the text, so these must keep their order: `%s`, `{}`."""
    TAG = auto()
    """Inline markup: `<b>`, `</a>`."""
    BLOCK = auto()
    """Ends whatever sentence comes before it: `<p>`, `<br>`, the head of an ICU choice."""
    BRANCH = auto()
    """Divides the forms of a choice, such as `} other {`. Languages differ in how many they need."""


class Span(NamedTuple):
    start: int
    end: int
    kind: Kind


_BLOCK_TAGS = "p|div|br|hr|li|[uod]l|d[td]|h[1-6]|t[rdh]|table|thead|tbody|blockquote|title|section|option"
_ATTRIBUTES = r"""(?:\s(?:"[^"<]*+"|'[^'<]*+'|[^<>])*+)?"""
_CONVERSION = r"(?:hh|ll|I64|[hlLzjtq])?[diouxXeEfFgGaAcspr@]"
_FORMAT = rf"[-+#0']{{0,3}}(?:\d{{1,3}}|\*)?(?:\.(?:\d{{1,3}}|\*))?{_CONVERSION}"
_NOT_AN_AMOUNT = r"(?!\d|[.,]\d|\s?(?:[mb]illion|trillion|bn|[mkMK])\b)"
_ADDRESS_CHARACTER = r"""[^\s<>"“”«»()\[\]\u3000-\u303f\uff00-\uff65]"""

# Earlier alternatives win. Repeats are bounded or stop at the next opener, which keeps the search linear.
_PLACEHOLDER = re.compile(
    rf"""
      (?P<choice>
          \{{\s*\w+\s*,\s*(?:plural|select|selectordinal)\s*,
        | \{{\{{(?i:plural|gender):[^{{}}|]*+\|
      )
    | (?P<BLOCK> </?(?i:{_BLOCK_TAGS}){_ATTRIBUTES}/?> | <!--.{{0,500}}?--> | \\[nt](?![a-z]*\\) )
    | (?P<TAG>
          </?(?:[A-Za-z][\w:.-]*+|\d{{1,3}}){_ATTRIBUTES}/?>
        | \{{%.{{0,500}}?%\}} | \{{\\[^{{}}]*+\}}                 # template tags; subtitle styles
        | \[/?(?:[biu]|url|color|quote|code)(?:=[^\[\]\s]*+)?\]         # BBCode
        | !?\[(?=[^\[\]]*+\]\([^\s()]++\)) | \]\([^\s()]++\)            # the two ends of a Markdown link
        | (?<![\w*])\*\*(?=\w) | (?<=[\w.!?:])\*\*(?![\w*])            # Markdown bold
        | \x1b\[[\d;]*+m                                              # terminal colours
      )
    | (?P<VALUE>
          (?<![\w.+-])(?:[a-z][a-z+]{{1,9}}://|www\.|mailto:)
              (?:{_ADDRESS_CHARACTER}|\({_ADDRESS_CHARACTER}*+\))+(?<![.,;:!?'’])
        | (?<![A-Za-z0-9.+_-])[A-Za-z0-9.+_-]{{1,64}}@[A-Za-z0-9-]++(?:\.[A-Za-z0-9-]++)+
        | %(?:\([\w.-]++\)|<\w++>|\d{{1,2}}\$){_FORMAT} | %\#@\w++@
        | %[A-Z][A-Z_]{{2,}}+\d*+%? | %[a-z]{{2}}[a-z_]++%(?!\w)         # %PRODUCTNAME, %count%
        | %% | <%.{{0,500}}?%>
        | \{{\{{\{{[^{{}}]*+\}}\}}\}} | \$?\{{\{{(?:[^{{}}]|\{{\{{[^{{}}]*+\}}\}})*+\}}\}}
        | [$%\#]?\{{(?:[^\s{{}}]|\{{\w*+\}})++\}} | \{{\ *[\w$.-]++\ *(?:[,:!][^{{}}]*+)?\}}
        | \$\(\w++\) | (?<!\w)\$[A-Za-z_][A-Za-z0-9_]*+\$? | (?<![A-Z])\$[1-9]{_NOT_AN_AMOUNT}
        | &(?:[A-Za-z][A-Za-z0-9]{{1,30}}|\#\d{{1,7}}|\#[xX][0-9A-Fa-f]{{1,6}});
        | ``[^`\n]++`` | (?<![\w`])`[^`'\s][^`'\n]*+`
      )
    | (?P<POSITIONAL>
          \{{\}}
        | (?!(?<=\d)%(?:-|[a-z]{{2}})|%[1-9]\d*+[^\W\d]{{2}})%{_FORMAT}  # not 50%ig, 5%-le or %50den
        | (?<!\d)%[-_]?[A-Za-z](?![A-Za-z])                             # strftime
      )
    | (?P<numbered> (?<!\d)%L?[1-9](?!\d|[.,]\d) )
    """,
    re.VERBOSE,
)
_MAY_HOLD_ONE = re.compile(r"[%{<&@$*\\`\[\]]|://|www\.")
_FIRST_NUMBERED = re.compile(r"%L?1(?!\d|[.,]\d)")
_ICU_BRANCH = re.compile(r"\s*(?:offset:\s*\d+\s*)?=?\w+\s*\{|\s*(?P<last>\})")
_CHOICE_SYNTAX = re.compile(r"\}\}?|[#|]")


def find_placeholders(text: str) -> list[str]:
    """List what a translation of `text` must repeat, in order."""
    return [text[start:end] for start, end, kind in find_spans(text) if kind is not Kind.BRANCH]


def find_spans(text: str) -> list[Span]:
    """Locate every placeholder, in order and without overlap."""
    return list(_scan(text)) if _MAY_HOLD_ONE.search(text) else []


def _scan(text: str) -> Iterator[Span]:
    # Qt counts its arguments from %1. Without that, %5 is how Turkish writes five per cent.
    has_numbered = _FIRST_NUMBERED.search(text) is not None
    choices: list[str] = []  # the heads of the choices that are open here, innermost last
    position = 0
    match = _PLACEHOLDER.search(text)
    while True:
        if match and match.start() < position:
            match = _PLACEHOLDER.search(text, position)
        if choices and (syntax := _CHOICE_SYNTAX.search(text, position, match.start() if match else len(text))):
            position = syntax.end()
            if span := _choice_syntax(text, syntax, choices):
                position = span.end
                yield span
        elif match is None:
            return
        elif match.lastgroup == "choice":
            position = match.end()
            yield Span(*match.span(), Kind.BLOCK)
            choices.append(match[0])
            if not match[0].endswith("|") and (branch := _ICU_BRANCH.match(text, position)):
                position = branch.end()
                yield Span(*branch.span(), Kind.BRANCH)
        else:
            position = match.end()
            if match.lastgroup != "numbered" or has_numbered:
                yield Span(*match.span(), Kind.__members__.get(match.lastgroup or "", Kind.VALUE))


def _choice_syntax(text: str, syntax: re.Match[str], choices: list[str]) -> Span | None:
    """Read a `}`, `|` or `#` inside an ICU or MediaWiki choice, and close the choice if it ends here."""
    start, mark = syntax.start(), syntax[0]
    if choices[-1].endswith("|"):
        if mark == "}}":
            choices.pop()
        return Span(*syntax.span(), Kind.BRANCH) if mark in ("|", "}}") else None
    if mark in ("#", "|"):
        return Span(*syntax.span(), Kind.VALUE) if mark == "#" else None
    branch = _ICU_BRANCH.match(text, start + 1)
    if branch is None or branch["last"]:
        choices.pop()
    return Span(start, branch.end() if branch else start + 1, Kind.BRANCH)


def masked(text: str, spans: Sequence[Span], filler: str) -> str:
    """Overwrite `spans` with `filler`, so that offsets stay the same."""
    parts, position = [], 0
    for start, end, _ in spans:
        parts += [text[position:start], filler * (end - start)]
        position = end
    return "".join([*parts, text[position:]])
