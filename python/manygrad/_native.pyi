from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, final

from numpy.typing import NDArray

_Arrays: TypeAlias = dict[str, NDArray[Any]]
_Options: TypeAlias = dict[str, Any]
_Watch: TypeAlias = Callable[[int, int], object] | None
_Outcome: TypeAlias = tuple[dict[str, Any], str, int, list[str]]
_Difference: TypeAlias = tuple[bool, float, float, str, int, int, float, float]
_Parameter: TypeAlias = tuple[str, NDArray[Any] | None, str, NDArray[Any] | None, NDArray[Any] | None]
_Interval: TypeAlias = tuple[str, NDArray[Any], NDArray[Any]]

__all__ = ["STATUSES", "VERSION", "DeviceError", "Kernel", "Pullback", "SourceError", "adapters"]

VERSION: str
STATUSES: list[str]

class SourceError(ValueError): ...
class DeviceError(RuntimeError): ...

def adapters() -> list[dict[str, Any]]: ...

@final
class Pullback:
    def apply(self, cotangents: _Arrays) -> _Outcome: ...

@final
class Kernel:
    @staticmethod
    def wgsl(file: str, source: str, function: str | None, defines: Sequence[tuple[str, str]]) -> Kernel: ...
    @staticmethod
    def formula(formula: str) -> Kernel: ...
    @staticmethod
    def traced(
        file: str,
        inputs: Sequence[tuple[int, str, Sequence[int]]],
        steps: Sequence[tuple[int, str, Sequence[int], int, int | bytes]],
        shape: Sequence[int],
        value: Sequence[int],
    ) -> Kernel: ...
    def derivative(self, of: str, options: _Options) -> Kernel: ...
    @property
    def name(self) -> str: ...
    @property
    def inputs(self) -> list[tuple[str, str, list[int], bool]]: ...
    def run(
        self, of: str, inputs: _Arrays, more: _Arrays, order: int, options: _Options, watch: _Watch
    ) -> _Outcome: ...
    def pullback(self, inputs: _Arrays, options: _Options, watch: _Watch) -> tuple[Pullback, _Outcome]: ...
    def fit(
        self, data: NDArray[Any], parameters: Sequence[_Parameter], inputs: _Arrays, options: _Options, watch: _Watch
    ) -> _Outcome: ...
    def minimize(
        self,
        inputs: _Arrays,
        sample: Sequence[_Interval],
        bounds: Sequence[_Interval],
        options: _Options,
        watch: _Watch,
    ) -> _Outcome: ...
    def check(
        self, inputs: _Arrays, options: _Options, watch: _Watch
    ) -> tuple[_Outcome, int, _Difference, _Difference]: ...
    def trace(
        self, inputs: _Arrays, depth: int, trips: int, options: _Options
    ) -> tuple[dict[str, Any], str, list[str]]: ...
    def tape(self, options: _Options) -> tuple[int | None, list[tuple[int, str, int | None]]]: ...
    def bench(self, of: str, inputs: _Arrays, batch: int, options: _Options) -> tuple[float, float, float, str]: ...
    def emit(self, of: str, to: str, options: _Options) -> bytes: ...
    def emit_functions(self, of: str, options: _Options) -> str: ...
