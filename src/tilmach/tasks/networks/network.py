"""An encoder with a task's head. Here it runs through transformers' own forward pass, which suits any model."""

import inspect
from typing import Any

import torch
from torch import Tensor, nn

from tilmach.model.hardware import Hardware
from tilmach.tasks.networks.inputs import Inputs


class Network(nn.Module):
    """The plain twin of `PackedNetwork`."""

    pads = True

    def __init__(self, model: Any, hardware: Hardware) -> None:
        super().__init__()
        self.model, self.hardware = model.to(hardware.device), hardware
        self.pass_tokens = 2048 if hardware.device.type == "cpu" else 16384
        takes_types = "token_type_ids" in inspect.signature(model.forward).parameters
        self._has_types = takes_types and getattr(model.config, "type_vocab_size", 2) > 1
        # XLNet classifies by its last token, so the padding must come first.
        self._reads_last = hasattr(model, "sequence_summary") and model.config.summary_type == "last"

    def forward(self, inputs: Inputs) -> Tensor:
        """(states that are read, labels) in float32."""
        tokens, dtype = inputs.tokens, self.hardware.dtype
        ids, types = (tokens.pad(values[:, None])[..., 0] for values in (tokens.tokens, inputs.types))
        ids = ids.masked_fill(~tokens.present, self.model.config.pad_token_id or 0)
        present = tokens.present
        if self._reads_last:
            order = present.long().argsort(dim=1, stable=True)
            ids, types, present = (grid.gather(1, order) for grid in (ids, types, present))
        with torch.autocast(self.hardware.device.type, dtype, enabled=dtype != torch.float32):
            given = {"token_type_ids": types} if self._has_types else {}
            output = self.model(input_ids=ids, attention_mask=present.long(), **given)
        logits = output.logits if "logits" in output else torch.stack([output.start_logits, output.end_logits], -1)
        return torch.as_tensor(logits if logits.ndim == 2 else tokens.unpad(logits)[inputs.read.tokens]).float()

    def learning_weights(self, tokens: Tensor) -> dict[str, Tensor]:
        """Prepare to learn from texts that hold no other tokens than these."""
        return dict(self.model.named_parameters())

    def refresh(self) -> None:
        """Call it whenever the weights have changed."""

    def stock_weights(self) -> dict[str, Tensor]:
        """Under transformers' names."""
        return dict(self.model.state_dict())
