"""One copy of the weights that several models have in common.

Tensors are matched by content once each model is laid out for decoding. So every run decodes exactly as it does
alone, with its LoRA merged, and owns only what it changed.
"""

import mmap
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import IO

import torch
import xxhash
from torch import Tensor

from tilmach.kernels.cpu.matmul import PackedMatrix
from tilmach.kernels.cpu.memory import return_freed_memory
from tilmach.search.runtime import Runtime

_PAGE = 4096
_LARGE_TABLE_BYTES = 8 << 20


@dataclass
class _Original:
    holders: list[Tensor] = field(default_factory=list)
    """The tensors that all point at this one copy."""
    file: IO[bytes] | None = None


class WeightPool:
    """Add every model before any of them decodes, since a recorded decoder holds its weights' addresses."""

    def __init__(self) -> None:
        self._by_start: dict[object, list[_Original]] = {}

    def add(self, runtime: Runtime) -> None:
        for tensor in _tensors([*runtime.model.parameters(), vars(runtime.ops), vars(runtime.output)]):
            if tensor.nbytes >= _PAGE and tensor.dim() == 2 and tensor.is_contiguous():
                self._share(tensor)
        return_freed_memory()

    def close(self) -> None:
        """Let go of the files. Their mappings last as long as the models do."""
        for original in (original for alike in self._by_start.values() for original in alike):
            if original.file:
                original.file.close()
        self._by_start.clear()

    def _share(self, tensor: Tensor) -> None:
        start = xxhash.xxh3_64_intdigest(_bytes(tensor)[:_PAGE].cpu().numpy().data)
        alike = self._by_start.setdefault((tensor.device, tensor.dtype, tensor.shape[1], start), [])
        for original in alike:
            if torch.equal(_bytes(original.holders[0]), _bytes(tensor)):
                tensor.data = original.holders[0].data
                original.holders.append(tensor)
                return
        # A run that added letters has the base's tables with a few more rows, and they are half of some models.
        if alike and tensor.is_cpu and tensor.nbytes >= _LARGE_TABLE_BYTES:
            with suppress(OSError):  # With no room for the file, the run keeps its own copy.
                _share_pages(alike[0], tensor)
        alike.append(_Original([tensor]))


def _share_pages(original: _Original, tensor: Tensor) -> None:
    """Make both tensors copy-on-write views of one nameless file, so that only differing pages exist twice."""
    if original.file is None:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        file.write(_bytes(original.holders[0]).numpy().data)
        file.flush()
        original.file, view = file, _view(file, original.holders[0])
        for holder in original.holders:
            holder.data = view
    view = _view(original.file, tensor)
    for shared, own in zip(_bytes(view).split(16 * _PAGE), _bytes(tensor).split(16 * _PAGE), strict=True):
        if not torch.equal(shared, own):
            shared.copy_(own)
    tensor.data = view


def _view(file: IO[bytes], like: Tensor) -> Tensor:
    if file.seek(0, 2) < like.nbytes:
        file.truncate(like.nbytes)
    pages = mmap.mmap(file.fileno(), like.nbytes, access=mmap.ACCESS_COPY)
    return torch.frombuffer(pages, dtype=like.dtype).view(like.shape)


def _bytes(tensor: Tensor) -> Tensor:
    return tensor.detach().view(-1).view(torch.uint8)


def _tensors(holder: object) -> Iterator[Tensor]:
    if isinstance(holder, Tensor):
        yield holder
    elif isinstance(holder, PackedMatrix):
        # As views, they would keep their first memory alive wherever they pointed.
        holder.segments[:] = [segment.detach() for segment in holder.segments]
        yield from holder.segments
    elif isinstance(holder, dict | list | tuple):
        for item in holder.values() if isinstance(holder, dict) else holder:
            yield from _tensors(item)
