"""BLEURT and BERTScore on tiny models. benchmarks/against_bleurt.py compares them with the published packages."""

import json
import logging
import shutil
import subprocess
import sys
from statistics import fmean

import pytest
import sentencepiece
import torch
from safetensors.torch import save_file
from transformers import BertConfig, BertModel, BertTokenizer, ElectraConfig, ElectraModel
from typer.testing import CliRunner

from tilmach.base.errors import InputError, ModelError
from tilmach.cli.app import app
from tilmach.kernels.cpu import processor
from tilmach.metrics.learned.bertscore import BertScore
from tilmach.metrics.names import parse_metrics
from tilmach.metrics.scores import load_scorer, score_texts
from tilmach.metrics.statistics import p_value
from tilmach.text.languages import parse_language

ENGLISH = parse_language("en")
WORDS = ["a", "the", "bird", "dog", "sings", "sleeps", "by", "under", "window", "tree", "café", "now"]
REFERENCES = [" ".join(WORDS[(n * k) % 12] for k in range(1, 3 + n % 6)) for n in range(1, 41)]
HYPOTHESES = [" ".join(text.split()[::-1][: 2 + n % 4]) for n, text in enumerate(REFERENCES)]
SHAPE = {
    "hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 4, "num_attention_heads": 2,
    "max_position_embeddings": 32,
}  # fmt: skip


def shaken(*modules):
    torch.manual_seed(0)
    for weight in torch.nn.ModuleList(modules).eval().requires_grad_(False).parameters():
        weight.copy_(0.4 * torch.randn_like(weight) + (weight == 1).all())
    return modules


def values(metric, hypotheses, *references):
    [score] = score_texts(hypotheses, references, ENGLISH, [metric]).values()
    return score.statistics[:, 0].tolist()


@pytest.fixture(scope="module")
def bleurt(tmp_path_factory):
    """A checkpoint in the published layout, and its plain twin: ELECTRA is also BERT with narrower embeddings."""
    folder = tmp_path_factory.mktemp("bleurt")
    with (folder / "spm.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(REFERENCES), model_writer=file, model_type="word", vocab_size=15, minloglevel=2,
            hard_vocab_limit=False, bos_piece="[CLS]", eos_piece="[SEP]",
        )  # fmt: skip
    shape = SHAPE | {"vocab_size": 15, "embedding_size": 8}
    (folder / "config.json").write_text(json.dumps(shape | {"model_type": "bleurt", "hidden_dropout_prob": 0}))
    body, pooler, head = shaken(ElectraModel(ElectraConfig(**shape)), torch.nn.Linear(16, 16), torch.nn.Linear(16, 1))
    weights = body.state_dict(prefix="bleurt.") | pooler.state_dict(prefix="bleurt.pooler.dense.")
    weights = {key.replace("embeddings_project", "encoder.embedding_projection"): w for key, w in weights.items()}
    weights |= head.state_dict(prefix="classifier.") | {"bleurt.embeddings.position_ids": torch.arange(32)[None]}
    save_file(weights, folder / "model.safetensors")
    pieces = sentencepiece.SentencePieceProcessor(str(folder / "spm.model"))

    def plain(hypothesis, reference):
        first, second = pieces.encode([reference, hypothesis])
        while len(first) + len(second) > 29:
            (first if len(first) > len(second) else second).pop()
        ids, segments = [1, *first, 2, *second, 2], [0] * (len(first) + 2) + [1] * (len(second) + 1)
        states = body(torch.tensor([ids]), token_type_ids=torch.tensor([segments])).last_hidden_state
        return head(pooler(states[0, 0]).tanh()).item()

    return folder, plain, weights


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bert")
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    tokenizer = BertTokenizer({token: n for n, token in enumerate(tokens)}, do_lower_case=False)
    [model] = shaken(BertModel(BertConfig(vocab_size=len(tokens), **SHAPE)))
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)

    def plain(hypothesis, reference, layer=3):
        inputs = (tokenizer(text, return_tensors="pt") for text in (hypothesis, reference))
        one, other = (model(**each, output_hidden_states=True).hidden_states[layer][0] for each in inputs)
        precision, recall = (
            fmean(torch.cosine_similarity(token[None], b).max().item() for token in a[1:-1])
            for a, b in ((one, other), (other, one))
        )
        return 2 * precision * recall / (precision + recall)

    return folder, plain


def test_bleurt_equals_its_plain_twin_and_says_when_it_cuts(bleurt, caplog, monkeypatch):
    folder, plain, _ = bleurt
    long, longer = " ".join(WORDS * 2), " ".join(WORDS[::-1] * 3)
    pairs = [*zip(HYPOTHESES, REFERENCES, strict=True), ("", "a"), (long, longer), (longer, long), ("a", longer)]
    pairs += [(longer, "a"), (long, long)]
    monkeypatch.setattr(logging.getLogger("tilmach"), "propagate", True)
    assert values(f"bleurt={folder}", *zip(*pairs, strict=True)) == pytest.approx([plain(*p) for p in pairs], abs=1e-5)
    assert "takes 29 tokens: 5" in caplog.text


def test_bleurt_reads_a_bin_checkpoint_and_refuses_a_broken_one(bleurt, tmp_path):
    folder, plain, weights = bleurt
    for name in ("whole", "partial", "cut"):
        shutil.copytree(folder, tmp_path / name, ignore=shutil.ignore_patterns("*.safetensors"))
    with pytest.raises(ModelError, match=r"has no model\.safetensors or pytorch_model\.bin"):
        load_scorer("bleurt", str(tmp_path / "whole"))
    torch.save(weights, tmp_path / "whole/pytorch_model.bin")
    assert values(f"bleurt={tmp_path / 'whole'}", ["a dog"], ["dog"]) == pytest.approx(
        [plain("a dog", "dog")], abs=1e-5
    )
    torch.save(dict(list(weights.items())[1:]), tmp_path / "partial/pytorch_model.bin")
    (tmp_path / "cut/pytorch_model.bin").write_bytes((tmp_path / "whole/pytorch_model.bin").read_bytes()[:999])
    for name in ("partial", "cut"):
        with pytest.raises(ModelError, match="damaged"):
            load_scorer("bleurt", str(tmp_path / name))


@pytest.mark.parametrize(("suffix", "layer"), [("", 3), ("@1", 1)])
def test_bertscore_equals_its_plain_twin(bert, suffix, layer, monkeypatch):
    folder, plain = bert
    expected = [plain(*pair, layer) for pair in zip(HYPOTHESES, REFERENCES, strict=True)]
    # In 16 bits, a sentence is within a tenth of the last digit that is shown.
    assert values(f"bertscore={folder}{suffix}", HYPOTHESES, REFERENCES) == pytest.approx(expected, abs=1e-4)
    monkeypatch.setattr(processor, "HAS_KERNELS", False)
    assert BertScore(f"{folder}{suffix}").score(HYPOTHESES, [REFERENCES]) == pytest.approx(expected, abs=1e-5)


def test_bertscore_reads_long_texts_to_the_end_and_gives_nothing_for_nothing(bert):
    start = "a bird " * 40
    found = values(
        f"bertscore={bert[0]}", [start + "sings", start + "now", "", "cafe\u0301"], [start + "sings"] * 3 + ["café"]
    )
    assert found[1] < 0.9999 and [found[0], *found[2:]] == pytest.approx([1, 0, 1], abs=1e-5)
    with pytest.raises(InputError, match="9,000 tokens"):
        values(f"bertscore={bert[0]}", ["a " * 9000], ["a"])


def test_the_best_reference_counts_and_systems_can_be_compared(bert):
    metric = f"bertscore={bert[0]}"
    assert values(metric, HYPOTHESES, REFERENCES, HYPOTHESES) == pytest.approx([1] * 40, abs=1e-5)
    worse, again, better = (
        score_texts(texts, [REFERENCES], ENGLISH, [metric])["bertscore"]
        for texts in (HYPOTHESES, HYPOTHESES, REFERENCES)
    )
    assert worse.interval[0] < worse.value < worse.interval[1] < better.value
    assert p_value(worse, better) < 0.01 and p_value(worse, again) == 1


def test_a_script_that_the_model_cannot_read_is_refused(bert):
    with pytest.raises(ModelError, match="cannot read 100%"):
        values(f"bertscore={bert[0]}", ["ውሻ " * 12], ["ሰላም " * 12])


def test_unfit_models_are_refused(bert, bleurt, standin, tmp_path):
    wordless = shutil.copytree(bert[0], tmp_path / "wordless", ignore=shutil.ignore_patterns("token*", "vocab*"))
    for metric, model, message in [
        ("bleurt", bert[0], "not a BLEURT-20 checkpoint"),
        ("bleurt", tmp_path / "gone", "There is no folder"),
        ("bertscore", bleurt[0], "cannot be loaded"),
        ("bertscore", f"{bert[0]}@5", "no layer 5"),
        ("bertscore", standin("t5"), "has a decoder"),
        ("bertscore", wordless, "has no tokenizer files"),
    ]:
        with pytest.raises(ModelError, match=message):
            load_scorer(metric, str(model))


def test_metrics_are_named_as_people_write_them():
    assert parse_metrics(["BLEU", "chrF++", "bleu", "BLEURT=A/b=c"]) == {"bleu": "", "chrf": "", "bleurt": "A/b=c"}
    for wrong in (["comet"], ["bleu=x"], ["bleurt", "bleurt=x"]):
        with pytest.raises(InputError):
            parse_metrics(wrong)


def test_the_command_gives_learned_scores_with_intervals(bert, bleurt, tmp_path):
    files = [tmp_path / "old", tmp_path / "new"]
    for file, lines in zip(files, (HYPOTHESES, REFERENCES), strict=True):
        file.write_text("\n".join(lines), "utf-8")
    command = ["score", *map(str, files), f"--ref={files[1]}", "--to=en"]
    command += [f"--metric=bleurt={bleurt[0]}", f"--metric=bertscore={bert[0]}"]
    second = json.loads(CliRunner().invoke(app, [*command, "--json"]).stdout)["systems"][1]
    assert second["bleurt"] == pytest.approx(fmean(bleurt[1](text, text) for text in REFERENCES), abs=1e-5)
    assert second["p_value"].keys() == second["interval"].keys() == {"bleurt", "bertscore"}
    assert "1.0000 ± 0.0000" in CliRunner().invoke(app, command).stdout


def test_the_default_metrics_never_wait_for_pytorch():
    script = "import sys, tilmach.metrics.scoring; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.slow
def test_bleurts_published_check_values_come_out():
    metric = "bleurt=lucadiliello/BLEURT-20-D12"
    try:
        load_scorer("bleurt", metric.partition("=")[2])
    except ModelError as error:
        if "Hugging Face" not in str(error):
            raise
        pytest.skip(str(error))
    bird = "a bird chirps by the window"
    found = values(metric, [bird, "this looks like a random sentence"], [bird, "this is a random sentence"])
    assert found == pytest.approx([0.9604, 0.8080], abs=1e-4)
