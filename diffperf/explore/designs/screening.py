"""Find the designs of a set that cannot be built, or that cannot run the traces."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from diffperf.explore.designs.sets import Batch, Designs
from diffperf.explore.workload import Workload
from diffperf.gpu import Gpu, check_gpu, flatten
from diffperf.gpu.checks import is_consistent
from diffperf.support.array_types import Bool
from diffperf.support.errors import InputError, ModelWarning


class Screen:
    """Refuses a listed design that is impossible, and leaves out a generated one."""

    def __init__(self, designs: Designs, workload: Workload) -> None:
        self.left_out = 0
        self._designs, self._workload = designs, workload
        if not designs.generated:
            everything = designs.batch(0, len(designs))
            if not (kept := self.possible(everything)).all():
                raise InputError(self._reason(everything, int(kept.argmin())))
        elif not any(self.possible(batch).any() for batch in designs.batches(4096)):
            reason = self._reason(designs.batch(0, 1), 0)
            raise InputError(f"every design is impossible, such as {reason}")

    def batches(self, size: int, span: range) -> Iterator[Batch]:
        """The possible designs in `span`. Once they are through, warns of the others."""
        first_reason = ""
        for batch in self._designs.batches(size, span):
            if not (kept := self.possible(batch)).all():
                self.left_out += int((~kept).sum())
                first_reason = first_reason or self._reason(batch, int(kept.argmin()))
            if kept.any():
                yield batch.where(kept)
        if self.left_out:
            message = (
                f"{self.left_out:,} of {len(span):,} designs are impossible and were"
                f" left out, such as {first_reason}"
            )
            warnings.warn(message, ModelWarning, stacklevel=2)

    def possible(self, batch: Batch) -> Bool[np.ndarray, " designs"]:
        return batch.map(lambda gpu: is_consistent(gpu) & self._holds_blocks(gpu), bool)

    def _holds_blocks(self, gpu: Gpu) -> Any:
        values, holds = flatten(gpu), True
        for key, least in self._workload.least_sizes(gpu).items():
            holds = holds & (values[key] >= least)
        return holds

    def _reason(self, batch: Batch, row: int) -> str:
        name = f"design {batch.names[row].as_py()}"
        try:
            check_gpu(batch.gpu(row))
            self._workload.check_fit(batch.gpu(row))
        except InputError as error:
            return f"{name}: {error}"
        return name
