"""Give the `adapters` library's methods random weights on mBART, and save those weights with their logits."""

import json
import logging
import sys
from pathlib import Path

import adapters
import torch
import transformers
from safetensors.torch import save_file
from torch.nn.utils.rnn import pad_sequence

job = json.loads(sys.argv[1])
logging.disable(logging.WARNING)  # Adding an adapter warns that it is not active yet.


def bottleneck(attention, ffn, reduction):
    return adapters.BnConfig(mh_adapter=attention, output_adapter=ffn, reduction_factor=reduction, non_linearity="relu")


LORA = adapters.LoRAConfig(r=16, alpha=32)
CONFIGS = {
    "lora": LORA,
    "bottleneck": bottleneck(True, True, 16),
    "serial": adapters.DoubleSeqBnConfig(reduction_factor=4),
    "parallel": adapters.ParBnConfig(),
    "prefix": adapters.PrefixTuningConfig(),
    "flat prefix": adapters.PrefixTuningConfig(flat=True),
    "mam": adapters.MAMConfig(),
    "lora+bottleneck": adapters.ConfigUnion(LORA, bottleneck(True, False, 16), bottleneck(False, True, 2)),
    "seq_bn": adapters.SeqBnConfig(),
    "unipelt": adapters.UniPELTConfig(),
}


def padded(rows):
    ids = pad_sequence(list(map(torch.tensor, rows)), batch_first=True, padding_value=-1)
    return ids.clamp(min=0), ids >= 0


@torch.no_grad()
def logits(model):
    """(target tokens, vocabulary), with the sentences end to end."""
    sources, source_mask = padded(job["sources"])
    targets, target_mask = padded([target[:-1] for target in job["targets"]])
    return model.eval()(
        input_ids=sources, attention_mask=source_mask.long(), use_cache=False,
        decoder_input_ids=targets, decoder_attention_mask=target_mask.long(),
    ).logits[target_mask]  # fmt: skip


for row in job["rows"]:
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(job["model"])
    plain = logits(model)
    adapters.init(model)
    model.add_adapter("tried", CONFIGS[row])
    model.train_adapter("tried")
    weights = {name: weight.data for name, weight in model.named_parameters() if weight.requires_grad}
    torch.manual_seed(0)
    for name, weight in weights.items():
        # A gate with no weights is a constant, so it does not matter what it reads or averages over.
        weight.normal_(std=float(name.endswith("bias")) if "gate" in name else 0.1)
    save_file(weights | {"logits": logits(model), "plain": plain}, Path(job["folder"], f"{row}.safetensors"))
print(json.dumps({"version": adapters.__version__}))
