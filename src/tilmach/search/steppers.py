"""Running the decoder for one step over a KV cache that is allocated once, and serves searches of any beam."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from tilmach.kernels.cpu.matmul import round_up
from tilmach.kernels.cpu.memory import aligned_bytes
from tilmach.kernels.gpu.graphs import Graphs
from tilmach.model.merged_kernel_ops import MergedKernelOps, Recorder
from tilmach.model.ops import Ops
from tilmach.model.packed import Framed, Packed, to_device
from tilmach.model.scope import Cached, Sentences
from tilmach.model.seq2seq import Attention, CrossAttention, Seq2Seq, Source
from tilmach.search.beams import Ints, Rows


class Capacity(NamedTuple):
    rows: int
    longest: int
    cells: int


def cell_shape(model: Seq2Seq) -> tuple[int, int]:
    """One token's share of the cache: layers, and the width of a key and a value."""
    decoder = model.spec.decoder
    return decoder.layers, 2 * decoder.heads * decoder.head_size


class Stepper(ABC):
    """Holds the cache and, on the same device, the tables that say who reads which cell of it."""

    cells: Tensor

    def __init__(self, model: Seq2Seq, ops: Ops, capacity: Capacity) -> None:
        self.model, self.ops, self.capacity = model, ops, capacity
        # The last line of each table, like the last cell, is for rows and tokens that only fill up a graph.
        shape = 2, capacity.rows + 1, capacity.longest + model.decoder.prefix_length
        self._ancestry, self._source_cells = tables = torch.zeros(shape, dtype=torch.int64, device=model.device)
        tables[:, -1] = capacity.cells
        self.row_table = np.zeros((len(Rows._fields), capacity.rows), np.int64)
        self.rows = Rows(*self.row_table)
        self._attentions = [module for module in model.decoder.modules() if isinstance(module, Attention)]
        self._bias = model.decoder.attention_bias(capacity.longest)

    def admit(self, slots: Ints, lines: Ints, sources: Sequence[Sequence[int]], cells: Ints) -> None:
        """Put the sources' keys and values, and any prefixes, in `cells`, where all beams read one copy."""
        length, device, packed = self.model.decoder.prefix_length, self.model.device, Packed.of(sources)
        counts = packed.lengths + 2 * length
        owners = np.repeat(np.arange(len(counts)), counts)
        places = np.arange(len(cells)) - (counts.cumsum() - counts)[owners] - length
        table_lines, columns, listed = to_device(np.stack([slots[owners], places, cells])[:, places >= 0], device)
        self._source_cells[table_lines, columns] = listed
        states = self._encode(packed, cells[places >= length])
        if not length:
            return
        own, cross = to_device(cells[places < length].reshape(-1, 2, length), device).unbind(1)
        self._ancestry[to_device(lines, device), :length] = own
        on_device = Packed.of(sources, device)
        for attention in self._attentions:
            if attention.prefix is not None:
                where = (cross if isinstance(attention, CrossAttention) else own).flatten()
                self.ops.store(attention.prefix(states, on_device).flatten(0, 1), self.cells[attention.depth], where)

    @abstractmethod
    def step(self, count: int) -> Tensor:
        """(count, width): the decoder's states for the first `count` of `rows`."""

    def _encode(self, sources: Packed, cells: Ints) -> Tensor:
        """`sources` are on the host."""
        tokens, where = to_device(np.stack([sources.tokens.numpy(), cells]), self.model.device)
        return self._store_source(self.ops, self.model.encode(self.ops, Packed(tokens, sources.lengths)), where)

    def _store_source(self, ops: Ops, source: Source, where: Tensor) -> Tensor:
        for attention in self._attentions:
            if isinstance(attention, CrossAttention):
                ops.store(ops.linear(source.states, attention.kv), self.cells[attention.depth], where)
        return source.states

    def _embed(self, rows: Tensor) -> Tensor:
        tokens, positions, *_ = rows
        return self.model.decoder.embed(self.model.look_up(self.model.decoder_table, tokens), positions)

    def _decode(self, ops: Ops, x: Tensor, rows: Tensor, ancestry: Tensor, source_cells: Tensor) -> Tensor:
        _, _, lengths, lines, _, slots, newest, source_lengths = rows
        own = Cached(self.cells, ancestry, lines, lengths, newest, self._bias)
        return self.model.decoder.forward(ops, x, own, Cached(self.cells, source_cells, slots, source_lengths))


def _inherit(ancestry: Any, rows: Any) -> None:
    """Give each row's line its parent's cells, then its own. Both are tensors, or both arrays."""
    _, _, lengths, lines, parents, _, newest, _ = rows
    ancestry[lines] = ancestry[parents]
    ancestry[lines, lengths - 1] = newest


class PlainStepper(Stepper):
    def __init__(self, model: Seq2Seq, ops: Ops, capacity: Capacity) -> None:
        super().__init__(model, ops, capacity)
        layers, width = cell_shape(model)
        self.cells = torch.empty(layers, capacity.cells + 1, width, dtype=ops.dtype, device=model.device)

    def step(self, count: int) -> Tensor:
        return self._run(to_device(self.row_table[:, :count], self.model.device), *self._longest(count))

    def _longest(self, count: int) -> list[int]:
        return [int(lengths[:count].max()) for lengths in (self.rows.lengths, self.rows.source_lengths)]

    def _run(self, rows: Tensor, own: int, source: int) -> Tensor:
        _inherit(ancestry := self._ancestry[:, :own], rows)
        return self._decode(self.ops, self._embed(rows), rows, ancestry, self._source_cells[:, :source])


class GraphStepper(PlainStepper):
    """One CUDA graph a step. Shapes are rounded up, so that a few graphs serve a whole job."""

    _length_step = 32

    def __init__(self, model: Seq2Seq, ops: Ops, capacity: Capacity) -> None:
        super().__init__(model, ops, capacity)
        self._graphs = Graphs[tuple[str | int, ...]](model.device)
        line, cell = capacity.rows, capacity.cells
        self._spare_row = np.array([0, 0, 1, line, line, line, cell, 1])

    def step(self, count: int) -> Tensor:
        rows = np.empty((len(self._spare_row), _graph_size(count)), np.int64)
        rows[:, :count], rows[:, count:] = self.row_table[:, :count], self._spare_row[:, None]
        lengths = [round_up(length, self._length_step) for length in self._longest(count)]
        return self._graphs.run(("step", len(rows.T), *lengths), rows, lambda rows: self._run(rows, *lengths))[:count]


class KernelGraphStepper(GraphStepper):
    """The kernels read only as far as each sentence's length, so lengths hardly matter, even to the encoder."""

    _length_step = 256

    def _encode(self, sources: Packed, cells: Ints) -> Tensor:
        count, size = len(cells), _graph_size(len(cells), per_doubling=1)
        sentences = max(size // 8, _graph_size(len(sources.lengths), per_doubling=1))
        frame = np.repeat([0, self.capacity.cells, count], [size, size, sentences + 1])
        frame[:count], frame[size : size + count] = sources.tokens.numpy(), cells
        frame[2 * size :][: len(sources.offsets)] = sources.offsets

        def encode(frame: Tensor) -> Tensor:
            tokens, where, starts = frame.split([size, size, sentences + 1])
            framed = Framed(tokens, np.full(sentences, self.capacity.longest), starts.int())
            return self._store_source(self.ops, self.model.encode(self.ops, framed), where)

        return self._graphs.run(("encode", size, sentences), frame, encode)[:count]


def _graph_size(count: int, per_doubling: int = 4) -> int:
    """Up to 128 rows, a GPU takes about as long for any number."""
    return 16 if count <= 16 else round_up(count, max(128, (1 << (count - 1).bit_length() - 1) // per_doubling))


class RecordedStepper(Stepper):
    """The CPU's counterpart of a graph: each stack's kernel calls, recorded once for any number of rows."""

    def __init__(self, model: Seq2Seq, ops: MergedKernelOps, capacity: Capacity) -> None:
        super().__init__(model, ops, capacity)
        layers, width = cell_shape(model)
        memory = aligned_bytes(2 * layers * capacity.cells * width, zeroed=False)
        self.cells = memory.view(torch.float16).view(layers, -1, width)
        self._rows = torch.from_numpy(self.row_table)
        self._x = torch.zeros(capacity.rows, model.spec.width)
        self._recorder = Recorder(ops.matrices)
        self._states = self._decode(self._recorder, self._x, self._rows, self._ancestry, self._source_cells)
        self._where = torch.empty(0)

    def _encode(self, sources: Packed, cells: Ints) -> Tensor:
        model, count = self.model, len(cells)
        if model.encoder.prefix_length:  # PyTorch puts prefixes in place, and its calls cannot be recorded.
            return super()._encode(sources, cells)
        if count > len(self._where):
            self._record_encoder(round_up(count, 1024))
        self._source_x[:count] = model.encoder.embed(model.look_up("embedding", sources.tokens), sources.positions)
        self._where.numpy()[:count], self._scope.keys.offsets[: len(sources.offsets)] = cells, sources.offsets
        self._encoder.program.run({len(self._where): count, len(self._scope.keys.lengths): len(sources.lengths)})
        return self._source_states[:count]

    def _record_encoder(self, tokens: int) -> None:
        self._where, self._source_x = torch.zeros(tokens, dtype=torch.int64), torch.zeros(tokens, self.model.spec.width)
        # One sentence more than tokens, so that the program can tell the two counts apart.
        frame, self._encoder = Packed(self._where, np.zeros(tokens + 1, np.int64)), Recorder(self._recorder.matrices)
        self._scope = Sentences(frame, frame, bias=self.model.encoder.attention_bias(self.capacity.longest))
        states = self.model.encoder.forward(self._encoder, self._source_x, self._scope)
        self._source_states = self._store_source(self._encoder, Source(states, frame), self._where)

    def step(self, count: int) -> Tensor:
        _inherit(self._ancestry.numpy()[:, : self.rows.lengths[:count].max()], self.row_table[:, :count])
        self._x[:count] = self._embed(self._rows[:, :count])
        self._recorder.program.run({self.capacity.rows: count})
        return self._states[:count]
