"""From a jaxpr to machine code for this CPU."""

from collections.abc import Sequence

import llvmlite.binding as llvm
from jax.extend.core import ClosedJaxpr

from diffperf.compile.host import has_avx512, target_machine
from diffperf.compile.native.function import MachineCode
from diffperf.compile.native.graph import WIDTH
from diffperf.compile.native.handing import schedule
from diffperf.compile.native.llvm import module_text
from diffperf.compile.native.lowering import lower
from diffperf.compile.native.stages import stages_of


def vector_lanes() -> int:
    return WIDTH if has_avx512() else WIDTH // 2


def compile_program(program: ClosedJaxpr, donated: Sequence[bool]) -> MachineCode:
    """Inputs that are `donated` may be overwritten, and returned as outputs."""
    graph, results, outputs = lower(program, donated)
    text, scratch_bytes = module_text(schedule(stages_of(graph, results)), vector_lanes())
    target, module = target_machine(), llvm.parse_assembly(text)
    module.triple, module.data_layout = target.triple, str(target.target_data)
    module.verify()
    passes = llvm.create_new_module_pass_manager()
    passes.add_instruction_combine_pass()
    passes.run(module, llvm.create_pass_builder(target, llvm.create_pipeline_tuning_options()))
    # Operations are in a good order already and their addresses plain, and to improve on either
    # takes most of LLVM's time.
    for option in "-enable-misched=false", "-disable-lsr=true":
        llvm.set_option("diffperf", option)
    try:
        object_file = target.emit_object(module)
    finally:
        for option in "-enable-misched=true", "-disable-lsr=false":
            llvm.set_option("diffperf", option)
    return MachineCode(object_file, scratch_bytes, list(donated), outputs)
