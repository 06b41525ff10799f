"""What this machine has: its processor, its best adapter, and the peers."""

import importlib
import importlib.metadata
import importlib.util
import json
import os
import platform
import re
from functools import cache
from pathlib import Path
from typing import Any

from .native import command

#: Each peer's package, and its name in tables.
PEERS = {"jax": "JAX", "drjit": "Dr.Jit", "torch": "torch.compile", "scipy": "SciPy", "optimistix": "optimistix"}


def peer(package: str) -> Any:
    """The harness's module for a peer, or `None` if the peer is not installed."""
    return importlib.util.find_spec(package) and importlib.import_module(f"{__package__}.peer_{package}")


@cache
def adapter() -> dict[str, Any] | None:
    """The one that the device `gpu` means."""
    return next((it for it in json.loads(command("devices", "--json")) if it["name"] != "cpu"), None)


def has_hardware_gpu() -> bool:
    found = adapter()
    return found is not None and not found["software"]


def devices() -> list[str]:
    """Those on which manygrad races its peers."""
    return ["cpu", "gpu"] if has_hardware_gpu() else ["cpu"]


def processor() -> str:
    info = Path("/proc/cpuinfo")
    text = info.read_text() if info.exists() else ""
    name = re.search(r"model name\s*: (.*)", text)
    vectors = [label for flag, label in [("avx512f", "AVX-512"), ("avx2", "AVX2")] if flag in text][:1]
    return ", ".join([name[1] if name else platform.processor(), f"{os.cpu_count()} threads", *vectors])


def describe() -> str:
    found = adapter()
    gpu = found and f"{found['name']}, {found['driver']}{', a software adapter' if found['software'] else ''}"
    have = [package for package in PEERS if importlib.util.find_spec(package)]
    versions = ", ".join(f"{package} {importlib.metadata.version(package)}" for package in have)
    lacks = ", ".join(package for package in PEERS if package not in have)
    return f"CPU: {processor()}. GPU: {gpu or 'none'}. Peers: {versions or 'none'}." + f" Not run: {lacks}." * bool(
        lacks
    )
