"""PyTorch's own objects, as a Python caller gives them. PyTorch is never imported unless the caller has done so."""

import copy
import io
import sys
from collections.abc import Mapping
from typing import Any

from gkviewer.ir.types import DType
from gkviewer.support.errors import GkError
from gkviewer.support.text import one_line


def _is_instance(given: object, module: str, name: str) -> bool:
    kind = getattr(sys.modules.get(module), name, None)
    return isinstance(kind, type) and isinstance(given, kind)


def is_exported_program(given: object) -> bool:
    return _is_instance(given, "torch.export", "ExportedProgram")


def is_module(given: object) -> bool:
    return _is_instance(given, "torch.nn", "Module")


def is_tensor(given: object) -> bool:
    return _is_instance(given, "torch", "Tensor")


def exported(module: Any, example_inputs: Any) -> Any:
    """The inputs are a tuple of arguments, a mapping of keyword arguments, or one argument."""
    is_named = isinstance(example_inputs, Mapping)
    arguments = tuple(example_inputs) if isinstance(example_inputs, tuple | list) else (example_inputs,)
    try:
        return sys.modules["torch"].export.export(module, *(((), dict(example_inputs)) if is_named else (arguments,)))
    except Exception as error:  # whatever the model's own code raises
        raise GkError(f"torch.export cannot export the {type(module).__name__}: {_summary(error)}") from error


def saved(program: Any) -> io.BytesIO:
    """The program as a `.pt2` file in memory, with whatever edits have been made to its graph."""
    from gkviewer.formats.pytorch.edited import exported_again, refreshed

    try:
        current = refreshed(program)
        try:
            return _written(current)
        except Exception:
            if current.example_inputs is None:
                raise
        return _written(exported_again(current))
    except Exception as error:  # PyTorch's serialiser has no one class of error
        raise GkError(f"PyTorch cannot save it: {_summary(error)}") from error


def _written(program: Any) -> io.BytesIO:
    """Its example inputs are left out, since not all can be saved."""
    bare = copy.copy(program)
    bare.example_inputs = None
    file = io.BytesIO()
    sys.modules["torch"].export.save(bare, file)
    return file


def as_array(given: Any) -> Any:
    """A tensor's elements as a NumPy array, from any device. Anything else is returned as it is."""
    if not is_tensor(given):
        return given
    torch = sys.modules["torch"]
    try:
        if given.dtype is torch.bfloat16:
            return given.detach().view(torch.int16).numpy(force=True).view(DType.BF16.numpy)
        return given.numpy(force=True)
    except (TypeError, RuntimeError) as error:
        raise GkError(f"a {given.dtype} tensor on {given.device} cannot be an input: {_summary(error)}") from error


def _summary(error: Exception) -> str:
    return one_line(f"{type(error).__name__}: {error}", 400)
