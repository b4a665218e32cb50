"""A description's buffers and code in an emulated GPU."""

import numpy as np

from diffperf.capture.emulator.loader import Loader, needed_bytes
from diffperf.capture.emulator.memory import GlobalMemory, span_bytes
from diffperf.capture.emulator.program import Program
from diffperf.capture.launches.description import Launch
from diffperf.capture.launches.module import Module
from diffperf.capture.toolchain.shared_names import shared_names
from diffperf.support.array_types import Shaped
from diffperf.trace.array_names import ArrayNames


class Loaded:
    def __init__(self, module: Module) -> None:
        self._module, given = module, module.description.buffers
        size_bytes = sum(span_bytes(each.nbytes) for each in given.values())
        self.memory = GlobalMemory(np.zeros(size_bytes + needed_bytes(module.cubin), np.uint8))
        self.addresses = {name: self.memory.allocate(name, x.nbytes) for name, x in given.items()}
        buffers = list(self.memory.buffers)
        self.arrays: dict[str, Shaped[np.ndarray, "..."]] = {}  # views of the memory
        for name, array in given.items():
            data = self.memory.view(self.addresses[name], array.nbytes).data
            self.arrays[name] = np.ndarray(array.shape, array.dtype, data)
            self.arrays[name][...] = array
        source_name = module.description.source.name if module.is_from_source else ""
        self._loader = Loader(module.cubin, self.memory, source_name)
        variables = {each.name: each for each in self._loader.variables()}
        for symbol, values in module.symbol_contents():
            self.memory.view(variables[symbol.name].address, len(values))[:] = memoryview(values)
        self.names = ArrayNames([*buffers, *variables.values()], shared_names(module.text))

    def program(self, launch: Launch) -> Program:
        arguments = self._module.arguments(launch, self.addresses.__getitem__)
        name = self._module.symbol_name(launch)
        return self._loader.program(name, launch.grid, launch.block, launch.shared_bytes, arguments)
