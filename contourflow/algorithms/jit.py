"""How hot loops are compiled."""

from collections.abc import Callable
from typing import TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., object])


def jit(function: Function) -> Function:
    """Compile on first use, and cache.

    Numba's cache does not notice a changed callee in another file, so a kernel may only call
    kernels of its own module. On a read-only install numba caches in the user's cache folder.
    """
    # No "nnan" or "ninf": kernels may meet infinities.
    relaxed = {"contract", "reassoc", "arcp", "nsz"}
    compile_ = njit(cache=True, nogil=True, error_model="numpy", fastmath=relaxed)
    return cast(Function, compile_(function))
