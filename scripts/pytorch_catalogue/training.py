"""Whole training steps: forward, backward and update, with PyTorch's own Adam in each of its forms."""

import copy
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch.optim.adam import adam

from pytorch_catalogue.saving import eager_values, save_case

_SETTINGS = {"beta1": 0.9, "beta2": 0.999, "lr": 0.01, "eps": 1e-8, "amsgrad": False, "maximize": False}
_DECAYS = {
    "adam": {"weight_decay": 0},
    "adam_l2": {"weight_decay": 0.1},
    "adamw": {"weight_decay": 0.1, "decoupled_weight_decay": True},
}
_FORMS = {
    "plain": {"foreach": False},
    "capturable": {"foreach": False, "capturable": True},
    "foreach": {"foreach": True},
    "foreach_capturable": {"foreach": True, "capturable": True},
    "fused": {"fused": True},
}


class Step(nn.Module):
    """The optimiser's state is that of a few steps into training."""

    def __init__(self, model: nn.Module, inputs: tuple[torch.Tensor, ...], options: dict[str, Any]) -> None:
        super().__init__()
        self.model = model.requires_grad_(False)
        self.options = options
        weights = list(model.parameters())
        self.m = nn.ParameterList(torch.randn_like(weight) * 0.1 for weight in weights).requires_grad_(False)
        self.v = nn.ParameterList(torch.rand_like(weight) * 0.1 for weight in weights).requires_grad_(False)
        self.t = nn.ParameterList(torch.tensor(3.0) for _ in weights).requires_grad_(False)

        def loss(weights: Any, buffers: Any, x: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
            return nn.functional.cross_entropy(torch.func.functional_call(model, (weights, buffers), x), labels)

        self.gradients = make_fx(torch.func.grad_and_value(loss))(*copy.deepcopy(self._state()), *inputs)

        if options.get("foreach") and not options.get("capturable"):
            self.update = make_fx(lambda *state: self._fourth_update(*state))(
                *(copy.deepcopy(weights) for _ in range(4))
            )

    def _fourth_update(self, *state: list[torch.Tensor]) -> None:
        """The plain `foreach` form works its bias correction out in Python, so a trace holds that of one step."""
        adam(*state, [], [torch.tensor(3.0) for _ in self.t], **self.options)

    def _state(self) -> tuple[dict[str, torch.Tensor], ...]:
        return dict(self.model.named_parameters()), dict(self.model.named_buffers())

    def forward(self, x: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        weights, buffers = self._state()
        gradients, loss = self.gradients(weights, buffers, x, labels)
        state = [*weights.values()], [*gradients.values()], [*self.m], [*self.v]
        if hasattr(self, "update"):
            self.update(*state)
            return loss
        # Outside a trace, PyTorch allows `capturable` only on a GPU. It changes no value.
        options = self.options if torch.compiler.is_compiling() else self.options | {"capturable": False}
        adam(*state, [], [*self.t], **options)
        return loss


def _perceptron() -> tuple[nn.Module, torch.Tensor]:
    return nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 4, bias=False)), torch.randn(6, 8)


def _convolutional() -> tuple[nn.Module, torch.Tensor]:
    features = nn.Conv2d(3, 4, 3, bias=False), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2)
    return nn.Sequential(*features, nn.Flatten(), nn.Linear(36, 4)), torch.randn(6, 3, 8, 8)


def _encoder() -> tuple[nn.Module, torch.Tensor]:
    layer = nn.TransformerEncoderLayer(8, 2, 16, dropout=0, batch_first=True)
    return nn.Sequential(nn.Embedding(10, 8), layer, nn.Flatten(), nn.Linear(40, 4)), torch.randint(10, (6, 5))


def _save(folder: Path, make: Callable[[], tuple[nn.Module, torch.Tensor]], options: dict[str, Any]) -> None:
    torch.manual_seed(0)
    model, x = make()
    inputs = x, torch.randint(4, (len(x),))
    step = Step(model, inputs, _SETTINGS | options)
    program = torch.export.export(copy.deepcopy(step), inputs)
    values = eager_values(step, program, inputs)
    fused = {"FusedAdam": len(step.m), "BNTrainingUpdate": int(make is _convolutional)}
    save_case(folder, program, [values], fused=fused)
    if not options.get("fused"):  # PyTorch cannot decompose that one
        save_case(folder.with_name(f"{folder.name}_core"), program.run_decompositions(), [values], fused=fused)


def exporters() -> Iterator[tuple[str, Callable[[Path], None]]]:
    """Each case's name, and what saves it in a folder."""
    for decay_name, decay in _DECAYS.items():
        for form_name, form in _FORMS.items():
            yield f"{decay_name}_{form_name}", partial(_save, make=_perceptron, options=decay | form)
    for make in (_convolutional, _encoder):
        yield f"adamw{make.__name__}", partial(_save, make=make, options=_DECAYS["adamw"] | _FORMS["capturable"])
