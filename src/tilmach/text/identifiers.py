"""Identifiers: paths, file names, options, handles and the like, which only look as if they must stay as they are.

These are guesses, unlike `placeholders`. A person may rightly translate `#tag` or `file.txt`, so they prove
nothing about a sentence pair.
"""

from collections.abc import Sequence

import regex

from tilmach.text.placeholders import KeptSpan, Kind, masked
from tilmach.text.sentences import UNSPACED_LETTERS

# In the outline that is searched, a placeholder is a run of NUL, and so may be part of a word: `page_%d.html`.
_W = rf"[[\w\0]--[{UNSPACED_LETTERS}]]"
_PART = rf"[{_W}.~$*+-]"
_START = rf"(?<![{_PART}/\\@\#:&])"
# A folder's name may have spaces, as in `Program Files (x86)`.
_FOLDERS = rf"(?:{_PART}++(?:\ (?=[\p{{Lu}}(\d]|and\ )[{_PART}()]++){{0,3}}+(?:\ \w++(?!\\n))?\\++)*+"
_EXTENSION = rf"\.(?:[a-z\0][a-z\d\0]{{1,3}}+|(?<={_W}{{3}}\.)[cho]|[A-Z]{{3}}(?<=[\d_].{{4}}))(?!{_W})"

_IDENTIFIER = regex.compile(
    rf"""(?V1x)
      {_START}(?:
          (?:[A-Za-z]:|\.\.?|\0++|\\)\\++{_FOLDERS}{_PART}*+                       # C:\Users\anna
        | {_PART}*+\\(?![ntr]){_PART}++(?:\\{_PART}*+)*+                            # DOMAIN\anna
        | \\[a-z]{{2,}}+(?=\0)                                                     # \textbf{{x}}
        | (?:~|\.\.?|[A-Z]:)?/(?=[\p{{L}}._\0]){_PART}{{2,}}+(?:/{_PART}*+)*+         # /usr/bin
        | \0++(?:/(?=\p{{L}}){_PART}++)++
        | (?=[{_PART}/]{{2,200}}?{_EXTENSION}|(?:[a-z\d-]{{2,63}}+\.){{2}}[a-z]{{2}}|\*?\.[a-z]{{2}}|\*\.)
          (?!\p{{L}}\.)[{_PART}/]++(?::\d++)?(?:[/?\#][{_PART}/?\#=&%]*+)?(?:\(\))?     # notes.txt, example.org/a
        | --[A-Za-z][{_W}-]*+(?:=[{_PART}/]++)? | (?<!\d\ )-[A-Za-z](?![{_W}'’.-])  # a long or a short flag
        | @{_W}++(?:[.@-]{_W}++)*+ | \#(?=\d*+\p{{L}}){_W}++\#?                     # @anna, #tag
        | %[A-Za-z_][A-Za-z\d_]++                                                  # %name
        | :[A-Za-z_][A-Za-z\d_]++(?:[\w+-]*+:)?                                    # :name, :coffee:
        | (?=_*+[A-Za-z\d\0]++_++[A-Za-z\d\0]|__[a-z])[A-Za-z\d\0_]++(?:\(\))?(?!{_W})  # snake_case
        | [A-Za-z]\w*+(?:(?:::|->|\.)[A-Za-z_]\w*+)*+\(\) | [A-Za-z]\w*+(?:::\w++)++   # run(), std::map
      )
    | \[(?=[A-Z_\d]*?(?:[A-Z]\d|\d[A-Z]|_))[A-Z_\d]++\] | \[[a-z\d]++(?:_[a-z\d]++)++\]   # [X7X], [first_name]
    | \[\[[\w.]++\]\] | (?<![@\#])([@\#])\1\w++\1\1 | \*\|\w++\|\* | (?<![%\0])%\0*+(?<=\0)% | (?<!\0)\0++%(?![\w\0])
    | (?<!\S)(?:&&|\|\|?)(?!\S)
    """
)
_FINAL_STOP = regex.compile(rf"(?V1)(?<![.-])[.-]++(?![{_PART}/\\])")
"""Dots and hyphens that end a token belong to the sentence."""
_CODE = regex.compile(r"<(code|codeph|kbd|samp|tt|var)(?:\s[^<>]*+)?>([^<>]++)</\1>")
_MAY_HOLD_ONE = regex.compile(r"[\\/@#_\[|%<]|[.:]\w|(?<!\w)-[-A-Za-z]|\(\)|&&|\*\.")


def find_identifiers(text: str, placeholders: Sequence[KeptSpan], letters: str = "") -> list[KeptSpan]:
    """Locate them, in order of their starts. One may enclose `placeholders`, but never a tag.

    `letters` are marks such as `@` or `/` that the text's language writes words with.
    """
    if not _MAY_HOLD_ONE.search(text):
        return []
    values = [span for span in placeholders if span.kind in (Kind.VALUE, Kind.POSITIONAL)]
    # `\n` stays in sight, for the sake of `C:\new`.
    markup = [s for s in placeholders if s.kind not in (Kind.VALUE, Kind.POSITIONAL) and not is_escape(text, s)]
    outline = masked(masked(text, values, "\0"), markup, " ").translate(dict.fromkeys(map(ord, letters), "ʼ"))
    places = [found.span() for found in _IDENTIFIER.finditer(_FINAL_STOP.sub(lambda stop: " " * len(stop[0]), outline))]
    places += [found.span(2) for found in _CODE.finditer(text)]
    return [KeptSpan(start, end, Kind.IDENTIFIER) for start, end in sorted(places)]


def is_escape(text: str, span: KeptSpan) -> bool:
    return span.kind is Kind.BLOCK and text[span.start] == "\\"
