"""The benchmark harness. `benches/run.py` is its command."""
