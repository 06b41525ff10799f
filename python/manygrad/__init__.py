"""Write a function once; get its gradient, Hessian, minimum or best fit for a million inputs at once, on any GPU.

>>> import manygrad as mg
>>> mg.Kernel("a * x**2").grad(a=3.0, x=[1.0, 2.0]).grad["x"]
array([ 6., 12.], dtype=float32)
"""

from ._curve_fit import OptimizeWarning, curve_fit
from ._kernel import Kernel, Pullback
from ._native import VERSION as __version__
from ._native import DeviceError, SourceError
from ._reports import Adapter, Bench, Call, Check, Difference, Tape, TapeLine, Trace, devices
from ._results import Group, Results, Status
from ._solve import fit, minimize
from ._trace.control import for_loop, if_else, stop_gradient, while_loop
from ._trace.expr import TraceError

__all__ = [
    "Adapter",
    "Bench",
    "Call",
    "Check",
    "DeviceError",
    "Difference",
    "Group",
    "Kernel",
    "OptimizeWarning",
    "Pullback",
    "Results",
    "SourceError",
    "Status",
    "Tape",
    "TapeLine",
    "Trace",
    "TraceError",
    "__version__",
    "curve_fit",
    "devices",
    "fit",
    "for_loop",
    "if_else",
    "minimize",
    "stop_gradient",
    "while_loop",
]
