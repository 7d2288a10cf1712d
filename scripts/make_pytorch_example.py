"""Writes the bundled PyTorch training step, by running its walk-through's script. It needs a Python with PyTorch."""

import contextlib
import runpy
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from pytorch_catalogue.saving import save_program

ROOT = Path(__file__).resolve().parents[1]


def main() -> None:
    page = (ROOT / "docs" / "walkthroughs" / "pytorch.md").read_text(encoding="utf-8")
    torch.manual_seed(0)
    with TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("step.py").write_text(page.partition("```python\n")[2].partition("```")[0], encoding="utf-8")
        runpy.run_path("step.py")
        save_program(torch.export.load("step.pt2"), ROOT / "resources" / "examples" / "convnet_train_adamw.pt2")


if __name__ == "__main__":
    main()
