"""Joey NMT's own training step, tuned: batches made beforehand and sorted by length, and a fused optimiser."""

import itertools
import json
import logging
import random
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import torch
from joeynmt.batch import Batch
from joeynmt.config import parse_train_args
from joeynmt.model import build_model
from joeynmt.training import TrainManager
from joeynmt.transformer_layers import MultiHeadedAttention, PositionwiseFeedForward
from joeynmt.vocabulary import Vocabulary
from torch.nn.utils.rnn import pad_sequence

logging.disable(logging.INFO)
job = json.loads(sys.argv[1])
device, config = torch.device(job["device"]), json.loads(Path(job["config"]).read_text())
UNK, PAD, BOS, EOS = range(4)
JOEYS_IDS = {0: BOS, 1: PAD, 2: EOS, 3: UNK}


def network():
    specials = SimpleNamespace(
        unk_token="<unk>", pad_token="<pad>", bos_token="<s>", eos_token="</s>", sep_token=None,
        unk_id=UNK, pad_id=PAD, bos_id=BOS, eos_id=EOS, lang_tags=[],
    )  # fmt: skip
    vocabulary = Vocabulary([str(row) for row in range(4, config["vocab_size"])], specials)
    stacks = {
        side: {
            "type": "transformer", "layer_norm": "pre", "activation": config["activation_function"],
            "num_layers": config[f"{side}_layers"], "num_heads": config[f"{side}_attention_heads"],
            "hidden_size": config["d_model"], "ff_size": config[f"{side}_ffn_dim"], "dropout": config["dropout"],
            "embeddings": {"embedding_dim": config["d_model"], "scale": True},
        }
        for side in ("encoder", "decoder")
    }  # fmt: skip
    tying = {"tied_embeddings": True, "tied_softmax": True, "initializer": "xavier_uniform"}
    model = build_model(stacks | tying, vocabulary, vocabulary)
    # Joey NMT has one rate for all dropout, and would pay for masks that our network does not draw.
    for module in model.modules():
        if isinstance(module, MultiHeadedAttention):
            module.dropout.p = config["attention_dropout"]
        elif isinstance(module, PositionwiseFeedForward):
            _, _, inner_dropout, _, _ = module.pwff_layer
            inner_dropout.p = config["activation_dropout"]
    model.loss_function = ("crossentropy", 0.1)
    return model.to(device)


def padded(rows):
    rows = [torch.tensor([JOEYS_IDS.get(token, token) for token in row]) for row in rows]
    return pad_sequence(rows, batch_first=True, padding_value=PAD)


def batches():
    pairs = sorted(json.loads(Path(job["pairs"]).read_text()), key=lambda pair: (len(pair[1]), len(pair[0])))
    first = 0
    for end in range(1, len(pairs) + 1):
        if end == len(pairs) or (end - first + 1) * len(pairs[end][1]) > job["batch_tokens"]:
            sources, targets = map(padded, zip(*pairs[first:end], strict=True))
            targets[:, 0] = BOS  # Ours start with the end token, which Joey NMT would turn into padding.
            lengths, numbers = (sources != PAD).sum(1), torch.arange(first, end)
            yield Batch(sources, lengths, None, targets, None, numbers, device, PAD, EOS)
            first = end


def step(trainer, batch):
    """The body of `TrainManager.train_and_validate`'s loop, without its logging and schedule."""
    loss, _ = trainer._train_step(batch)
    trainer.clip_grad_fun(parameters=trainer.model.parameters())
    trainer.optimizer.step()
    trainer.model.zero_grad()
    return loss


with tempfile.TemporaryDirectory() as folder:
    model = network()
    settings = {"batch_size": job["batch_tokens"], "normalization": "tokens", "clip_grad_norm": 1.0}
    settings["scheduling"] = "warmupinversesquareroot"  # It insists on a schedule, which is never stepped here.
    autocast = {"device_type": device.type, "dtype": torch.bfloat16, "enabled": job["bf16"]}
    trainer = TrainManager(0, model, Path(folder), device, autocast=autocast, train_args=parse_train_args(settings))
    trainer.optimizer = torch.optim.AdamW(model.parameters(), 1e-3, (0.9, 0.98), fused=True)
    trainer.scaler = None  # Only float16 needs its loss scaled.
    shuffled = list(batches())
    random.Random(0).shuffle(shuffled)

    losses = [step(trainer, shuffled[-1])]
    tokens, started = 0, time.perf_counter()
    for batch in itertools.cycle(shuffled):
        losses.append(step(trainer, batch))
        tokens += batch.ntokens
        if (seconds := time.perf_counter() - started) >= job["seconds"]:
            break
    trainer.tb_writer.close()
count = sum(weight.numel() for weight in model.parameters())
print(
    json.dumps({"target_tokens_per_second": tokens / seconds, "parameters": count, "losses": [losses[0], losses[-1]]})
)
