import random

from sentencepiece import SentencePieceNormalizer

from tilmach.tokenizer.normaliser import without_rules_for
from tilmach.tokenizer.subwords import model_proto


def test_the_rules_of_these_characters_go_and_no_others(standin):
    proto = model_proto((standin("t5") / "spiece.model").read_bytes())
    before = dict(SentencePieceNormalizer(model_proto=proto).decompile())
    spared = {*"ᴴʷ³´…ำ\u200b\x1b", *random.Random(0).sample(sorted(rule for rule in before if len(rule) == 1), 300)}
    rules = proto.normalizer_spec
    rules.precompiled_charsmap = without_rules_for([*spared, "ӗ"], rules.precompiled_charsmap)
    normalise = SentencePieceNormalizer(model_proto=proto, add_dummy_prefix=False, escape_whitespaces=False)
    after = dict(normalise.decompile())
    assert after == {text: form for text, form in before.items() if text[0] not in {*spared, "ӗ"}}
    assert normalise.normalize("laᴴ\u0307 na³ ｘ") == "laᴴ\u0307 na³ x"
