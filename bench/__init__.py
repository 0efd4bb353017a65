"""Benchmarks beside peers, and the regression gate. Run each as `python -m bench.NAME [--tiny]`."""
