"""Has PyTorch export cases, with its own results, for `check_pytorch.py`. Run it with a Python that has PyTorch.

    python scripts/export_pytorch_cases.py operators|architectures|programs|training|large FOLDER [NAME ...]

`operators` needs expecttest too, and `architectures` torchvision and transformers. Cases that exist are kept.
"""

import argparse
import logging
import warnings
from importlib import import_module
from pathlib import Path

import torch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kind", choices=["operators", "architectures", "programs", "training", "large"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="only these cases")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    warnings.simplefilter("ignore")
    logging.disable(logging.ERROR)
    for name, save in import_module(f"pytorch_catalogue.{arguments.kind}").exporters():
        folder = arguments.folder / name
        if (folder / "case.json").exists() or (arguments.names and name not in arguments.names):
            continue
        try:
            save(folder)
        except Exception as error:  # PyTorch cannot export everything that it can run
            print(f"not exported: {name}: {type(error).__name__}: {str(error).strip()[:160]!r}", flush=True)


if __name__ == "__main__":
    main()
