"""Kernels that only the engine calls. They check no arguments."""
