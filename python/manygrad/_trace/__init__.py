"""Turning NumPy functions into kernels.

A function runs once on `Traced` arrays, which record an `Expr` with NumPy's own shapes. `lower` then works out what one
element of the result needs, as scalar steps, and those are what is compiled and cached.
"""

from . import functions as _functions  # noqa: F401  (It registers NumPy's functions.)
