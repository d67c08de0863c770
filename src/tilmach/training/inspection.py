"""`inspect`: a model's size and cost under a method, from its config alone."""

from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import torch

from tilmach.adapters.methods import adapt
from tilmach.adapters.settings import Method
from tilmach.base.errors import InputError
from tilmach.base.settings import read_toml, stated, validate
from tilmach.base.summary import Summary
from tilmach.checkpoints.checkpoint import Checkpoint, open_checkpoint
from tilmach.checkpoints.run_folder import SCRATCH, RunFolder
from tilmach.formats.memory import Sources, sources_of
from tilmach.model.costs import count_costs
from tilmach.model.seq2seq import Seq2Seq
from tilmach.tokenizer.extension import Extension
from tilmach.training.datasets import open_datasets
from tilmach.training.recipe import Recipe
from tilmach.training.samples import sample_texts
from tilmach.training.starting_point import plan_for

_USUAL_TOKENS = 32
_PASS_TOKENS = 2048
_MEASURED_PAIRS = 10_000


@dataclass(frozen=True)
class Inspection(Summary):
    model: str
    method: Method
    parameters: int
    """The base model's own."""
    trainable_parameters: int
    tokens: tuple[int, int]
    """The source and target lengths of the pair for which FLOPs are counted."""
    forward_flops: dict[str, int]
    backward_flops: dict[str, int]
    training_bytes: dict[str, int]
    """An estimate, for a pass of 2,048 tokens in bfloat16."""
    exportable: bool
    """Whether the tuned model equals a stock network."""
    added: list[str]
    """What `train` would add to the vocabulary for the corpus."""


def inspect(
    model: str | Path,
    *,
    method: str | None = None,
    config: str | Path | None = None,
    corpus: Sources | None = None,
    source: str | None = None,
    target: str | None = None,
) -> Inspection:
    """The method is `method`, else `config`'s, else a run's own. A corpus sets lengths and added letters."""
    settings = read_toml(config) | stated({"source": source, "target": target, "method": method})
    corpus = sources_of(corpus)
    if corpus and not {"source", "target"} <= settings.keys():
        raise InputError("Name the corpus's two languages with `source` and `target`.")
    settings = {"source": "", "target": ""} | settings
    recipe, run, tokens = validate(Recipe, settings, config), RunFolder(model), (_USUAL_TOKENS, _USUAL_TOKENS)
    chosen, design, added = recipe.method, recipe.design, []
    if str(model) == SCRATCH:
        raise InputError("A model from scratch takes its shape from the corpus; train one, and inspect its run folder.")
    if run.exists():
        manifest = run.read_manifest()
        name = run.scratch_base if manifest.base.name == SCRATCH else manifest.base.name
        base = open_checkpoint(name, manifest.base.revision).extended(manifest.extension)
        added = manifest.extension.notes()
        if not {"method", "adapters"} & settings.keys():
            chosen, design = manifest.method, manifest.adapters
    else:
        base = open_checkpoint(model)
    if corpus:
        base, tokens, added = _for_corpus(base, corpus, recipe, extend=not run.exists())

    stock = base.extended(Extension()).spec
    with torch.device("meta"):
        network = Seq2Seq(base.spec)
        parameters = sum(weight.numel() for weight in network.parameters())
        # Counted from the sizes, since `added_rows` would look at the weights.
        added_rows = {"embedding": base.spec.vocab_size - stock.vocab_size}
        added_rows |= dict.fromkeys(
            (network.decoder_table, network.output_table), base.spec.output_size - stock.output_size
        )
        trainable = sum(weight.numel() for weight in adapt(network, design, added_rows).values())
    costs = count_costs(network.train(), *tokens)
    memory = {
        "frozen weights": 0 if chosen == "full" else 2 * parameters,
        # A float32 weight, its gradient, AdamW's two moments and a bfloat16 copy.
        "learning weights": 18 * trainable,
        "activations": costs.activation_bytes * _PASS_TOKENS // sum(tokens),
        "output layer": 2 * network.output_matrix.numel() + 6 * (1 << 27),
    }
    return Inspection(
        base.name,
        chosen,
        parameters,
        trainable,
        tokens,
        costs.forward,
        costs.backward,
        memory,
        design.folds,
        added,
    )


def _for_corpus(
    base: Checkpoint, corpus: Sources, recipe: Recipe, extend: bool
) -> tuple[Checkpoint, tuple[int, int], list[str]]:
    samples, added = sample_texts(open_datasets(corpus, None, None, recipe), recipe.data), []
    if extend:
        extension = plan_for(base, samples, recipe)
        base, added = base.extended(extension), extension.notes()
    source, target, pairs = samples[0]
    direction = base.tokenizer().direction(source, target)
    sources, targets = zip(*pairs[:_MEASURED_PAIRS], strict=True)
    means = fmean(map(len, direction.encode_sources(sources))), fmean(map(len, direction.encode_targets(targets))) - 1
    source_tokens, target_tokens = (min(round(mean), direction.max_tokens) for mean in means)
    return base, (source_tokens, target_tokens), added
