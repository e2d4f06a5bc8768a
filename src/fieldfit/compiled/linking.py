"""Keeping each kernel's copy of a helper to itself.

Numba links a helper into every caller and optimises it again there, but the copies share one name,
so the first to be loaded runs for all. As sums may be reordered, the copies round differently, and
a seed's draws would depend on what the process had compiled or run before.
"""

from typing import Any

from llvmlite import binding
from numba.core import codegen, compiler


class _Library(codegen.JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == binding.Linkage.linkonce_odr:
                function.linkage = binding.Linkage.internal
        super()._optimize_final_module()


class PrivateHelpers(compiler.Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)
