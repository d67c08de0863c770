"""Logits and gradients against transformers', and what the loader makes of odd weight files."""

import json
import shutil

import pytest
import standins
import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file

from tilmach.base.errors import ModelError
from tilmach.checkpoints import weights
from tilmach.checkpoints.checkpoint import open_checkpoint
from tilmach.checkpoints.families import FAMILIES, stored_names
from tilmach.model.packed import Batch
from tilmach.model.seq2seq import Seq2Seq

SOURCES = [
    "A man in a blue shirt is standing on a ladder and cleaning the windows.",
    "Hello!",
    "Two dogs play.",
]
TARGETS = ["Ein Mann in einem blauen Hemd steht auf einer Leiter.", "Hallo, alle Freunde!", "Zwei Hunde."]


def reference_model(folder):
    from transformers import AutoModelForSeq2SeqLM

    return AutoModelForSeq2SeqLM.from_pretrained(folder, dtype=torch.float32).eval()


def assert_same_function(folder, direction, gradients=True):
    checkpoint = open_checkpoint(folder)
    model, reference = checkpoint.load_model(), reference_model(folder)
    sources, targets = direction.encode_sources(SOURCES), direction.encode_targets(TARGETS)
    batch = Batch.of(sources, targets)
    logits = model.logits(batch)
    expected = torch.cat(
        [
            reference(torch.tensor([source]), decoder_input_ids=torch.tensor([target[:-1]])).logits[0]
            for source, target in zip(sources, targets, strict=True)
        ]
    )
    torch.testing.assert_close(logits, expected, atol=5e-4, rtol=1e-4)
    if not gradients:
        return
    F.cross_entropy(logits, batch.labels).backward()
    F.cross_entropy(expected, batch.labels).backward()
    kind = checkpoint.config["model_type"]
    for name, parameter in model.named_parameters():
        wanted = torch.cat([reference.get_parameter(part).grad for part in stored_names(kind, model.spec, name)])
        if kind == "marian" and name == model.decoder_table:
            # transformers stops the gradient that the start token, which is pad, gets as an input.
            wanted[-1] = parameter.grad[-1]
        assert (parameter.grad - wanted).norm() <= 1e-3 * wanted.norm() + 1e-6, name


def change_weights(folder, change):
    path = folder / "model.safetensors"
    tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
    change(tensors)
    save_file(tensors, path, metadata={"format": "pt"})
    return folder


def assert_same_weights(folder, other):
    first, second = (open_checkpoint(path).load_model().state_dict() for path in (folder, other))
    torch.testing.assert_close(first, second, rtol=0, atol=0)


@pytest.mark.parametrize("family", standins.FAMILIES)
def test_logits_and_gradients_equal_transformers(family, standin, direction_of):
    assert_same_function(standin(family), direction_of(standin(family)))


@pytest.mark.parametrize(
    "name",
    [
        "google-t5/t5-small",
        "google/flan-t5-small",
        pytest.param("facebook/bart-large-cnn", marks=pytest.mark.slow),
    ],
)
def test_real_logits_and_gradients_equal_transformers(name, hub_folder, direction_of):
    assert_same_function(hub_folder(name), direction_of(name))


@pytest.mark.parametrize("family", standins.FAMILIES)
def test_a_model_saved_again_by_transformers_5_in_shards_loads_the_same(family, standin, tmp_path):
    reference_model(standin(family)).save_pretrained(tmp_path, max_shard_size="300KB")
    assert len(list(tmp_path.glob("*.safetensors"))) > 1
    assert open_checkpoint(tmp_path).spec == open_checkpoint(standin(family)).spec
    assert_same_weights(tmp_path, standin(family))


@pytest.mark.parametrize("family", standins.FAMILIES)
def test_the_name_table_serves_export(family, standin):
    checkpoint = open_checkpoint(standin(family))
    expected = reference_model(standin(family)).state_dict()
    for name, tensor in checkpoint.load_model().state_dict().items():
        parts = stored_names(checkpoint.config["model_type"], checkpoint.spec, name)
        for part, rows in zip(parts, tensor.chunk(len(parts)), strict=True):
            assert torch.equal(rows, expected[part].squeeze(0))


LARGE = standins.bart_shape(1024, 12, 16)


@pytest.mark.parametrize(
    ("family", "shape", "count"),
    [
        ("mbart-cc25", LARGE | {"vocab_size": 250_027}, 610_851_840),
        ("mbart-50", LARGE | {"vocab_size": 250_054}, 610_879_488),
        ("mbart-50-mmt", LARGE | {"vocab_size": 250_054}, 610_879_488),
        ("m2m100", LARGE | {"vocab_size": 128_112}, 483_905_536),
        ("nllb", LARGE | {"vocab_size": 256_206}, 615_073_792),
        ("marian", standins.bart_shape(512, 6, 8) | {"vocab_size": 65_001}, 77_943_296 - 2 * 512 * 512),
    ],
)
def test_a_config_alone_gives_the_published_parameter_count(family, shape, count, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(standins.CONFIGS[family] | shape))
    with torch.device("meta"):
        model = Seq2Seq(open_checkpoint(tmp_path).spec)
    assert sum(parameter.numel() for parameter in model.parameters()) == count


@pytest.mark.parametrize("kind", FAMILIES)
def test_defaults_are_those_of_the_config_classes(kind, tmp_path):
    from transformers import AutoConfig

    (tmp_path / "config.json").write_text(json.dumps({"model_type": kind}))
    bare = open_checkpoint(tmp_path)
    reference = AutoConfig.for_model(kind)
    for key, value in FAMILIES[kind].defaults.items():
        assert value is None or getattr(reference, key) == value, key
    (tmp_path / "config.json").write_text(reference.to_json_string(use_diff=False))
    assert open_checkpoint(tmp_path).spec == bare.spec


@pytest.mark.parametrize("family", ["marian-big", "mbart-cc25", "t5"])
@pytest.mark.parametrize("dtype", [None, torch.bfloat16])
def test_the_dtype_is_the_one_asked_for_and_never_the_files(family, dtype, standin):
    model = open_checkpoint(standin(family)).load_model(dtype)
    assert not model.training
    for name, tensor in model.state_dict().items():
        matrix = tensor.ndim == 2 and "relative_bias" not in name
        assert tensor.dtype == (dtype if matrix and dtype else torch.float32), name
    assert all(parameter.requires_grad for parameter in model.parameters())


@pytest.mark.parametrize("family", ["t5", "nllb"])
def test_changing_mapped_weights_alters_neither_the_file_nor_another_load(family, standin, altered, monkeypatch):
    folder = altered(family)
    for parameter in open_checkpoint(folder).load_model().parameters():
        parameter.data.zero_()
    assert open_checkpoint(folder).fingerprint == open_checkpoint(standin(family)).fingerprint
    expected = open_checkpoint(standin(family)).load_model().state_dict()
    monkeypatch.setattr(weights, "_REMAP_AFTER_BYTES", 100_000)
    torch.testing.assert_close(open_checkpoint(folder).load_model().state_dict(), expected, rtol=0, atol=0)


def test_madlads_encoder_gets_the_embeddings_and_not_the_output_matrix(standin):
    stored, model = (
        load_file(standin("madlad") / "model.safetensors"),
        open_checkpoint(standin("madlad")).load_model(),
    )
    assert "shared.weight" not in stored
    assert torch.equal(model.embedding, stored["decoder.embed_tokens.weight"])
    assert torch.equal(model.output_matrix, stored["lm_head.weight"])


def add_another_head(tensors):
    tensors["lm_head.weight"] = tensors["model.shared.weight"].flip(0)


def test_the_stale_head_of_an_opus_mt_file_is_left_out(standin, altered):
    assert_same_weights(change_weights(altered("marian-big"), add_another_head), standin("marian-big"))


def test_any_other_head_that_differs_is_kept_as_in_transformers(altered, direction_of):
    folder = change_weights(altered("mbart-50-mmt"), add_another_head)
    assert_same_function(folder, direction_of(folder), gradients=False)


def test_an_untied_t5_needs_its_head_unless_transformers_5_tied_it(altered, direction_of):
    folder = change_weights(altered("flan-t5"), lambda tensors: tensors.pop("lm_head.weight"))
    with pytest.raises(ModelError, match=r"lacks the weight lm_head\.weight;"):
        open_checkpoint(folder).load_model()
    config = json.loads((folder / "config.json").read_text())
    tied = {"tie_word_embeddings": True, "scale_decoder_outputs": False}
    (folder / "config.json").write_text(json.dumps(config | tied))
    assert_same_function(folder, direction_of(folder), gradients=False)


def test_old_files_with_no_prefix_and_leftovers_load(standin, altered):
    def age(tensors):
        del tensors["final_logits_bias"]
        for name in list(tensors):
            tensors[name.removeprefix("model.")] = tensors.pop(name)
        tensors["encoder.version"] = torch.ones(1)

    assert_same_weights(change_weights(altered("bart"), age), standin("bart"))


FC1 = "model.encoder.layers.1.fc1.weight"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda tensors: tensors.pop(FC1), f"lacks the weight {FC1};"),
        (lambda tensors: tensors.pop("model.shared.weight"), "lacks the weight model.shared.weight;"),
        (
            lambda tensors: tensors.update({"model.adapter.up": torch.ones(2)}),
            "holds model.adapter.up, which",
        ),
        (lambda tensors: tensors.update({FC1: torch.ones(64, 128)}), r"\(64, 128\) and not \(128, 64\)"),
        (lambda tensors: tensors.update({FC1: tensors[FC1].char()}), "quantised"),
        (
            lambda tensors: tensors.update({"model.decoder.embed_tokens.weight": -tensors["model.shared.weight"]}),
            "embed_tokens.weight differs from",
        ),
    ],
)
def test_weights_that_do_not_fit_are_named(change, message, altered):
    with pytest.raises(ModelError, match=message):
        open_checkpoint(change_weights(altered("mbart-50-mmt"), change)).load_model()


@pytest.mark.parametrize("family", ["t5", "nllb", "marian"])
@pytest.mark.parametrize("share", [0, 0.001, 0.99])
def test_a_cut_weight_file_is_named(family, share, altered):
    [path] = [path for path in altered(family).iterdir() if path.suffix in (".bin", ".safetensors")]
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(ModelError, match=f"{path.name} is cut short"):
        open_checkpoint(path.parent).load_model()


def test_a_bin_file_that_holds_more_than_tensors_is_not_unpickled(altered, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return shutil.os.mkdir, (str(tmp_path / "made"),)

    folder = altered("nllb")
    torch.save({"model.shared.weight": MakesFolder()}, folder / "pytorch_model.bin")
    with pytest.raises(ModelError):
        open_checkpoint(folder).load_model()
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("family", standins.FAMILIES)
def test_a_standins_output_depends_on_its_input_and_sometimes_ends(family, standin, direction_of):
    direction, model = direction_of(standin(family)), open_checkpoint(standin(family)).load_model()
    words = " ".join(standins.ENGLISH[:5]).split()
    sources = direction.encode_sources([" ".join(words[start : start + 5]) for start in range(0, 80, 5)])
    outputs = [list(direction.prefix) for _ in sources]
    with torch.no_grad():
        for _ in range(16):
            logits = model.logits(Batch.of(sources, [[*output, 0] for output in outputs]))
            logits[:, direction.banned] = -torch.inf
            for output, token in zip(outputs, logits.argmax(1).view(len(sources), -1)[:, -1], strict=True):
                output.append(int(token))
    outputs = [output[len(direction.prefix) :] for output in outputs]
    lengths = [[*output, direction.eos].index(direction.eos) for output in outputs]
    assert len({tuple(output[:length]) for output, length in zip(outputs, lengths, strict=True)}) >= 10
    assert len(set(lengths)) >= 3
    assert sum(len(set(output)) for output in outputs) >= 4 * len(outputs)
