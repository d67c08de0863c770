"""Our adapters beside the `adapters` library's, with its random weights copied into ours, on a tiny mBART.

UniPELT's gates read other inputs here by design, so it is compared with constant gates.

Usage: python benchmarks/against_adapters.py PYTHON, an interpreter with `adapters` 1.3
"""

import argparse
import re
import sys
import tempfile
from pathlib import Path

import torch
from harness import ROOT, peer
from safetensors.torch import load_file

from tilmach.model.packed import Batch

sys.path.insert(0, str(ROOT / "tests"))
import standins
import tiny

TOLERANCE = 1e-3
PRESETS = ("lora", "bottleneck", "serial", "parallel", "prefix", "mam", "lora+bottleneck", "unipelt")
ROWS = {method: (method, {}) for method in PRESETS} | {
    "flat prefix": ("prefix", {"prefix": {"hidden": 0}}),
    "seq_bn": ("bottleneck", {"attention": False, "ffn": {"reads": "sum"}}),
}
POOLS = {
    ("encoder", "self_attention"): "encoder_prefix",
    ("decoder", "self_attention"): "self_prefix",
    ("decoder", "cross_attention"): "cross_prefix",
}
# From the end of our name to the end of theirs. `@` is their name for the attention block.
RENAMES = {
    r"\w+\.\w+\.(?:low_rank|branches)\.(\w)\.down.*": r"@.\1_proj.loras.tried.lora_A",
    r"\w+\.\w+\.(?:low_rank|branches)\.(\w)\.up.*": r"@.\1_proj.loras.tried.lora_B",
    r"\w+\.\w+\.branches\.(\w)\.gate": r"@.\1_proj.loras.tried.gate",
    r"\w+\.prefix\.gate": "@.prefix_tuning.prefix_gates.tried",
    r"self_attention\.adapters\.0": "attention_adapters.adapters.tried",
    r"ffn\.adapters\.0": "output_adapters.adapters.tried",
    r"tried\.down": "tried.adapter_down.0",
    r"tried\.up": "tried.adapter_up",
}


def their_weight(theirs, name, spec):
    """The library's values for our parameter `name`."""
    stack, _, depth, rest = name.split(".", 3)
    block, _, part = rest.partition(".prefix.")
    if not part or part.startswith("gate"):
        attention = "encoder_attn" if rest.startswith("cross") else "self_attn"
        for ours, replacement in RENAMES.items():
            rest = re.sub(ours, replacement.replace("@", attention), rest)
        return theirs[f"model.{stack}.layers.{depth}.{rest}"]

    # They make the prefixes of all layers at once: by layer, then keys before values.
    [pool] = {found[0] for key in theirs if (found := re.match(rf".*\.tried\.{POOLS[stack, block]}\.", key))}
    own = slice(int(depth) * 2 * spec.width, (int(depth) + 1) * 2 * spec.width)
    if part == "vectors":
        return theirs[f"{pool}control_trans"].view(-1, getattr(spec, stack).layers * 2 * spec.width)[:, own]
    if part == "network.0.embedding":
        return theirs[f"{pool}wte.weight"]
    kind = part.rpartition(".")[2]
    if part.startswith("network.0.hidden"):
        return theirs[f"{pool}control_trans.0.{kind}"]
    return theirs[f"{pool}control_trans.2.{kind}"][own]


@torch.no_grad()
def agrees(row, folder, batch):
    theirs = load_file(folder / f"{row}.safetensors")
    expected, plain = theirs.pop("logits"), theirs.pop("plain")
    method, changes = ROWS[row]
    model, _ = tiny.load(folder / "model", method, **changes)
    learning = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
    for name, weight in learning.items():
        weight.copy_(their_weight(theirs, name, model.spec).view_as(weight))
    counts = [sum(weight.numel() for weight in weights.values()) for weights in (learning, theirs)]
    difference, effect = ((logits - expected).abs().max() for logits in (model.logits(batch), plain))
    good = difference < TOLERANCE and effect > 100 * TOLERANCE and counts[0] == counts[1]
    print(
        f"{row:16} largest logit difference {difference:.1e} (with no adapters {effect:.1f}), "
        f"parameters {counts[0]:,} and {counts[1]:,}{'' if good else '  DIFFERS'}"
    )
    return good


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python")
    python = parser.parse_args().python
    with tempfile.TemporaryDirectory() as scratch:
        model = standins.build("mbart-50", Path(scratch, "model"))
        sources, targets = tiny.pairs(tiny.load(model)[1], 8)
        job = {"model": str(model), "folder": scratch, "sources": sources, "targets": targets}
        print("adapters", peer("adapters_reference.py", python, rows=list(ROWS), **job)["version"])
        results = [agrees(row, Path(scratch), Batch.of(sources, targets)) for row in ROWS]
    sys.exit(not all(results))
