"""Thumb assembly for a whole network, counted in bytes and instructions as it is written.

The kernels speak in the idioms of `thumb.Thumb`, and a core with more instructions overrides those
that it can do better.
"""
