"""The encoder-decoder, written once in terms of `Ops` for training and for decoding, on every device.

Activations are (tokens, width), with sentences end to end. Projections of one input are stacked by rows:
`qkv` is queries, keys, values; `kv` is keys, values; a gated `up` is the activated half, then the other.
"""

from typing import NamedTuple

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


class Source(NamedTuple):
    states: Tensor
    """(source tokens, width)"""
    sentences: Packed


def _norm(spec: ModelSpec) -> Norm:
    return Norm(spec.width, spec.rms_norm, spec.norm_epsilon)


class Block(nn.Module):
    """What attention and the FFN share: a norm, a residual connection and a slot for adapters."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        self.spec = spec
        self.norm = _norm(spec)
        # Called as adapter(ops, the block's input, that input after any norm, its output); returns the new output.
        self.adapters = nn.ModuleList()

    def enter(self, ops: Ops, x: Tensor) -> Tensor:
        return ops.norm(x, self.norm) if self.spec.pre_norm else x

    def leave(self, ops: Ops, x: Tensor, entered: Tensor, output: Tensor) -> Tensor:
        dropout = self.spec.dropout * self.training
        if self.adapters:
            output, dropout = ops.dropout(output, dropout), 0
        for adapter in self.adapters:
            output = adapter(ops, x, entered, output)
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
        # Called with a `Source`; returns (sentences, length, 2 * inner) keys and values to put first.
        self.prefix: nn.Module | None = None

    def attend(
        self, ops: Ops, queries: Tensor, keys_values: Tensor | None, scope: Scope, source: Source | None
    ) -> Tensor:
        heads = Heads(self.heads, self.scale, self.spec.attention_dropout * self.training)
        if isinstance(scope, Sentences):
            assert keys_values is not None and source is not None
            if self.prefix is not None:
                scope, keys_values = scope.with_prefix(self.prefix(*source), keys_values)
            return ops.linear(ops.attend(queries, keys_values, scope, heads), self.out)
        cells = scope.cells[self.depth]
        if keys_values is not None and scope.newest is not None:
            ops.store(keys_values, cells, scope.newest)
        return ops.linear(ops.attend_cached(queries, cells, scope, heads), self.out)


class SelfAttention(Attention):
    def __init__(self, spec: ModelSpec, stack: StackSpec, depth: int) -> None:
        super().__init__(spec, stack, depth)
        self.qkv = Linear(spec.width, 3 * self.inner, spec.bias)

    def forward(self, ops: Ops, x: Tensor, scope: Scope, source: Source | None) -> Tensor:
        entered = self.enter(ops, x)
        if source is None and isinstance(scope, Sentences):
            source = Source(entered, scope.keys)  # This is the encoder.
        queries, keys_values = ops.linear(entered, self.qkv).split([self.inner, 2 * self.inner], 1)
        return self.leave(ops, x, entered, self.attend(ops, queries, keys_values, scope, source))


class CrossAttention(Attention):
    def __init__(self, spec: ModelSpec, stack: StackSpec, depth: int) -> None:
        super().__init__(spec, stack, depth)
        self.q = Linear(spec.width, self.inner, spec.bias)
        self.kv = Linear(spec.width, 2 * self.inner, spec.bias)

    def forward(self, ops: Ops, x: Tensor, scope: Scope, source: Source | None) -> Tensor:
        """`source` is None if its keys and values are already in the cache."""
        entered, keys_values = (
            self.enter(ops, x),
            None if source is None else ops.linear(source.states, self.kv),
        )
        return self.leave(ops, x, entered, self.attend(ops, ops.linear(entered, self.q), keys_values, scope, source))


class FeedForward(Block):
    def __init__(self, spec: ModelSpec, stack: StackSpec) -> None:
        super().__init__(spec)
        self.up = Linear(spec.width, stack.ffn_width * (2 if spec.gated_ffn else 1), spec.bias)
        self.down = Linear(stack.ffn_width, spec.width, spec.bias)

    def forward(self, ops: Ops, x: Tensor) -> Tensor:
        spec, entered = self.spec, self.enter(ops, x)
        inner = ops.linear(entered, self.up)
        inner = ops.activate(inner, spec.activation, spec.gated_ffn, spec.activation_dropout * self.training)
        return self.leave(ops, x, entered, ops.linear(inner, self.down))


class Layer(nn.Module):
    def __init__(self, spec: ModelSpec, stack: StackSpec, depth: int, decoder: bool) -> None:
        super().__init__()
        self.self_attention = SelfAttention(spec, stack, depth)
        self.cross_attention = CrossAttention(spec, stack, depth) if decoder else None
        self.ffn = FeedForward(spec, stack)

    def forward(self, ops: Ops, x: Tensor, own: Scope, cross: Scope | None, source: Source | None) -> Tensor:
        x = self.self_attention(ops, x, own, source)
        if self.cross_attention is not None:
            x = self.cross_attention(ops, x, cross, source)
        return self.ffn.forward(ops, x)


class Stack(nn.Module):
    def __init__(self, spec: ModelSpec, decoder: bool) -> None:
        super().__init__()
        stack = spec.decoder if decoder else spec.encoder
        self.spec = spec
        self.causal = decoder
        self.recompute = False
        """Keep only each layer's input for the backward pass: a third more work, far less memory."""
        self.prefix_length = 0
        self.positions = self.relative_bias = None
        if spec.positions == "learned":
            self.positions = nn.Parameter(torch.empty(spec.max_positions + FAIRSEQ_OFFSET, spec.width))
        if spec.positions == "relative":
            self.relative_bias = nn.Parameter(torch.empty(spec.relative_buckets, stack.heads))
        self.embedding_norm = _norm(spec) if spec.embedding_norm else None
        self.layers = nn.ModuleList(Layer(spec, stack, depth, decoder) for depth in range(stack.layers))
        self.final_norm = _norm(spec) if spec.final_norm else None

    def embed(self, vectors: Tensor, positions: Tensor) -> Tensor:
        x = vectors * self.spec.embedding_scale
        if self.positions is not None:
            return x + F.embedding(positions + FAIRSEQ_OFFSET, self.positions)
        if self.relative_bias is None:
            return x + F.embedding(positions, sinusoids(self.spec, x.device))
        return x

    def attention_bias(self, longest: int) -> Tensor | None:
        """T5's bias in the layout of `Sentences.bias`."""
        if self.relative_bias is None:
            return None
        reach = longest + self.prefix_length + 16  # The CPU kernels read up to 15 past the last key.
        buckets = relative_buckets(self.spec, reach, self.causal, self.relative_bias.device)
        return F.embedding(buckets, self.relative_bias).float().T.contiguous()

    def forward(
        self, ops: Ops, x: Tensor, own: Scope, cross: Scope | None = None, source: Source | None = None
    ) -> Tensor:
        dropout = self.spec.dropout * self.training
        if self.embedding_norm is not None:
            x = ops.norm(x, self.embedding_norm, residual=True)
        x = ops.dropout(x, dropout)
        if self.recompute and isinstance(own, Sentences) and own.bias is not None and own.bias.requires_grad:
            _ = own.mask  # Made outside the layers, since a layer must do the same work when it is recomputed.
        for layer in self.layers:
            if self.recompute and self.training:
                x = checkpoint(layer, ops, x, own, cross, source, use_reentrant=False)
            else:
                x = layer(ops, x, own, cross, source)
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
        # Under an adapter method, the learning copy of the rows that were added at the end of each table.
        self.new_rows = nn.ParameterDict()
        self.encoder = Stack(spec, decoder=False)
        self.decoder = Stack(spec, decoder=True)
        self.decoder_table = "target_embedding" if spec.target_vocab_size else "embedding"
        self.output_table = self.decoder_table if spec.tied_output else "output"

    @property
    def device(self) -> torch.device:
        return self.embedding.device

    @property
    def output_matrix(self) -> Tensor:
        return self.get_parameter(self.output_table)

    def settle_new_rows(self) -> None:
        """Write the new rows into their tables. Call it whenever they have changed."""
        for name, rows in self.new_rows.items():
            self.get_parameter(name).detach()[-len(rows) :] = rows.detach()

    def look_up(self, name: str, tokens: Tensor) -> Tensor:
        table = self.get_parameter(name)
        # Adding a few rows to a gradient that exists is far cheaper than making a table of zeros for them.
        vectors = F.embedding(tokens, table, sparse=table.grad is not None and table.is_cpu).float()
        if name not in self.new_rows or not torch.is_grad_enabled():
            return vectors
        places = tokens - (len(table) - len(self.new_rows[name]))
        return vectors.where(places[:, None] < 0, F.embedding(places.clamp(min=0), self.new_rows[name]))

    def encode(self, ops: Ops, source: Packed) -> Source:
        own = Sentences(source, source, bias=self.encoder.attention_bias(source.longest))
        x = self.encoder.embed(self.look_up("embedding", source.tokens), source.positions)
        return Source(self.encoder.forward(ops, x, own), source)

    def forward(self, ops: Ops, batch: Batch) -> Tensor:
        """(target tokens, width): the states from which each label is predicted."""
        target, source = batch.target, self.encode(ops, batch.source)
        own = Sentences(target, target, causal=True, bias=self.decoder.attention_bias(target.longest))
        x = self.decoder.embed(self.look_up(self.decoder_table, target.tokens), target.positions)
        return self.decoder.forward(ops, x, own, Sentences(target, batch.source), source)

    def logits(self, batch: Batch) -> Tensor:
        """(target tokens, vocabulary), in float32 and all at once: the reference for the faster paths."""
        states = self.forward(Ops(), batch) * self.spec.output_scale
        return F.linear(states, self.output_matrix.float(), self.logits_bias)
