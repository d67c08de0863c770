"""`inspect`: a model's size under a method, from its config alone."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch

from tilmach.adapters.methods import adapt
from tilmach.adapters.settings import Method
from tilmach.checkpoints.checkpoint import open_checkpoint
from tilmach.checkpoints.run_folder import RunFolder
from tilmach.model.seq2seq import Seq2Seq
from tilmach.settings_file import read_toml, validate
from tilmach.training.recipe import Recipe


@dataclass(frozen=True)
class Inspection:
    model: str
    method: Method
    parameters: int
    """The base model's own."""
    trainable_parameters: int

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def inspect(model: str | Path, *, method: str | None = None, config: str | Path | None = None) -> Inspection:
    """Count parameters. The method and its sizes come from `method`, then `config`, then a run's own."""
    run, revision, settings = RunFolder(model), None, dict[str, Any](source="", target="")
    if run.exists():
        manifest = run.read_manifest()
        model, revision = manifest.base.name, manifest.base.revision
        settings |= {"method": manifest.method, "adapters": manifest.adapters}
    settings |= (read_toml(config) if config else {}) | ({"method": method} if method else {})
    recipe, base = validate(Recipe, settings, config), open_checkpoint(model, revision)
    with torch.device("meta"):
        network = Seq2Seq(base.spec)
        parameters = sum(weight.numel() for weight in network.parameters())
        learned = adapt(network, recipe.method, recipe.adapters)
    return Inspection(
        base.name, recipe.method, parameters, sum(weight.numel() for weight in learned.values())
    )
