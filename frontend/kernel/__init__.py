"""Python functions on NumPy arrays, as upstream's loops with ``nn`` operations on their tiles.

``iterators`` and ``source`` do not import the compiler, so neither does a kernel from the cache.
"""
