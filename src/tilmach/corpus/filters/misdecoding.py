"""Finding text whose bytes were once read in the wrong encoding, such as `Ã©tÃ©` for `été`."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilmach.corpus.characters import code_points

_CODE_PAGES = "cp1252", "cp1250", "cp1251", "cp1254", "cp1257", "mac_roman", "cp437", "cp850"
_LEADS, _CONTINUATIONS = range(0xC2, 0xF5), range(0x80, 0xC0)
_SEQUENCE = re.compile(rb"[\xc2-\xf4][\x80-\xbf]+")
_QUOTE_OR_DASH = b"\xe2\x80"
# A letter that was lost, a Windows letter such as œ read as Latin-1, or a UTF-8 quote that lost its last byte.
_DAMAGE = re.compile(
    r"\ufffd|[^\W\d][\x8a\x8c\x8e\x9a\x9c\x9e]|[\x8a\x8c\x8e\x9a\x9c\x9e][^\W\d]|â€|[a-z]Ã(?: |$)| Ã  "
)
_DAMAGE_ALWAYS_HOLDS = "\ufffd\x8a\x8c\x8e\x9a\x9c\x9e€Ã"
# Tone numbers and apostrophes are parts of words in many orthographies.
_MARKS_IN_WORDS = "¹²³´’‘·"
_MARKS_AFTER_WORDS = "“”„‚«»‹›–—…°®™¿¡\xa0\xad"


class _CodePage(NamedTuple):
    characters: str
    """By byte. Where Windows leaves a byte unassigned, most programs read it as Latin-1 does."""
    to_bytes: dict[int, int]


@cache
def _code_pages() -> list[_CodePage]:
    pages = []
    for name in _CODE_PAGES:
        characters = "".join(bytes([byte]).decode(name, "ignore") or chr(byte) for byte in range(256))
        # A character that the page lacks becomes a byte that UTF-8 never has.
        to_bytes = {byte: byte if byte < 0xA0 else 0xFF for byte in range(0x80, 0x100)}
        pages.append(_CodePage(characters, to_bytes | {ord(each): byte for byte, each in enumerate(characters)}))
    return pages


@cache
def _page_masks() -> NDArray[np.uint8]:
    """[2, code point]: a bit for each code page in which it would begin, or continue, a UTF-8 sequence."""
    masks = np.zeros((2, 0x10000), np.uint8)
    for bit, page in enumerate(_code_pages()):
        for mask, wanted in zip(masks, (_LEADS, _CONTINUATIONS), strict=True):
            mask[[code for code, byte in page.to_bytes.items() if byte in wanted]] |= 1 << bit
    return masks


def misdecoded_texts(texts: Sequence[str]) -> dict[int, str]:
    """`misdecoding` for many texts, of which only those with a telltale character or two are looked at."""
    candidates = [i for i, text in enumerate(texts) if not text.isascii()]
    units, starts = code_points([texts[i] for i in candidates])
    places = np.flatnonzero(units >= 0x80)
    leads, continuations = _page_masks()
    telltale = leads.take(units[places], mode="clip") & continuations.take(units[places + 1], mode="clip")
    places = places[(telltale > 0) | np.isin(units[places], list(map(ord, _DAMAGE_ALWAYS_HOLDS)), kind="table")]
    suspects = (candidates[i] for i in np.unique(starts.searchsorted(places, "right") - 1).tolist())
    return {i: found for i in suspects if (found := misdecoding(texts[i]))}


def misdecoding(text: str) -> str:
    """Say what is mis-decoded in the text, or nothing if it is sound."""
    for word in text.split(" "):
        if meant := not word.isascii() and _meant(word):
            return f"{word[:40]!r} stands for {meant[:40]!r}"
    damage = _DAMAGE.search(text)
    return f"a character is lost in {text[max(damage.start() - 10, 0) : damage.end() + 10]!r}" if damage else ""


@lru_cache(maxsize=1 << 16)
def _meant(word: str) -> str:
    """The word as UTF-8, if its bytes in some code page are valid UTF-8 and nobody would write it as it stands."""
    for page in _code_pages():
        try:
            as_bytes = word.translate(page.to_bytes).encode("latin-1")
            meant = as_bytes.decode("utf-8")
        except UnicodeError:
            continue
        spans = (sequence.span() for sequence in _SEQUENCE.finditer(as_bytes))
        if _QUOTE_OR_DASH in as_bytes or any(_is_unnatural(word, as_bytes, *span) for span in spans):
            return meant
    return ""


def _is_unnatural(word: str, as_bytes: bytes, start: int, end: int) -> bool:
    """Sound text is often valid UTF-8 by chance: `Spaß“`, `CAFÉ»`, `ã¹²`, Ukrainian `Ні`."""
    before, lead, rest, after = word[start - 1 : start], word[start], word[start + 1 : end], word[end : end + 1]
    goes_on_small = after.islower() and rest not in "’‘´" + _MARKS_AFTER_WORDS  # not JOSÉ’s
    breaks_case = before.islower() or (goes_on_small and (before.isupper() or rest.isupper()))
    if lead.isupper() and (breaks_case or (rest == "™" and after.isalpha())):
        return True
    # Western letters and signs are by far the commonest, so for them only a word in capitals is spared: IRMÃ”.
    if lead in "ÃÂ" and as_bytes[start] == ord(lead) and rest not in _MARKS_IN_WORDS:
        return not (start > 1 and before.isupper() and (rest.isupper() or rest in _MARKS_AFTER_WORDS))
    marks = _MARKS_IN_WORDS + _MARKS_AFTER_WORDS
    # In the Macintosh code page, quotes and dashes begin sequences. The others are `√π`, and French `à £`.
    if lead in marks or len(word) == 2 or (len(rest) > 1 and rest[0] == "\xa0"):
        return False
    return any(unicodedata.category(each) not in ("Lu", "Ll") and each not in marks for each in word[start:end])
