"""Writes `gkviewer/formats/pytorch/schemas.txt` from the installed PyTorch. Run it after adding a converter.

It lists every overload whose arguments its converter can take, and every view, since writes pass through those.
With `--verbose` it says why it leaves out other overloads of an operator that has a converter.
"""

import inspect
import re
import sys
from pathlib import Path

import torch

from gkviewer.formats import pytorch
from gkviewer.formats.pytorch.conversion import parameter_name
from gkviewer.formats.pytorch.converters import any_converter_for


def misfit(target: str, schema: torch.FunctionSchema) -> str | None:
    """Why the converter cannot be called with this overload's arguments."""
    found = any_converter_for(target)
    assert found is not None
    if "_foreach_" in target:
        return None
    names = {parameter_name(argument.name) for argument in schema.arguments}
    parameters = inspect.signature(found.function).parameters.values()
    lacking = [each.name for each in parameters if each.default is each.empty and each.name not in {*names, "call"}]
    return f"it has no {', '.join(lacking)}" if lacking else None


def is_wanted(schema: torch.FunctionSchema) -> bool:
    target = f"{schema.name.replace('::', '.')}.{schema.overload_name or 'default'}"
    text = str(schema)
    outs = [argument.name for argument in schema.arguments if argument.is_out]
    if not target.startswith("aten.") or outs not in ([], ["out"]) or re.search(r"Dimname|str\[|Dict", text):
        return False
    if not (torch._C._dispatch_has_kernel(text.partition("(")[0]) or target.startswith("aten.sym_")):
        return False  # it is one of TorchScript's own
    if outs and ("_foreach_" in target or torch.Tag.generated in _overload(target).tags):
        return False
    is_view = ") -> Tensor(a)" in text
    if any_converter_for(target) is None:
        return is_view
    if (reason := misfit(target, schema)) and "--verbose" in sys.argv:
        print(f"{target}: {reason}")
    return is_view or reason is None


def _overload(target: str) -> torch._ops.OpOverload:
    _, packet, overload = target.split(".")
    return getattr(getattr(torch.ops.aten, packet), overload)


def main() -> None:
    lines = {str(schema).removeprefix("aten::") for schema in torch._C._jit_get_all_schemas() if is_wanted(schema)}
    file = Path(pytorch.__file__).with_name("schemas.txt")
    file.write_text("".join(f"{line}\n" for line in sorted(lines)), encoding="utf-8")
    print(f"Wrote {len(lines):,} schemas of PyTorch {torch.__version__} to {file}")


if __name__ == "__main__":
    main()
