"""The output layer. It is as wide as the vocabulary, so it never holds a whole batch's logits."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from tilmach.kernels.cpu import vocabulary
from tilmach.kernels.cpu.matmul import PackedMatrix, quantize, room_for_integers, round_up, weight_gradient
from tilmach.kernels.cpu.memory import empty
from tilmach.kernels.cpu.program import Program, run, threads
from tilmach.model.seq2seq import Seq2Seq

_ALIGNMENT = 256
TOP_BLOCK = 128
_SPARE_SURVIVORS = 2
_ROUNDING = 0.5
"""More than 8 bits shift one logit against another."""


class Candidates(NamedTuple):
    logits: Tensor
    """(rows, count), descending."""
    columns: Tensor
    """(rows, count)"""
    normalisers: Tensor
    """(rows,): a logit minus this is a log-probability."""


def _gradient_of(weight: Tensor) -> Tensor:
    if weight.grad is None:
        weight.grad = torch.zeros_like(weight)
    return weight.grad


class OutputLayer:
    """The plain twin. With `kept`, column n stands for token `kept[n]` and other tokens have none."""

    def __init__(self, model: Seq2Seq, dtype: torch.dtype, kept: Tensor | None = None) -> None:
        self.model, self.dtype = model, dtype
        self.kept = None if kept is None else kept.to(model.device)
        self.size = model.spec.output_size if kept is None else len(kept)
        self.width = round_up(self.size, _ALIGNMENT)
        """Columns of logits. Those past `size` are minus infinity; odd widths make slow products."""
        bias = (
            torch.zeros(self.size, device=model.device) if model.logits_bias is None else self._rows(model.logits_bias)
        )
        self.bias = F.pad(bias.float(), (0, self.width - self.size), value=-torch.inf)
        self.chunk_rows = max(256, (1 << (25 if model.device.type == "cpu" else 28)) // self.width)
        self._gain = 1024 if dtype == torch.float16 else 1
        """On the logits' gradient, most of which would be too small for float16."""
        self._centre: Tensor | float = 0.0
        """Taken off every row in the backward pass. That changes nothing, since the logits' gradient sums to zero."""
        self._matrix = self.bias.new_empty(0)
        self.refresh()

    def _rows(self, table: Tensor) -> Tensor:
        return table.detach() if self.kept is None else table.detach()[self.kept]

    def refresh(self) -> None:
        """Take the model's current output matrix, into the place where a graph expects it."""
        if not len(self._matrix):
            self._matrix = self.bias.new_zeros(self.width, self.model.spec.width, dtype=self.dtype)
        self._matrix[: self.size] = self._rows(self.model.output_matrix)

    def prepare_gradient(self) -> None:
        """Make whatever the backward pass needs of the output matrix."""

    def columns_of(self, tokens: Tensor) -> Tensor:
        """The columns of tokens that are all kept."""
        return tokens if self.kept is None else torch.searchsorted(self.kept, tokens)

    def _scaled(self, states: Tensor) -> Tensor:
        return (states.detach() * self.model.spec.output_scale).to(self.dtype)

    def logits(self, states: Tensor) -> Tensor:
        """(rows, width)"""
        return F.linear(self._scaled(states), self._matrix, self.bias.to(self.dtype))

    def best(self, states: Tensor, count: int, bans: Tensor, margin: float) -> Candidates:
        """Each row's likeliest columns once `bans` (width,) is added. Those `margin` behind may be left out."""
        logits = self.logits(states)
        maxima, normalisers = self._summarise(logits, bans)
        # The best columns lie in the blocks with the best maxima, and sorting those is far less work.
        blocks = maxima.topk(min(count, maxima.shape[1]), sorted=False).indices
        columns = (blocks[..., None] * TOP_BLOCK + torch.arange(TOP_BLOCK, device=blocks.device)).flatten(1)
        values, places = (logits.gather(1, columns) + bans[columns]).topk(count)
        return Candidates(values, columns.gather(1, places), normalisers)

    def _summarise(self, logits: Tensor, bans: Tensor) -> tuple[Tensor, Tensor]:
        """Each block's best allowed logit, and each row's normaliser."""
        return (logits + bans).unflatten(1, (-1, TOP_BLOCK)).amax(2), logits.float().logsumexp(1)

    def losses(self, states: Tensor, labels: Tensor) -> Tensor:
        """(tokens,): each label's negative log-probability."""
        chunks = zip(states.split(self.chunk_rows), self.columns_of(labels).split(self.chunk_rows), strict=True)
        return torch.cat([self._loss_gradient(self._logits_for_scoring(x, y), y, 0.0)[0] for x, y in chunks])

    def _logits_for_scoring(self, states: Tensor, columns: Tensor) -> Tensor:
        return self.logits(states)

    @torch.no_grad()
    def gradient(
        self, states: Tensor, labels: Tensor, smoothing: float, weight: Tensor | float
    ) -> tuple[Tensor, Tensor]:
        """The summed plain loss, and the gradient for `states` of `weight` times the summed smoothed loss.

        Whatever learns of the output matrix gets its gradient here.
        """
        chunks = zip(states.split(self.chunk_rows), self.columns_of(labels).split(self.chunk_rows), strict=True)
        weight = weight / self._gain
        losses, gradients = zip(*(self._chunk_gradient(*chunk, smoothing, weight) for chunk in chunks), strict=True)
        return torch.cat(losses).sum(), torch.cat(gradients) * (weight * self.model.spec.output_scale)

    def _chunk_gradient(
        self, x: Tensor, columns: Tensor, smoothing: float, weight: Tensor | float
    ) -> tuple[Tensor, Tensor]:
        model, logits, scaled = self.model, self.logits(x), self._scaled(x)
        if model.output_table not in model.new_rows:
            losses, d_logits = self._loss_gradient(logits, columns, smoothing)
            if model.output_matrix.requires_grad:
                self._add_matrix_gradient(d_logits[:, : self.size], scaled * weight)
            return losses, self._states_gradient(d_logits).float()

        # The new rows are taken apart, so that the large frozen rest is prepared only once.
        new_rows = model.new_rows[model.output_table]
        new = slice(self.size - len(new_rows), self.size)
        logits[:, new] = F.linear(scaled.float(), new_rows, self.bias[new])
        losses, d_logits = self._loss_gradient(logits, columns, smoothing)
        d_new = d_logits[:, new].to(torch.float32, copy=True)
        _gradient_of(new_rows).addmm_(d_new.T, scaled.float() * weight)
        d_logits[:, new] = 0
        return losses, self._states_gradient(d_logits).float() + d_new @ (new_rows - self._centre)

    def _add_matrix_gradient(self, d_logits: Tensor, x: Tensor) -> None:
        gradient = _gradient_of(self.model.output_matrix)
        if self.kept is None:
            self._add_product(d_logits, x, gradient)
        else:
            self._add_product(d_logits, x, rows := gradient[self.kept])
            gradient[self.kept] = rows

    def _add_product(self, d_logits: Tensor, x: Tensor, gradient: Tensor) -> None:
        gradient += d_logits.T @ x

    def _loss_gradient(self, logits: Tensor, columns: Tensor, smoothing: float) -> tuple[Tensor, Tensor]:
        """Return the losses and the smoothed loss's gradient, which may overwrite `logits`."""
        log_probabilities, correct = logits.log_softmax(1, dtype=torch.float32), columns[:, None]
        losses = -log_probabilities.gather(1, correct)[:, 0]
        gradient = log_probabilities.exp_()
        gradient[:, : self.size] -= smoothing / self.size
        gradient.scatter_add_(1, correct, torch.full_like(losses[:, None], smoothing - 1))
        return losses, logits.copy_(gradient if self._gain == 1 else gradient.mul_(self._gain))

    def _states_gradient(self, d_logits: Tensor) -> Tensor:
        return d_logits @ self._matrix


class KernelOutputLayer(OutputLayer):
    """The loss and its gradient in one kernel."""

    def _loss_gradient(self, logits: Tensor, columns: Tensor, smoothing: float) -> tuple[Tensor, Tensor]:
        losses = torch.empty(len(logits))
        run(vocabulary.loss_gradient, len(logits), logits, self.size, columns, float(smoothing), losses)
        return losses, logits


class Int8OutputLayer(KernelOutputLayer):
    """The output matrix in 8 bits."""

    def refresh(self) -> None:
        self._matrix = self._rows(self.model.output_matrix)
        self._forwards = PackedMatrix.of(self._matrix)
        self._backwards: PackedMatrix | None = None

    def logits(self, states: Tensor) -> Tensor:
        logits, filled = empty(len(states), self.width, self.dtype), self._forwards.outputs
        self._forwards.apply(self._scaled(states), self.bias[:filled], logits[:, :filled])
        logits[:, filled:] = -torch.inf
        return logits

    def best(self, states: Tensor, count: int, bans: Tensor, margin: float) -> Candidates:
        """Screen the vocabulary in 8 bits, then score the survivors exactly."""
        (rows, width), parts, program = states.shape, threads(), Program()
        x, (panels,), survivors = self._scaled(states), self._forwards.segments, count + _SPARE_SURVIVORS
        lists = [torch.empty(rows, parts, survivors + 2, dtype=dtype) for dtype in (torch.float32, torch.int64)]
        best = empty(rows, survivors, torch.float32), empty(rows, survivors, torch.int64), torch.empty(rows)
        integers = quantize(program, x, width, room_for_integers(rows, width))
        product = integers, width, panels, self._forwards.outputs, self.bias
        program.add(vocabulary.scan_logits, rows, *product, bans, survivors, margin + _ROUNDING, *lists, parts=parts)
        program.add(vocabulary.merge_scans, rows, *lists, parts, survivors, *best)
        program.add(vocabulary.rescore, rows, x, width, self._matrix, self.bias, *best)
        program.run()
        return Candidates(best[0][:, :count], best[1][:, :count].contiguous(), best[2])

    def _logits_for_scoring(self, states: Tensor, columns: Tensor) -> Tensor:
        exact = (self._scaled(states) * self._matrix[columns]).sum(1) + self.bias[columns]
        return self.logits(states).scatter_(1, columns[:, None], exact[:, None].to(self.dtype))

    def prepare_gradient(self) -> None:
        # 8 bits round small probabilities to zero, so a row of the logits' gradient no longer sums to zero. With the
        # matrix as it is, that pushes every state along the mean embedding, until an odd token wins and loops.
        if not self._backwards:
            self._centre = self._matrix.mean(0)
            self._backwards = PackedMatrix.of((self._matrix - self._centre).T, _ALIGNMENT)

    def _states_gradient(self, d_logits: Tensor) -> Tensor:
        self.prepare_gradient()
        assert self._backwards is not None
        gradient = empty(len(d_logits), self._backwards.outputs, torch.float32)
        self._backwards.apply(d_logits, None, gradient)
        return gradient

    def _add_product(self, d_logits: Tensor, x: Tensor, gradient: Tensor) -> None:
        weight_gradient(d_logits, x, gradient, accumulate=True)
