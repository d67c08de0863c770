"""Placeholders, markup and addresses: the parts of a text that a translation must repeat exactly."""

import re
from collections.abc import Iterable, Iterator, Sequence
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
    IDENTIFIER = auto()
    """Only looks as if it must stay as it is, such as a path. See `identifiers`; `find_spans` gives none."""


class KeptSpan(NamedTuple):
    start: int
    end: int
    kind: Kind


_BLOCK_TAGS = "p|div|br|hr|li|[uod]l|d[td]|h[1-6]|t[rdh]|table|thead|tbody|blockquote|title|section|option"
_ATTRIBUTES = r"""(?:\s(?:"[^"<]*+"|'[^'<]*+'|[^<>])*+)?"""
_CONVERSION = r"(?:hh|ll|I64|[hlLzjtq])?[diouxXeEfFgGaAcspr@]"
_ARGUMENT = r"[\w.-]++"
_FORMAT = rf"[-+#0']{{0,3}}(?:\d{{1,3}}|\*)?(?:\.(?:\d{{1,3}}|\*))?{_CONVERSION}"
_NOT_AN_AMOUNT = r"(?!\d|[.,]\d|\s?(?:[mb]illion|trillion|bn|[mkMK])\b)"
_ADDRESS_CHARACTER = r"""[^\s<>"“”«»()\[\]\u3000-\u303f\uff00-\uff65]"""
_START = r"(?=[^\w\s] | (?<![A-Za-z0-9])(?:[\w.+-]{1,64}+[@:]|www\.))"
"""Only for speed: each placeholder starts with a sign, or is an address."""

# Earlier alternatives win. Repeats are bounded or stop at the next opener, which keeps the search linear.
_PLACEHOLDER = re.compile(
    rf"""
    {_START} (?:
      (?P<choice>
          \{{\s*+{_ARGUMENT}\s*+,\s*+(?:plural|select|selectordinal|choice)\s*+,
        | \{{\{{(?i:plural|gender):[^{{}}|]*+\|
      )
    | (?P<BLOCK> </?(?i:{_BLOCK_TAGS}){_ATTRIBUTES}/?> | <!--.{{0,500}}?--> | (?:\\r)?\\[nt](?![a-z]++\\) )
    | (?P<TAG>
          (?!<[^<>=/\s]*+\s[^<>=/]*+>(?:(?<=\s>)|=))                   # not a <b and c >d
          </?[A-Za-z][\w:.-]*+{_ATTRIBUTES}/?> | </?\d{{1,3}}\ ?/?>
        | \{{%.{{0,500}}?%\}} | \{{\\[^{{}}]*+\}}                 # template tags; subtitle styles
        | \[/?(?:[biu]|url|color|quote|code)(?:=[^\[\]\s]*+)?\]         # BBCode
        | !?\[(?=[^\[\]]*+\]\([^\s()]++\)) | \]\([^\s()]++\)            # the two ends of a Markdown link
        | (?<![\w*])\*\*(?=\w) | (?<=[\w.!?:])\*\*(?![\w*])            # Markdown bold
        | (?:\x1b|\\(?:0?33|x1[bB]|u001[bB]|[eE]))\[[\d;]*+[A-Za-z]     # terminal colours
      )
    | (?P<VALUE>
          (?<![\w.+-])(?:[a-z][a-z+]{{1,9}}://|www\.|mailto:)
              (?:{_ADDRESS_CHARACTER}|\({_ADDRESS_CHARACTER}*+\))+(?<![.,;:!?'’])
        | (?<![A-Za-z0-9.+_-])[A-Za-z0-9.+_-]{{1,64}}@[A-Za-z0-9-]++(?:\.[A-Za-z0-9-]++)+
        | %(?:\d{{1,2}}\$)?\#@\w++@ | %(?:\({_ARGUMENT}\)|<\w++>|\d{{1,2}}\$|\[\d\])(?:{_FORMAT}|[Svq])
        | %<\w++> | %\d{{1,2}}![\w.*]{{1,6}}! | %L\d{{1,2}}+              # gettext, Windows, Qt
        | %(?!{_FORMAT}%)[A-Za-z_]\w++(?:[.-]\w++)*+%(?![A-Za-z0-9])     # %firstName%
        | %[A-Z][A-Z_]{{2,}}+\d*+%?                                    # %PRODUCTNAME
        | '[{{}}]'                                                     # a brace that ICU and Java quote
        | %% | <%.{{0,500}}?%>
        | \{{\{{\{{[^{{}}]*+\}}\}}\}} | \$?\{{\{{(?:[^{{}}]|\{{\{{[^{{}}]*+\}}\}})*+\}}\}}
        | [$%\#]?\{{(?:[^\s{{}}]|\{{\w*+\}})++\}} | \{{\ *[\w$.-]++\ *(?:[,:!][^{{}}]*+)?\}}
        | \{{\ *+[A-Z]++\([^{{}}]*+\}} | \$t\([^()]++\)                   # Fluent's functions; i18next
        | \$\(\w++\) | (?<!\w)\$[A-Za-z_][A-Za-z0-9_]*+\$? | (?<![A-Z])\$[1-9]{_NOT_AN_AMOUNT}
        | &(?:[A-Za-z][A-Za-z0-9]{{1,30}}|\#\d{{1,7}}|\#[xX][0-9A-Fa-f]{{1,6}});
        | \\(?:u[0-9A-Fa-f]{{4}}|U[0-9A-Fa-f]{{8}}|x[0-9A-Fa-f]{{2}}|[0-3][0-7]{{2}}|[0abefrv](?!\w)|[\\"'])
        | [\x00-\x08\x0e-\x1b\x7f]                                     # what those escapes stand for
        | ``[^`\n]++`` | (?<![\w`])`[^`'\s][^`'\n]*+`
      )
    | (?P<POSITIONAL>
          \{{\}}
        | (?!(?<=\d)%(?:-|[a-z]{{2}})|%[1-9]\d*+[^\W\d]{{2}})%{_FORMAT}  # not 50%ig, 5%-le or %50den
        | (?<!\d)%[-_+\#]?[A-Za-z](?![A-Za-z])                          # strftime; Go
      )
    | (?P<numbered> (?<!\d)%[1-9](?!\d|[.,]\d) )
    )""",
    re.VERBOSE,
)
_MAY_HOLD_ONE = re.compile(r"[%{<&@$*\\`\[\]\x00-\x08\x0e-\x1b\x7f]|://|www\.")
_FIRST_NUMBERED = re.compile(r"%L?1(?!\d|[.,]\d)")
_ICU_BRANCH = re.compile(r"\s*+(?:(?:offset\s*+:\s*+\d++\s*+)?=?[\w.-]++\s*+\{|(?P<last>\}))")
_JAVA_LIMIT = re.compile(r"\s*+-?(?:[\d.]++|∞)\s*+[#<≤]")
_CHOICE_SYNTAX = re.compile(r"'[{}#][^']{0,100}+'|\}\}?|[#|]")
_BBCODE_CLOSER = re.compile(r"\[/([biu])\]")
_EDITORS_LETTER = re.compile(r"\[([biu])\](?:(?=[a-z])|(?<=[^\W\d_]...))")


def find_placeholders(text: str) -> list[str]:
    """List what a translation of `text` must repeat, in order."""
    return [text[start:end] for start, end, kind in find_spans(text) if kind is not Kind.BRANCH]


def find_spans(text: str) -> list[KeptSpan]:
    """Locate every placeholder, in order and without overlap."""
    return list(_scan(text)) if _MAY_HOLD_ONE.search(text) else []


def masked(text: str, spans: Sequence[KeptSpan], filler: str) -> str:
    """Overwrite `spans` with `filler`, so that offsets stay the same."""
    return spliced(text, [(start, end, filler * (end - start)) for start, end, _ in spans]) if spans else text


def spliced(text: str, edits: Iterable[tuple[int, int, str]]) -> str:
    """Put new texts in place of stretches, which come in order and without overlap."""
    parts, position = [], 0
    for start, end, new in edits:
        parts += [text[position:start], new]
        position = end
    return "".join([*parts, text[position:]])


def gaps(text: str, spans: Iterable[KeptSpan | tuple[int, int]]) -> Iterator[tuple[int, int]]:
    """Locate what is before, between and after `spans`, even where that is nothing."""
    edges = [0, *(edge for span in spans for edge in span[:2]), len(text)]
    return zip(edges[::2], edges[1::2], strict=True)


def _scan(text: str) -> Iterator[KeptSpan]:
    # Qt counts its arguments from %1. Without that, %5 is how Turkish writes five per cent.
    has_numbered = _FIRST_NUMBERED.search(text) is not None
    closed = set(_BBCODE_CLOSER.findall(text))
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
            yield KeptSpan(*match.span(), Kind.BLOCK)
            choices.append(match[0])
            first = _JAVA_LIMIT if _is_java(match[0]) else _ICU_BRANCH
            if not match[0].endswith("|") and (branch := first.match(text, position)):
                position = branch.end()
                yield KeptSpan(*branch.span(), Kind.BRANCH)
        else:
            position = match.end()
            letter = _EDITORS_LETTER.match(text, match.start())  # as in "[i]n the end"
            if (match.lastgroup != "numbered" or has_numbered) and (not letter or letter[1] in closed):
                yield KeptSpan(*match.span(), Kind.__members__.get(match.lastgroup or "", Kind.VALUE))


def _is_java(head: str) -> bool:
    """Whether a choice is written as `{0,choice,0#none|1#one|1<many}`."""
    return head.rstrip(", \t\n").endswith("choice")


def _choice_syntax(text: str, syntax: re.Match[str], choices: list[str]) -> KeptSpan | None:
    """Read a `}`, `|` or `#` inside a choice, and close the choice if it ends here."""
    start, mark = syntax.start(), syntax[0]
    if choices[-1].endswith("|"):
        if mark == "}}":
            choices.pop()
        return KeptSpan(*syntax.span(), Kind.BRANCH) if mark in ("|", "}}") else None
    if mark.startswith("'"):  # quoted, so no syntax
        return KeptSpan(*syntax.span(), Kind.VALUE)
    if _is_java(choices[-1]):
        if mark.startswith("}"):
            choices.pop()
            return KeptSpan(start, start + 1, Kind.BRANCH)
        limit = _JAVA_LIMIT.match(text, start + 1) if mark == "|" else None
        return limit and KeptSpan(start, limit.end(), Kind.BRANCH)
    if mark in ("#", "|"):
        return KeptSpan(*syntax.span(), Kind.VALUE) if mark == "#" else None
    branch = _ICU_BRANCH.match(text, start + 1)
    if branch is None or branch["last"]:
        choices.pop()
    return KeptSpan(start, branch.end() if branch else start + 1, Kind.BRANCH)
