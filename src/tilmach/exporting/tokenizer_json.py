"""A SentencePiece model as a `tokenizers` one that cuts text the same way, into the same rows."""

from collections.abc import Collection, Sequence
from typing import Any

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers

from tilmach.tokenizer.normaliser import without_rules_for
from tilmach.tokenizer.subwords import JOINERS


def converted(proto: Any, tokens: Sequence[str], specials: Collection[str]) -> Tokenizer:
    """`tokens` names every row. Added pieces stay inside the model, where they do not split words."""
    pieces = {piece.piece: piece for piece in proto.pieces if piece.type in (piece.NORMAL, piece.USER_DEFINED)}
    whole = [token for token in tokens if token in pieces and pieces[token].type == pieces[token].USER_DEFINED]
    byte_fallback, rules = proto.trainer_spec.byte_fallback, proto.normalizer_spec
    if proto.trainer_spec.model_type == proto.trainer_spec.UNIGRAM:
        # A score of 0 wins over any other cut, as a user-defined piece does in SentencePiece.
        scores = {name: piece.score for name, piece in pieces.items()} | dict.fromkeys(whole, 0.0)
        vocabulary = [(token, scores.get(token, 0.0)) for token in tokens]
        tokenizer = Tokenizer(models.Unigram(vocabulary, tokens.index("<unk>"), byte_fallback))
    else:
        rows = {token: row for row, token in enumerate(tokens)}
        ranked = sorted((rows.keys() & pieces.keys()).difference(whole), key=lambda n: (-pieces[n].score, rows[n]))
        splits = ((name[:at], name[at:]) for name in ranked for at in range(1, len(name)))
        merges = [(left, right) for left, right in splits if left in rows and right in rows]
        tokenizer = Tokenizer(models.BPE(rows, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=byte_fallback))
        tokenizer.add_tokens([token for token in whole if len(token) > 1])  # No merges lead to these.

    steps: list[Any] = []
    if rules.precompiled_charsmap:
        # SentencePiece spares its user-defined pieces, but transformers' classes keep nothing except the rules.
        kept_joiners = [joiner for joiner in JOINERS if joiner in whole]
        steps.append(normalizers.Precompiled(without_rules_for(kept_joiners, rules.precompiled_charsmap)))
    if rules.remove_extra_whitespaces:
        steps += [normalizers.Replace(Regex(" {2,}"), " "), normalizers.Replace(Regex(r"\A | \z"), "")]
    tokenizer.normalizer = normalizers.Sequence(steps)
    scheme = "always" if rules.add_dummy_prefix else "never"
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(
        prepend_scheme=scheme, split=proto.trainer_spec.split_by_whitespace
    )
    spaces = decoders.Metaspace(prepend_scheme=scheme)
    tokenizer.decoder = decoders.Sequence([decoders.ByteFallback(), spaces]) if byte_fallback else spaces
    tokenizer.add_special_tokens([AddedToken(token, normalized=False, special=True) for token in specials])
    return tokenizer
