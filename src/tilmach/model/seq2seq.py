"""The encoder-decoder, written once in terms of `Ops` for training and for decoding, on every device.

Activations are (tokens, width), with sentences end to end. Projections of one input are stacked by rows:
`qkv` is queries, keys, values; `kv` is keys, values; a gated `up` is the activated half, then the other.
"""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from tilmach.model.ops import Ops
from tilmach.model.packed import Batch, Packed
from tilmach.model.positions import FAIRSEQ_OFFSET, relative_buckets, sinusoids
from tilmach.model.scope import Cached, Heads, Sentences
from tilmach.model.spec import ModelSpec, StackSpec
from tilmach.model.weights import Linear, Norm

Scope = Sentences | Cached


def _norm(spec: ModelSpec) -> Norm:
    return Norm(spec.width, spec.rms_norm, spec.norm_epsilon)


class Block(nn.Module):
    """What attention and the FFN share: a norm, a residual connection and a slot for adapters."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        self.spec = spec
        self.norm = _norm(spec)
        # Called as adapter(ops, block input, block output), and returns the new output. A parallel adapter
        # or a gate reads the input; a serial one reads the output.
        self.adapters = nn.ModuleList()

    def enter(self, ops: Ops, x: Tensor) -> Tensor:
        return ops.norm(x, self.norm) if self.spec.pre_norm else x

    def leave(self, ops: Ops, x: Tensor, output: Tensor) -> Tensor:
        dropout = self.spec.dropout * self.training
        if self.adapters:
            output, dropout = ops.dropout(output, dropout), 0
        for adapter in self.adapters:
            output = adapter(ops, x, output)
        x = ops.add(x, output, dropout)
        return x if self.spec.pre_norm else ops.norm(x, self.norm, residual=True)


class Attention(Block):
    def __init__(self, spec: ModelSpec, stack: StackSpec, depth: int) -> None:
        super().__init__(spec)
        self.depth = depth
        self.heads = stack.heads
        self.inner = stack.heads * stack.head_size
        self.scale = stack.head_size**-0.5 if spec.scale_attention else 1.0
        self.out = Linear(self.inner, spec.width, spec.bias)

    def attend(self, ops: Ops, queries: Tensor, keys_values: Tensor | None, scope: Scope) -> Tensor:
        heads = Heads(self.heads, self.scale, self.spec.attention_dropout * self.training)
        if isinstance(scope, Sentences):
            assert keys_values is not None
            return ops.linear(ops.attend(queries, keys_values, scope, heads), self.out)
        cells = scope.cells[self.depth]
        if keys_values is not None and scope.newest is not None:
            ops.store(keys_values, cells, scope.newest)
        return ops.linear(ops.attend_cached(queries, cells, scope, heads), self.out)


class SelfAttention(Attention):
    def __init__(self, spec: ModelSpec, stack: StackSpec, depth: int) -> None:
        super().__init__(spec, stack, depth)
        self.qkv = Linear(spec.width, 3 * self.inner, spec.bias)

    def forward(self, ops: Ops, x: Tensor, scope: Scope) -> Tensor:
        queries, keys_values = ops.linear(self.enter(ops, x), self.qkv).split([self.inner, 2 * self.inner], 1)
        return self.leave(ops, x, self.attend(ops, queries, keys_values, scope))


class CrossAttention(Attention):
    def __init__(self, spec: ModelSpec, stack: StackSpec, depth: int) -> None:
        super().__init__(spec, stack, depth)
        self.q = Linear(spec.width, self.inner, spec.bias)
        self.kv = Linear(spec.width, 2 * self.inner, spec.bias)

    def forward(self, ops: Ops, x: Tensor, scope: Scope, memory: Tensor | None) -> Tensor:
        """`memory` is the encoder's output, or None if its keys and values are already in the cache."""
        keys_values = None if memory is None else ops.linear(memory, self.kv)
        return self.leave(
            ops, x, self.attend(ops, ops.linear(self.enter(ops, x), self.q), keys_values, scope)
        )


class FeedForward(Block):
    def __init__(self, spec: ModelSpec, stack: StackSpec) -> None:
        super().__init__(spec)
        self.up = Linear(spec.width, stack.ffn_width * (2 if spec.gated_ffn else 1), spec.bias)
        self.down = Linear(stack.ffn_width, spec.width, spec.bias)

    def forward(self, ops: Ops, x: Tensor) -> Tensor:
        spec = self.spec
        inner = ops.linear(self.enter(ops, x), self.up)
        inner = ops.activate(inner, spec.activation, spec.gated_ffn, spec.activation_dropout * self.training)
        return self.leave(ops, x, ops.linear(inner, self.down))


class Layer(nn.Module):
    def __init__(self, spec: ModelSpec, stack: StackSpec, depth: int, decoder: bool) -> None:
        super().__init__()
        self.self_attention = SelfAttention(spec, stack, depth)
        self.cross_attention = CrossAttention(spec, stack, depth) if decoder else None
        self.ffn = FeedForward(spec, stack)

    def forward(self, ops: Ops, x: Tensor, own: Scope, source: Scope | None, memory: Tensor | None) -> Tensor:
        x = self.self_attention(ops, x, own)
        if self.cross_attention is not None:
            x = self.cross_attention(ops, x, source, memory)
        x = self.ffn(ops, x)
        return x


class Stack(nn.Module):
    def __init__(self, spec: ModelSpec, decoder: bool) -> None:
        super().__init__()
        stack = spec.decoder if decoder else spec.encoder
        self.spec = spec
        self.causal = decoder
        self.recompute = False
        """Keep only each layer's input for the backward pass: a third more work, far less memory."""
        self.positions = self.relative_bias = None
        if spec.positions == "learned":
            self.positions = nn.Parameter(torch.empty(spec.max_positions + FAIRSEQ_OFFSET, spec.width))
        if spec.positions == "relative":
            self.relative_bias = nn.Parameter(torch.empty(spec.relative_buckets, stack.heads))
        self.embedding_norm = _norm(spec) if spec.embedding_norm else None
        self.layers = nn.ModuleList(Layer(spec, stack, depth, decoder) for depth in range(stack.layers))
        self.final_norm = _norm(spec) if spec.final_norm else None

    def embed(self, table: Tensor, tokens: Tensor, positions: Tensor) -> Tensor:
        # Adding a few rows to a gradient that exists is far cheaper than making a table of zeros for them.
        sparse = table.grad is not None and table.is_cpu
        x = F.embedding(tokens, table, sparse=sparse).float() * self.spec.embedding_scale
        if self.positions is not None:
            return x + F.embedding(positions + FAIRSEQ_OFFSET, self.positions)
        if self.relative_bias is None:
            return x + F.embedding(positions, sinusoids(self.spec, x.device))
        return x

    def attention_bias(self, longest: int) -> Tensor | None:
        """T5's bias in the layout of `Sentences.bias`."""
        if self.relative_bias is None:
            return None
        reach = longest + 16  # The CPU kernels read whole vectors, so up to 15 past the last key.
        buckets = relative_buckets(self.spec, reach, self.causal, self.relative_bias.device)
        return F.embedding(buckets, self.relative_bias).float().T.contiguous()

    def forward(
        self, ops: Ops, x: Tensor, own: Scope, source: Scope | None = None, memory: Tensor | None = None
    ) -> Tensor:
        dropout = self.spec.dropout * self.training
        if self.embedding_norm is not None:
            x = ops.norm(x, self.embedding_norm, residual=True)
        x = ops.dropout(x, dropout)
        for layer in self.layers:
            if self.recompute and self.training:
                x = checkpoint(layer, ops, x, own, source, memory, use_reentrant=False)
            else:
                x = layer(ops, x, own, source, memory)
        if self.final_norm is not None:
            x = ops.norm(x, self.final_norm)
        return ops.dropout(x, dropout * self.spec.final_dropout)


class Seq2Seq(nn.Module):
    logits_bias: Tensor | None

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        self.spec = spec
        self.embedding = nn.Parameter(torch.empty(spec.vocab_size, spec.width))
        self.target_embedding = self.output = None
        if spec.target_vocab_size:
            self.target_embedding = nn.Parameter(torch.empty(spec.output_size, spec.width))
        if not spec.tied_output:
            self.output = nn.Parameter(torch.empty(spec.output_size, spec.width))
        self.register_buffer("logits_bias", torch.zeros(spec.output_size) if spec.logits_bias else None)
        self.encoder = Stack(spec, decoder=False)
        self.decoder = Stack(spec, decoder=True)

    @property
    def device(self) -> torch.device:
        return self.embedding.device

    @property
    def decoder_embedding(self) -> Tensor:
        return self.embedding if self.target_embedding is None else self.target_embedding

    @property
    def output_matrix(self) -> Tensor:
        return self.decoder_embedding if self.output is None else self.output

    def cross_attentions(self) -> Iterator[CrossAttention]:
        return (layer.get_submodule("cross_attention") for layer in self.decoder.layers)  # type: ignore[misc]

    def encode(self, ops: Ops, source: Packed) -> Tensor:
        """(source tokens, width)"""
        own = Sentences(source, source, bias=self.encoder.attention_bias(source.longest))
        x = self.encoder.embed(self.embedding, source.tokens, source.positions)
        return self.encoder.forward(ops, x, own)

    def forward(self, ops: Ops, batch: Batch) -> Tensor:
        """(target tokens, width): the states from which each label is predicted."""
        target, memory = batch.target, self.encode(ops, batch.source)
        own = Sentences(target, target, causal=True, bias=self.decoder.attention_bias(target.longest))
        x = self.decoder.embed(self.decoder_embedding, target.tokens, target.positions)
        return self.decoder.forward(ops, x, own, Sentences(target, batch.source), memory)

    def logits(self, batch: Batch) -> Tensor:
        """(target tokens, vocabulary), in float32 and all at once: the reference for the faster paths."""
        states = self.forward(Ops(), batch) * self.spec.output_scale
        return F.linear(states, self.output_matrix.float(), self.logits_bias)
