"""From a batch's times to its rows: one for each trace and design, and one for each design."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from diffperf.explore.designs.sets import Batch, Columns
from diffperf.explore.options import checked_area, checked_energy
from diffperf.explore.sweep.ranking import Ranking
from diffperf.explore.times import SECTOR_KEYS, TIME_KEYS
from diffperf.explore.workload import Workload
from diffperf.gpu import Gpu
from diffperf.gpu.area import AreaModel
from diffperf.gpu.energy import EnergyModel, Events
from diffperf.support.array_types import Float


@dataclass(frozen=True)
class Rows:
    workload: Workload
    area: AreaModel
    energy: EnergyModel

    def areas(self, batch: Batch) -> Float[np.ndarray, " designs"]:
        return batch.map(lambda gpu: checked_area(self.area(gpu)), float)

    def of(self, batch: Batch, times: Iterator[Columns], ranking: Ranking) -> Iterator[pa.Table]:
        """Yield a batch's rows for each trace, and then rank its designs."""
        workload, areas, fields = self.workload, self.areas(batch), batch.fields()
        kept = []
        by_trace = zip(workload.traces, workload.doubts, workload.events, times, strict=True)
        for trace, doubts, events, columns in by_trace:
            joules = self._joules(batch, events, columns, areas)
            kept.append((columns["time_us"], joules, columns["expected_error"]))
            names = {"trace": pa.repeat(trace.name, len(batch)), "design": batch.names}
            stack = {key: columns[key] for key in TIME_KEYS if key not in SECTOR_KEYS}
            extrapolated = np.full(len(batch), trace.is_extrapolated)
            rough = batch.map(doubts.exist, bool) if trace.has_samples else extrapolated & False
            first = names | stack | {"extrapolated": extrapolated, "rough": rough} | fields
            last = {"area_mm2": areas, "simulated": columns["simulated"]} | _figures(*kept[-1])
            yield pa.table(first | last)
        times_us, joules, errors = np.transpose(kept, (1, 0, 2))
        total_us = workload.total(times_us)
        error = workload.total(times_us * (1 + errors)) / total_us - 1
        ranking.add(ranked(batch, areas, total_us, workload.total(joules), error))

    def _joules(
        self, batch: Batch, events: Events, times: Columns, areas: Float[np.ndarray, " designs"]
    ) -> Float[np.ndarray, " designs"]:
        def joules(gpu: Gpu, l2: np.ndarray, dram: np.ndarray, *rest: np.ndarray) -> np.ndarray:
            own = events._replace(l2_sectors=l2, dram_sectors=dram)
            return checked_energy(self.energy(gpu, own, *rest))

        return batch.map(joules, float, *(times[x] for x in (*SECTOR_KEYS, "time_us")), areas)


def ranked(
    batch: Batch, areas_mm2: np.ndarray, times_us: np.ndarray, *rest: np.ndarray
) -> pa.Table:
    """`rest` are the joules and the expected errors."""
    names = {"position": batch.positions, "design": batch.names}
    first = names | {"area_mm2": areas_mm2, "time_us": times_us} | batch.fields()
    return pa.table(first | _figures(times_us, *rest))


def _figures(times_us: np.ndarray, joules: np.ndarray, errors: np.ndarray) -> dict[str, pa.Array]:
    # An error is 0 only where the simulator ran, and more digits would not be true.
    errors = np.ceil(errors * 1e4) / 1e4
    return {
        "expected_error": pa.array(errors, mask=np.isnan(errors)),
        "energy_joules": pa.array(joules),
        "power_watts": pa.array(1e6 * joules / times_us),
    }
