"""Puts the simulated driver under this process. Most of that waits until CuPy is imported, if it ever is."""

import ctypes
import os
import sys
from functools import cache, partial
from importlib.machinery import PathFinder

from tests.simulated_cuda import settings


class AfterImport:
    """A finder for `sys.meta_path`, which calls `action` with a module as soon as that has been imported."""

    def __init__(self, name, action):
        self._name = name
        self._action = action

    def find_spec(self, name, path, target=None):
        if name != self._name:
            return None
        spec = PathFinder.find_spec(name, path, target)
        if spec is not None:
            spec.loader.exec_module = partial(self._execute, spec.loader.exec_module)
        return spec

    def _execute(self, execute, module):
        execute(module)
        self._action(module)


def activate():
    # Once it is loaded, whoever opens libcuda.so.1 by name gets it, even on a machine that has a real one.
    driver = ctypes.CDLL(os.environ[settings.DRIVER_LIBRARY])
    sys.meta_path.insert(0, AfterImport("cupy", partial(_connect_cupy, driver)))


def _connect_cupy(driver, cupy):
    from cuda.bindings import cyruntime

    from tests.simulated_cuda import execution, redirection

    driver.simulation_set_callbacks(ctypes.byref(execution.CALLBACKS))
    execution.watch_compilations(cupy.cuda.nvrtc)
    # CuPy 14.2 has the CUDA runtime linked into it, and 14.3 calls the one in cuda-bindings.
    redirection.redirect(redirection.functions_in_library(cupy.cuda.runtime.__file__), driver)
    redirection.redirect(redirection.functions_in_cython_module(cyruntime), driver)
    _redirect_cublas_once_loaded(driver)


def _redirect_cublas_once_loaded(driver):
    """The real library is found in the real way, so an installation that lacks it fails here as it would on a card."""
    from cuda import pathfinder

    from tests.simulated_cuda import redirection

    load = pathfinder.load_nvidia_dynamic_lib

    @cache
    def load_and_redirect(name):
        library = load(name)
        if name in ("cublas", "cublasLt"):
            redirection.redirect(redirection.functions_in_library(library.abs_path, "--dynamic"), driver)
        return library

    pathfinder.load_nvidia_dynamic_lib = load_and_redirect
