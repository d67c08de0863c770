"""Training with transformers, PEFT or adapters, tuned: sorted token-budget batches, bf16, a fused optimiser."""

import json
import random
import sys
import time
from pathlib import Path

import torch
import transformers

job = json.loads(sys.argv[1])
device, method = job["device"], job["method"]
torch.backends.cuda.enable_cudnn_sdp(False)
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()

dtype = torch.bfloat16 if job["bf16"] and method != "full" else torch.float32
model = transformers.AutoModelForSeq2SeqLM.from_pretrained(job["model"], dtype=dtype)
if method == "lora":
    import peft

    targets = ["q", "v"] if model.config.model_type == "t5" else ["q_proj", "v_proj"]
    model = peft.get_peft_model(model, peft.LoraConfig(r=16, lora_alpha=32, target_modules=targets))
elif method == "lora+bottleneck":
    import adapters

    adapters.init(model)
    parts = [
        adapters.BnConfig(mh_adapter=at, output_adapter=not at, reduction_factor=r, non_linearity="relu")
        for at, r in ((True, 16), (False, 2))
    ]
    model.add_adapter("all", adapters.ConfigUnion(adapters.LoRAConfig(r=16, alpha=32), *parts))
    model.train_adapter("all")
weights = [weight for weight in model.to(device).train().parameters() if weight.requires_grad]
for weight in weights:
    weight.data = weight.data.float()
optimizer = torch.optim.AdamW(weights, 1e-4, fused=True)

pairs = sorted(json.loads(Path(job["pairs"]).read_text()), key=lambda pair: (len(pair[1]), len(pair[0])))
groups = [[]]
for pair in pairs:
    if (len(groups[-1]) + 1) * len(pair[1]) > job["batch_tokens"]:
        groups.append([])
    groups[-1].append(pair)
random.Random(0).shuffle(groups)


def padded(rows, filler):
    longest = max(map(len, rows))
    return torch.tensor([row + [filler] * (longest - len(row)) for row in rows], device=device)


def step(group):
    pad = model.config.pad_token_id
    sources, labels = padded([s for s, _ in group], pad), padded([t[1:] for _, t in group], -100)
    mask = (sources != pad).long()  # `adapters` cannot take a boolean mask.
    with torch.autocast(device, torch.bfloat16, enabled=job["bf16"]):
        loss = model(input_ids=sources, attention_mask=mask, labels=labels, use_cache=False).loss
    loss.backward()
    torch.nn.utils.clip_grad_norm_(weights, 1.0)
    optimizer.step()
    optimizer.zero_grad()
    return sum(len(target) - 1 for _, target in group)


for group in groups[-1:] if device == "cpu" else groups:  # A GPU meets every shape once before the clock starts.
    step(group)
tokens, steps, started = 0, 0, time.perf_counter()
while time.perf_counter() - started < job["seconds"]:
    tokens += step(groups[steps % len(groups)])
    steps += 1
if device == "cuda":
    torch.cuda.synchronize()
speed = tokens / (time.perf_counter() - started)
print(json.dumps({"target_tokens_per_second": speed, "gpu_gib": torch.cuda.max_memory_allocated() / 2**30}))
