"""Decorators that compile functions with numba."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable)
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "reassoc"}}


def compile_kernel(function: Function) -> Function:
    """Compile on first use and cache the result on disk. The fastmath flags preserve NaN."""
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # neither the package nor the user's cache directory is writable
        return cast(Function, numba.njit(**_OPTIONS)(function))


def compile_subroutine(function: Function, **extra_options: bool) -> Function:
    """Compile a function that only kernels call. Omitting Python wrappers saves compile time."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, **_OPTIONS, **extra_options}
    return cast(Function, numba.njit(**options)(function))


def compile_inline(function: Function) -> Function:
    """Compile an inlined subroutine without reference counting. It must not allocate arrays."""
    # `_nrt` is private to numba. Without it, ARIMA's search was measured 12 to 25% slower.
    return compile_subroutine(function, _nrt=False, forceinline=True)
