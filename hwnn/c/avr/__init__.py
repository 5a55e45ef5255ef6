"""The network as one AVR assembly routine.

No compiler touches it, so its size, stack and cycles are known by counting, at any -O level.
"""
