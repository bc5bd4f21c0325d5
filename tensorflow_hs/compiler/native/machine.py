"""LLVM's text becomes code in this process, through llvmlite."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

from tensorflow_hs.compiler.native.cache import cached
from tensorflow_hs.compiler.native.isolation import isolated
from tensorflow_hs.errors import extra

with extra("fast"):
    import llvmlite.binding as llvm

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()

_CPU, _FEATURES = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
REGISTER_BYTES = 64 if "+avx512f" in _FEATURES else 32 if "+avx" in _FEATURES else 16
REGISTERS = 16 if "+sse2" in _FEATURES and REGISTER_BYTES < 64 else 32

_unused: list[Any] = []  # engines that the next job frees, since `__del__` may run on any thread


@dataclass(frozen=True)
class Loaded:
    """Machine code, which stays in memory as long as this does."""

    engine: Any
    addresses: dict[str, int]

    def address(self, name: str = "kernel") -> int:
        return self.addresses[name]

    def __del__(self, _put_aside: Callable[[Any], None] = _unused.append) -> None:  # globals may be gone at exit
        _put_aside(self.engine)


@lru_cache(maxsize=256)
def load(code: str) -> Loaded:
    """Compiles a module, or finds it in the cache."""
    return isolated(lambda: _load(code))


def _load(code: str) -> Loaded:
    while _unused:
        _unused.pop().close()
    llvm.check_jit_execution()
    key = f"{llvm.llvm_version_info} {llvm.get_process_triple()} {_CPU} {_FEATURES}\n{code}"
    # An engine owns its target, and this one only links, so it gets the plainest.
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target().create_target_machine(jit=True))
    engine.add_object_file(llvm.ObjectFileRef.from_data(cached(key, lambda: _compile(code))))
    engine.finalize_object()
    names = re.findall(r"^define (?!internal)[^@]*@([\w.]+)", code, re.MULTILINE)
    return Loaded(engine, {name: engine.get_function_address(name) for name in names})


def _target() -> Any:
    return llvm.Target.from_triple(llvm.get_process_triple())


@cache
def _host() -> Any:
    return _target().create_target_machine(cpu=_CPU, features=_FEATURES, opt=2, jit=True)


def _compile(code: str) -> bytes:
    # Kernels come vectorised and unrolled, so it is enough to move their locals into registers.
    with llvm.create_context() as context, llvm.parse_assembly(code, context) as module:
        module.triple, module.data_layout = _host().triple, str(_host().target_data)
        module.verify()
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.run(module, llvm.create_pass_builder(_host(), llvm.create_pipeline_tuning_options()))
        return bytes(_host().emit_object(module))
