"""Compile a CPU kernel's helpers only as far as LLVM's IR.

Numba would optimise each helper, with all that it calls, and make machine code of it, although it is only ever inlined.
That is nearly half of the time that a kernel takes to compile.
"""

from typing import Any

import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _Unbuilt(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _HelperCompiler(Compiler):
    def compile_extra(self, function: Any) -> Any:
        context = self.state.targetctx
        self.state.library, self.state.flags.no_compile = _Unbuilt(context.codegen(), function.__qualname__), True
        # A dispatcher files its code under a built-in function. Python never calls a helper's, so any new one will do.
        result = super().compile_extra(function)._replace(entry_point=object().__dir__)
        context.insert_user_function(result.entry_point, result.fndesc, [result.library])
        return result


#: These classes reach into Numba, so a release newer than they were tested with compiles helpers in its own way.
HELPER_COMPILER = _HelperCompiler if numba.version_info.short <= (0, 68) else Compiler
