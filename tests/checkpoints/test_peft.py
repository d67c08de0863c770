"""Folders that PEFT saved, against what PEFT itself computes."""

import json
import shutil

import peft
import pytest
import torch
import transformers
from tiny import pairs

import tilmach
from tilmach.base.errors import ModelError
from tilmach.checkpoints.checkpoint import open_checkpoint
from tilmach.model.packed import Batch
from tilmach.text.languages import parse_language
from tilmach.tokenizer.extension import AddedCode, Extension

pytestmark = pytest.mark.filterwarnings("ignore")
QV = {"target_modules": ["q_proj", "v_proj"]}
PATTERNS = {"rank_pattern": {"fc1": 2}, "alpha_pattern": {r"layers\.1\.self_attn\.q_proj": 40, "fc1": 3}}


@pytest.fixture
def tune(standin, tmp_path):
    def save(family, kind=peft.LoraConfig, new_token=None, embeddings="auto", **settings):
        model, folder = transformers.AutoModelForSeq2SeqLM.from_pretrained(standin(family)), tmp_path / "adapter"
        if new_token:
            tokenizer = transformers.AutoTokenizer.from_pretrained(standin(family))
            tokenizer.add_tokens([new_token], special_tokens=True)
            tokenizer.save_pretrained(folder)
            model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
        torch.manual_seed(0)
        model = peft.get_peft_model(model, kind(task_type="SEQ_2_SEQ_LM", **settings))
        for weight in model.parameters():
            if weight.requires_grad:
                weight.data += 0.05 * torch.randn_like(weight)
        model.save_pretrained(folder, save_embedding_layers=embeddings)
        return folder, model.eval()

    return save


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("nllb", QV | {"lora_alpha": 32}),
        ("mbart-50", {"target_modules": "all-linear", "use_rslora": True} | PATTERNS),
        ("marian", QV | {"bias": "all", "modules_to_save": ["final_layer_norm", "fc2"]}),
        ("marian-separate", QV | {"modules_to_save": ["embed_tokens"]}),
        ("t5", {"modules_to_save": ["lm_head", "shared"]}),
        ("t5", {"target_modules": ["k", "lm_head"]}),
        ("flan-t5", {"target_modules": ["wi_1", "o", "k"], "embeddings": True}),
        ("mbart-50", QV | {"new_token": "tt_XX"}),
        ("mbart-50", QV | {"new_token": "tt_XX", "modules_to_save": ["lm_head"]}),
    ],
)
def test_logits_are_those_of_peft(tune, family, settings):
    folder, theirs = tune(family, **settings)
    checkpoint = open_checkpoint(folder)
    target = "tt" if "new_token" in settings else "de"
    direction = checkpoint.tokenizer().direction(parse_language("en"), parse_language(target))
    [source], [target] = pairs(direction, 1)
    with torch.no_grad():
        expected = theirs(input_ids=torch.tensor([source]), decoder_input_ids=torch.tensor([target[:-1]])).logits[0]
        torch.testing.assert_close(
            checkpoint.load_model().logits(Batch.of([source], [target])), expected, atol=1e-3, rtol=1e-3
        )


def test_it_translates_and_can_be_extended_like_any_model(tune, standin):
    folder, _ = tune("mbart-50", modules_to_save=["lm_head"], **QV)
    checkpoint, texts = open_checkpoint(folder), ["A man and a dog.", "Two young children"]
    assert checkpoint.fingerprint != open_checkpoint(standin("mbart-50")).fingerprint
    assert len(tilmach.load_translator(folder, "en", "de", precision="float32").translate(texts)) == 2

    code = AddedCode(language="tt", token="tt_XX", like="kk_KZ", row=checkpoint.spec.vocab_size, start=((5, 1.0),))
    extended = checkpoint.extended(Extension(codes=(code,)))
    assert extended.added_rows == {"embedding": 1, "output": 1}
    assert extended.load_model().output[:-1].equal(checkpoint.load_model().output)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        (QV | {"use_dora": True}, "sets use_dora, so it is not plain LoRA"),
        (QV | {"init_lora_weights": "pissa"}, "init_lora_weights = pissa"),
        (QV | {"lora_bias": True}, r"holds .*lora_B\.bias"),
        ({"target_modules": ["embed_tokens"]}, "holds .*lora_embedding_A"),
        (QV | {"modules_to_save": ["embed_tokens"]}, "embeddings apart"),
        (QV | {"modules_to_save": ["lm_head"], "ensure_weight_tying": True}, "under ensure_weight_tying"),
        ({"kind": peft.IA3Config, "target_modules": ["k_proj"], "feedforward_modules": []}, "of type IA3"),
    ],
)
def test_what_is_not_plain_lora_is_refused(tune, settings, reason):
    folder, _ = tune("mbart-50", **settings)
    with pytest.raises(ModelError, match=reason):
        open_checkpoint(folder).load_model()


def test_a_wrong_base_or_a_damaged_file_is_named(tune, standin, tmp_path):
    folder, _ = tune("t5")
    file = folder / "adapter_config.json"
    settings = json.loads(file.read_text())
    for changes, reason in [
        ({"base_model_name_or_path": str(tmp_path / "gone")}, "names a base model that cannot be used"),
        ({"base_model_name_or_path": str(folder)}, "names a base model that cannot be used"),
        ({"base_model_name_or_path": None}, "no valid base_model_name_or_path"),
        ({"base_model_name_or_path": str(standin("flan-t5"))}, "does not fit"),
        ({"base_model_name_or_path": str(standin("nllb"))}, "has no place for"),
        ({"alpha_pattern": {"(": 1}}, "no valid alpha_pattern"),
    ]:
        file.write_text(json.dumps(settings | changes))
        with pytest.raises(ModelError, match=reason):
            open_checkpoint(folder).load_model()
    file.write_text(json.dumps(settings))
    shutil.copyfile(file, folder / "adapter_model.safetensors")
    with pytest.raises(ModelError, match="cut short or damaged"):
        open_checkpoint(folder)
