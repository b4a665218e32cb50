"""Footprint and reuse of shared and device arrays, after GMProf. See `docs/kernels/memory.md`."""
