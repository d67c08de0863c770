"""Changing SentencePiece's compiled normalisation rules, which transformers' tokenizers carry too."""

from collections.abc import Iterable

import numpy as np

_NOT_A_NODE = 1 << 31
_LABEL = _NOT_A_NODE | 0xFF


def without_rules_for(characters: Iterable[str], rules: bytes) -> bytes:
    """Return `rules` less all that begin with one of `characters`, which then pass unchanged.

    The rules are a length, a double-array trie in darts-clone's layout, and the replacements. They number over
    200,000, too many to compile anew whenever a run is loaded, so the way to a character is cut instead.
    """
    patched = bytearray(rules)
    units = np.frombuffer(patched, "<u4", count=int.from_bytes(patched[:4], "little") // 4, offset=4)
    for character in characters:
        node = 0
        for byte in character.encode():
            unit = int(units[node])
            node ^= (unit >> 10 << (8 if unit & 1 << 9 else 0)) ^ byte
            if int(units[node]) & _LABEL != byte:
                break
        else:
            units[node] = _NOT_A_NODE
    return bytes(patched)
