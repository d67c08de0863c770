"""Which code decodes on which hardware, and how much of it at once."""

import math
import threading
from functools import cached_property

import torch
from torch import Tensor

from tilmach.model.hardware import Hardware
from tilmach.model.merged_kernel_ops import MergedKernelOps
from tilmach.model.ops import MergedOps, Ops
from tilmach.model.output import Int8OutputLayer, OutputLayer
from tilmach.model.packed import Batch
from tilmach.model.seq2seq import Seq2Seq
from tilmach.search.settings import MAX_BEAM
from tilmach.search.steppers import (
    Capacity,
    GraphStepper,
    KernelGraphStepper,
    PlainStepper,
    RecordedStepper,
    Stepper,
    cell_shape,
)

_HOST_CACHE_BYTES = 4 << 30
"""Only reserved: sentences use a small part of their worst case, and untouched pages cost nothing."""
_HOST_ROWS = 192
_SMALL_CELL = 1024
_GPU_ROWS = 2560
_LEAST_GPU_CELLS = 1 << 14


class Runtime:
    """A model's weights, read once and laid out for decoding. Make a new one after they change."""

    def __init__(
        self, model: Seq2Seq, hardware: Hardware, kept: Tensor | None = None, *, owns_model: bool = False
    ) -> None:
        """With `owns_model`, weights are freed as they are packed, and nothing else can use the model."""
        self.model, self.hardware = model, hardware
        self.busy = threading.Lock()
        self._stepper: Stepper | None = None
        self._most_cells = 0
        self.ops: Ops
        if hardware.precision == "int8" and hardware.runs_kernels(model.spec):
            self.ops = MergedKernelOps({}, frees_weights=owns_model)
            with torch.no_grad():  # A fixed text packs every matrix, and shows which of them get sparse inputs.
                text = [token % min(model.spec.vocab_size, model.spec.output_size) for token in range(100, 116)]
                model(self.ops, Batch.of([text], [text]))
            self.output: OutputLayer = Int8OutputLayer(model, self.ops.dtype, kept)
        elif hardware.runs_gpu_kernels:
            from tilmach.model.gpu_ops import GpuOutputLayer, MergedGpuOps

            self.ops, self.output = MergedGpuOps(hardware.dtype), GpuOutputLayer(model, hardware.dtype, kept)
        else:
            self.ops = MergedOps(hardware.dtype)
            self.output = OutputLayer(model, hardware.dtype, kept)
        self.encoder_tokens = {"cpu": 512, "cuda": 8192}.get(model.device.type, 4096)

    @cached_property
    def whole_output(self) -> OutputLayer:
        """For scoring given translations, whose tokens a trimmed vocabulary may lack."""
        return self.output if self.output.kept is None else type(self.output)(self.model, self.output.dtype)

    def slots(self, capacity: Capacity, beam: int) -> int:
        """How many sentences to search at once. On a CPU, more would push their sources out of its own cache."""
        return capacity.rows // (beam if self.model.device.type == "cuda" else max(beam, 2))

    def stepper(self, longest: int, least_cells: int, wanted_cells: int) -> Stepper:
        """`wanted_cells` would hold the whole job at once. A GPU's cache grows towards that, since it is paid for."""
        old = self._stepper and self._stepper.capacity
        if not old or old.cells < max(least_cells, min(wanted_cells, self._most_cells)):
            self._stepper = None
            capacity = self._capacity(longest, least_cells)
            self._most_cells = capacity.cells
            if self.model.device.type == "cuda":
                capacity = capacity._replace(cells=min(capacity.cells, max(_LEAST_GPU_CELLS, 2 * wanted_cells)))
                kind = KernelGraphStepper if self.hardware.runs_gpu_kernels else GraphStepper
                self._stepper = kind(self.model, self.ops, capacity)
            elif isinstance(self.ops, MergedKernelOps):
                self._stepper = RecordedStepper(self.model, self.ops, capacity)
            else:
                self._stepper = PlainStepper(self.model, self.ops, capacity)
        assert self._stepper is not None
        return self._stepper

    def _capacity(self, longest: int, least_cells: int) -> Capacity:
        device, rows, cache_bytes = self.model.device, _HOST_ROWS, _HOST_CACHE_BYTES
        if isinstance(self.ops, MergedKernelOps) and math.prod(cell_shape(self.model)) <= _SMALL_CELL:
            rows *= 4  # A small model's step is so short that Python's share of it counts.
        if device.type == "cuda":
            spare = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
            free = torch.cuda.mem_get_info(device)[0] + spare
            # Sampling, and picking the best without the kernels, hold a row's logits four times over in float32.
            most = _GPU_ROWS if self.hardware.runs_gpu_kernels else _GPU_ROWS // 2
            rows, cache_bytes = max(MAX_BEAM, min(most, free // 4 // (16 * self.output.width))), free // 3
        elif device.type == "mps":
            cache_bytes //= 4
        element = 2 if isinstance(self.ops, MergedKernelOps) else self.ops.dtype.itemsize
        affordable = cache_bytes // (math.prod(cell_shape(self.model)) * element)
        cells = max(least_cells, min(affordable, 2 * rows * longest))
        return Capacity(rows, longest, cells)
