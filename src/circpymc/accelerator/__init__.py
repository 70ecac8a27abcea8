"""Two fast ways to run the PyTensor graphs that `circpymc.models` writes.

Those graphs use only elementwise arithmetic on vectors, gathers, scatter-adds and sums. `program`
flattens one into a list of steps; `arrays` runs it in NumPy over many draws, with nothing to
compile, and `kernel` fuses it into a few vectorised Numba loops for the sampler.
"""
