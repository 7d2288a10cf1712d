"""Small programs for what no single operator shows: views, state, dynamic sizes, control flow and regions."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.ao.quantization.fx._decomposed
from torch import Tensor, nn
from torch.export import Dim
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional

from pytorch_catalogue.saving import eager_values, save_both_forms, save_case


class WritesThroughViews(nn.Module):
    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        y = x * 2
        early = y.t()[1:]
        before = y + 1
        y[1] += 10
        y[:, ::2].mul_(-1)
        y.view(-1)[-3:] = 7
        y.diagonal().add_(x[:, 0])
        y.chunk(2, dim=1)[1].sigmoid_()
        y.unbind(0)[2].sub_(early[0, 0].clone())
        y[y > 5] = 0.5
        y.unsqueeze(0).permute(2, 0, 1)[3].zero_()
        return y, early, before


class CopiesOrViews(nn.Module):
    """Whether reshape, contiguous and `to` share memory depends on strides and dtypes."""

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        y = x + 0
        y.reshape(-1).add_(1)
        y.t().reshape(-1).add_(10)
        y.contiguous().mul_(2)
        y.t().contiguous().mul_(20)
        y.to(torch.float32).sub_(3)
        y.to(torch.float64).sub_(30)
        y.detach()[0].neg_()
        y[:, :2].flatten().zero_()
        return y, y[1:].as_strided((2, 2), (1, 5))


class Cache(nn.Module):
    """Updates buffers and an input in place, and returns an old value."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("keys", torch.randn(4, 6))
        self.register_buffer("calls", torch.tensor(5))
        self.register_buffer("last", torch.randn(6), persistent=False)
        self.register_buffer("spare", torch.randn(6))

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        old = self.last.clone()
        self.keys.index_copy_(0, (self.calls % 4).view(1), x[:1])
        self.keys[0, :3] = x[1, 3:]
        self.calls += 1
        self.last.copy_(self.spare)
        self.spare.copy_(old)
        x.relu_()
        return old, x @ self.keys.t()


class SharedWeights(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Linear(6, 200)
        self.second = nn.Linear(6, 200)
        self.second.weight = self.first.weight
        self.turned = nn.Parameter(torch.randn(6, 200).t())
        self.gaps = nn.Parameter(torch.randn(5, 12)[1:, ::2])
        self.narrow = torch.randn(6).bfloat16()

    def forward(self, x: Tensor) -> Tensor:
        return (self.first(x) + self.second(x * self.narrow)) @ self.turned + self.gaps


class Branches(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layer = nn.Linear(6, 6)

    def forward(self, x: Tensor) -> Tensor:
        def nested(x: Tensor) -> tuple[Tensor, Tensor]:
            return torch.cond(x[0, 0] > 0, torch.sin, torch.cos, (x,)), x.sum(0)

        y, total = torch.cond(x.sum() > 0, lambda x: (self.layer(x), x.amax(0)), nested, (x,))
        return y + total


class Loops(nn.Module):
    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        from torch._higher_order_ops import map, scan, while_loop

        count, grown = while_loop(
            lambda n, y: y.abs().sum() < 500, lambda n, y: (n + 1, y * 2 + x), (x.new_zeros(()), x + 1)
        )
        last, sums = scan(lambda total, row: (total + row, total * row), x.new_ones(6), x)
        return count, grown, last, sums, map(lambda row, other: row * other.sum(), x, x + 1)


class Regions(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layer = nn.Linear(6, 6)
        self.register_buffer("average", torch.randn(6))

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        with torch.no_grad():
            self.average.lerp_(x.mean(0), 0.1)
            centred = x - self.average
        with torch.autocast("cpu", torch.bfloat16):
            low = torch.relu(self.layer(centred)) @ x.t()
            with torch.autocast("cpu", enabled=False):
                high = x @ x.t()
        return low, high


class OpenSizes(nn.Module):
    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        rows, columns = x.shape
        canvas = x.new_zeros(rows + 1, 2 * columns)
        canvas[1:, :columns] = x
        canvas[0] = torch.arange(2 * columns) / columns
        canvas.view(-1)[-1] = rows
        scores = (x @ x.t()).masked_fill(torch.ones(rows, rows, dtype=torch.bool).triu(1), -torch.inf)
        halves = x.repeat(2, 1).reshape(2, rows * columns)[:, : rows * columns // 2]
        return canvas, scores.softmax(-1) * rows**-0.5, halves, functional.pad(x, (0, -columns % 4)).var(1)


class DerivedSizes(nn.Module):
    def forward(self, x: Tensor, longer: Tensor, doubled: Tensor) -> Tensor:
        return x + longer[1:] + doubled.view(-1, 2).sum(1)


class SizesFromValues(nn.Module):
    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        count = (x > 0).sum().item()
        return x[x > 0].exp(), x.nonzero(), x[x[:, 0] < 0.5].sum(1), torch.arange(count) * 2, x * x.max().item()


class Layers(nn.Module):
    """Layers of torch.nn that OpInfo has no samples of."""

    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(6, 5, 2, batch_first=True, bidirectional=True)
        self.gru = nn.GRU(10, 4)
        self.rnn = nn.RNN(4, 4, nonlinearity="relu", bias=False)
        self.attention = nn.MultiheadAttention(4, 2)
        self.bags = nn.EmbeddingBag(7, 3, mode="mean")

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        y, (hidden, cell) = self.lstm(x.view(2, 2, 6))
        z, last = self.rnn(self.gru(y)[0])
        ids = x.argmax(1)
        return hidden, cell, last, *self.attention(z, z, z), self.bags(ids, torch.tensor([0, 1, 1]))


class Cells(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTMCell(6, 5)
        self.gru = nn.GRUCell(5, 5, bias=False)

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        hidden, cell = self.lstm(-x, self.lstm(x))
        return hidden, self.gru(hidden, cell)


class Quantised(nn.Module):
    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        steps = torch.ops.quantized_decomposed
        whole = 0.013, 3, -128, 127, torch.int8
        rows = x.abs().amax(1) / 100, torch.arange(4), 0, 0, 255, torch.uint8
        spread = x * torch.tensor([1e-3, 1, 30, 400, 1e3, 1e5])
        return (
            steps.dequantize_per_tensor(steps.quantize_per_tensor(x, *whole), *whole),
            steps.dequantize_per_channel(steps.quantize_per_channel(x, *rows), *rows),
            spread.to(torch.float8_e4m3fn).float(),
            spread.to(torch.float8_e5m2).float(),
            x.view(torch.int32),
        )


class OddHalves(nn.Module):
    """Products whose sizes are no multiple of 8."""

    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Linear(61, 45)
        self.second = nn.Linear(45, 29, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.second(torch.relu(self.first(x)))


class ComplexNumbers(nn.Module):
    """Rotary positions as Llama's reference code writes them, a spectral layer, and writes through complex views."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("turns", torch.randn(3, 4, dtype=torch.cfloat).t())
        self.modes = nn.Parameter(torch.randn(4, 2, dtype=torch.cfloat))

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        z = torch.view_as_complex(x.reshape(4, 3, 2))
        rotated = torch.view_as_real(z * self.turns[None]).flatten(-2)
        spectrum = torch.zeros(4, 4, dtype=torch.cfloat)
        spectrum[:, :2] = torch.einsum("ab,ab->ab", torch.fft.rfft2(x, norm="ortho")[:, :2], self.modes)
        y = torch.polar(x.abs(), x) * x + 1j
        y.imag[0] = 3
        self.turns.add_(z, alpha=2)
        quotients = (z.conj() / self.turns).exp() @ (z.log() ** torch.arange(3)).mT
        return rotated, torch.fft.irfft2(spectrum, s=(4, 7)), torch.fft.ifft(y, 5, 0).mean(-1), quotients, y.angle()


class Spectrogram(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return torch.stft(x.flatten(), 8, 3, 5, torch.arange(5.0), normalized=True, return_complex=True).abs()


class OpenViews(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        y = x.clone()
        y.unbind(1)[3].zero_()
        y.split([2, y.shape[0] - 2])[1].add_(1)
        y[:, :2].diagonal().fill_(4)
        return y


class Margins(nn.Module):
    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        y = x.flip(0).cos()
        signs = x[:, 0].sign()
        return (
            functional.triplet_margin_loss(x, y, x * y, swap=True),
            functional.cosine_embedding_loss(x, y, signs, margin=-0.5, reduction="none"),
            functional.margin_ranking_loss(x[:, 1], y[:, 1], signs, margin=0.2),
            functional.hinge_embedding_loss(x, y.sign()),
            functional.soft_margin_loss(x, y.sign(), reduction="sum"),
            functional.multi_margin_loss(x, y.argmax(1), p=2),
            functional.poisson_nll_loss(x, y.abs() * 3, full=True),
        )


class RarerLayers(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.table = nn.Embedding(6, 3, max_norm=1).requires_grad_(False)
        self.bilinear = nn.Bilinear(6, 3, 2)

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        channels = x.abs().amax(1) / 5, torch.arange(4, dtype=torch.int32), 0
        return (
            self.bilinear(x, self.table(x.argmax(1))),
            functional.affine_grid(x.view(4, 2, 3), [4, 1, 3, 2], align_corners=False),
            torch.fake_quantize_per_tensor_affine(x, 0.1, 2, -8, 7),
            torch.fake_quantize_per_channel_affine(x, *channels, -4, 3),
            x.clone().fill_diagonal_(9),
            torch.kron(x[:2], x[0, :3]),
            torch.block_diag(x[:2, :3], x[3], x[0, 0]),
            torch.linalg.matrix_norm(x.view(2, 2, 6)),
        )


class TracedGradients(nn.Module):
    """Tracing on a CPU gives operators that exporting does not."""

    def __init__(self) -> None:
        super().__init__()
        lstm = nn.LSTM(6, 3, batch_first=True, bidirectional=True).requires_grad_(False)

        def loss_of(x: Tensor) -> Tensor:
            return functional.prelu(lstm(x.view(1, 4, 6))[0][0], x[0]).square().sum()

        self.traced = make_fx(torch.func.grad_and_value(loss_of))(torch.randn(4, 6))

    def forward(self, x: Tensor) -> Any:
        return self.traced(x)


class FixedArguments(nn.Module):
    """Exporting fixes all but the tensors and `start`."""

    def forward(self, batch: dict[str, Any], mask: None, scale: float, start: int, y: Tensor) -> Tensor:
        return batch["ids"] * scale + batch["more"][0] - y[start : start + 3]


class Unknown(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        y = x + 1
        y[0].i0_()
        return torch.linalg.eigvals(y[:, :4]).abs() * 2


def _save(folder: Path, make: Callable[[], nn.Module], inputs: Callable[[], list[Any]], sizes: Any = None) -> None:
    torch.manual_seed(0)
    save_both_forms(folder, make(), inputs(), sizes)


def _save_as_exported(folder: Path, make: Callable[[], nn.Module], inputs: Callable[[], list[Any]], sizes: Any) -> None:
    """For a program whose dynamic sizes decomposing would fix."""
    module = make()
    input_sets = inputs()
    program = torch.export.export(module, input_sets[0], dynamic_shapes=sizes)
    save_case(folder, program, [eager_values(module, program, each) for each in input_sets])


def _matrices(*shapes: tuple[int, int]) -> list[tuple[Tensor]]:
    return [(torch.randn(shape),) for shape in shapes or [(4, 6)]]


def _of_each_sign() -> list[tuple[Tensor]]:
    x = torch.rand(4, 6)
    return [(x,), (-x,), (torch.where(x == x[0, 0], x, -x),)]


def exporters() -> Iterator[tuple[str, Callable[[Path], None]]]:
    """Each case's name, and what saves it in a folder."""
    plain = {
        "writes_through_views": WritesThroughViews,
        "copies_or_views": CopiesOrViews,
        "cache": Cache,
        "shared_weights": SharedWeights,
        "loops": Loops,
        "regions": Regions,
        "sizes_from_values": SizesFromValues,
        "layers": Layers,
        "cells": Cells,
        "quantised": Quantised,
        "complex_numbers": ComplexNumbers,
        "spectrogram": Spectrogram,
        "margins": Margins,
        "rarer_layers": RarerLayers,
        "traced_gradients": TracedGradients,
        "unknown": Unknown,
    }
    for name, make in plain.items():
        yield name, partial(_save, make=make, inputs=_matrices)
    yield "branches", partial(_save, make=Branches, inputs=_of_each_sign)
    rows_open = [{0: Dim.DYNAMIC}]
    yield "branches_dynamic", partial(_save, make=Branches, inputs=partial(_matrices, (4, 6), (7, 6)), sizes=rows_open)
    two_heights = partial(_matrices, (5, 6), (7, 6))
    yield "open_views", partial(_save_as_exported, make=OpenViews, inputs=two_heights, sizes=rows_open)
    arguments = [({"ids": torch.randn(3), "more": [torch.randn(3)]}, None, 2.5, at, torch.randn(9)) for at in (2, 4)]
    start_open = [{"ids": None, "more": [None]}, None, None, Dim.DYNAMIC, None]
    yield "fixed_arguments", partial(_save, make=FixedArguments, inputs=lambda: arguments, sizes=start_open)
    both_open = [{0: Dim.AUTO, 1: Dim.AUTO}]
    yield "open_sizes", partial(_save, make=OpenSizes, inputs=partial(_matrices, (3, 6), (5, 10)), sizes=both_open)
    length = Dim("length", min=2, max=100)
    related = [{0: length}, {0: length + 1}, {0: 2 * length}]
    vectors = [(torch.randn(n), torch.randn(n + 1), torch.randn(2 * n)) for n in (3, 5)]
    yield "derived_sizes", partial(_save, make=DerivedSizes, inputs=lambda: vectors, sizes=related)
    yield "odd_halves", partial(_save, make=lambda: OddHalves().half(), inputs=lambda: [(torch.randn(19, 61).half(),)])
