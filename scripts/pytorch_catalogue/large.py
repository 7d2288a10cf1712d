"""A language model with 1 GB of weights, for `benchmark_window.py`. No results are saved."""

from collections.abc import Callable, Iterator
from pathlib import Path

import torch
import transformers

from pytorch_catalogue.architectures import import_torchvision
from pytorch_catalogue.saving import save_case


def _save(folder: Path) -> None:
    import_torchvision()  # before transformers tries to
    sizes = {"hidden_size": 1024, "intermediate_size": 2816, "num_hidden_layers": 16, "num_attention_heads": 16}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes, use_cache=False)).eval()
    save_case(folder, torch.export.export(model, (torch.randint(1000, (1, 128)),)), [])


def exporters() -> Iterator[tuple[str, Callable[[Path], None]]]:
    yield "llama", _save
