"""This machine's CPU, as LLVM sees it."""

import functools

import llvmlite.binding as llvm


@functools.cache
def host() -> tuple[str, ...]:
    """What machine code depends on."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    processor = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    return llvm.get_process_triple(), *processor, str(llvm.llvm_version_info)


def has_avx512() -> bool:
    return "+avx512f" in host()[2].split(",")


def target_machine(reloc: str = "pic", codemodel: str = "small") -> llvm.TargetMachine:
    triple, cpu, features, _ = host()
    target = llvm.Target.from_triple(triple)
    return target.create_target_machine(cpu, features, 2, reloc, codemodel, jit=True)
