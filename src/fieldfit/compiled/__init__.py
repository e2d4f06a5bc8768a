"""What compiled code is built from: cached kernels and the records that they read."""

from fieldfit.compiled.kernels import compile_listener, helper, inlined, kernel, view
from fieldfit.compiled.records import Record
from fieldfit.compiled.width import widest_vectors

__all__ = ["Record", "compile_listener", "helper", "inlined", "kernel", "view", "widest_vectors"]
