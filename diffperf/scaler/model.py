"""The scaler as a Flax module: tune it to a kernel's baseline, then scale that to a design."""

from typing import Any, NamedTuple

import flax.linen as nn

from diffperf.engine.shape import SUBCORES
from diffperf.gpu import Gpu
from diffperf.scaler import smooth
from diffperf.scaler.anchor import PARTS, Profile
from diffperf.scaler.constants import CONSTANTS
from diffperf.scaler.contention import (
    Analysis,
    Overlap,
    Timing,
    condition,
    features,
    rough_cycles,
    timing_of,
)
from diffperf.scaler.demands import demands_of
from diffperf.scaler.geometry import geometry_of
from diffperf.scaler.hardware import Numbers
from diffperf.scaler.locality import locality_of
from diffperf.scaler.shares import rescaled, shares_of
from diffperf.support.array_types import Float
from diffperf.support.deferred import Array, jnp

_WIDTH, _DISTANCES, _OVERLAPS = 32, 4, len(Overlap._fields)


class Scaled(NamedTuple):
    parts: Float[Array, " parts"]  # the cycles of each of `anchor.PARTS`
    sectors: Float[Array, " 2"]  # of L2 and of DRAM
    slack: Array  # see `Geometry`
    condition: Float[Array, " condition"]


class _Tuning(NamedTuple):
    """The model of one kernel. It is the same for every design."""

    constants: dict[str, Array]
    overlap: Float[Array, "3 overlaps"]  # logits: always, with `lrr` and with `gto`
    seen: Float[Array, " seen"]  # of the baseline
    character: Float[Array, " width"]  # read from that


class _Corrector(nn.Module):
    width: int
    outputs: int

    @nn.compact
    def __call__(self, now: Float[Array, " condition"], kernel: Array) -> Float[Array, " outputs"]:
        """Logarithms of factors. Apart, the kernel's layer runs once for all designs."""
        hidden = nn.Dense(self.width, name="now")(now) + nn.Dense(self.width, False, name="kernel")(
            kernel
        )
        return nn.Dense(self.outputs, False, kernel_init=nn.initializers.zeros, name="out")(
            jnp.tanh(hidden)
        )


class _Outcome(NamedTuple):
    """Of one design. Only the changes of the last two from the baseline's are used."""

    analysis: Analysis
    timing: Timing
    condition: Float[Array, " condition"]
    cycles: Array  # corrected
    share_logs: Float[Array, " parts-1"]  # corrections of each part but `base`


class Scaler(nn.Module):
    """Predicts one kernel. Small networks correct its equations.

    One reads the baseline and sets the constants. Three read the condition of a design, and
    correct its overlap, its time and its stack.
    """

    def setup(self) -> None:
        zeros = nn.initializers.zeros
        self.logs = {name: self.param(name, zeros, ()) for name in CONSTANTS}
        self.overlap = nn.Dense(_OVERLAPS, kernel_init=zeros)
        self.reader = nn.Dense(_WIDTH)
        self.tuner = nn.Dense(len(CONSTANTS) + 3 * _OVERLAPS, False, kernel_init=zeros)
        self.distance = nn.Dense(_DISTANCES, False, kernel_init=nn.initializers.normal(0.3))
        self.of_overlap = _Corrector(_WIDTH, _OVERLAPS + 4)
        self.of_time, self.of_stack = _Corrector(_WIDTH // 2, 1), _Corrector(_WIDTH, len(PARTS) - 1)

    def __call__(
        self, kernel: Profile, baseline: Numbers, design: Numbers, temperature: Any
    ) -> Scaled:
        measured = _running_parts(kernel, baseline)
        tuning = self._tune(kernel, baseline)
        ratio, old, new = self._compare(tuning, baseline, kernel, kernel, design, temperature)
        base = kernel.instructions / (SUBCORES * design["sm.count"])
        stalled = jnp.maximum(measured.sum() * ratio - base, 0)
        shares = jnp.exp(new.share_logs - old.share_logs) * rescaled(
            measured[1:] / measured.sum(),
            shares_of(kernel, old.analysis, old.timing),
            shares_of(kernel, new.analysis, new.timing),
            tuning.constants["softening"],
        )
        stalls = (stalled * shares / shares.sum()).at[-1].add(_launch_cycles(kernel, design))
        _, geometry, traffic, _ = new.analysis
        sectors = traffic.fetched + kernel.uncached, traffic.dram_reads + traffic.dram_writes
        parts = jnp.concatenate([base[None], stalls])
        return Scaled(parts, jnp.array(sectors), geometry.slack, new.condition)

    def running_cycles(self, kernel: Profile, baseline: Numbers, design: Numbers) -> Array:
        """The sum of the parts without the launch delay, which is far quicker to compile."""
        share = self.edited_share(kernel, kernel, baseline, design)
        return share * _running_parts(kernel, baseline).sum()

    def edited_share(
        self, kernel: Profile, edited: Profile, baseline: Numbers, design: Numbers
    ) -> Array:
        """The time of `edited` on `design`, over that of `kernel` on the baseline."""
        return self._compare(self._tune(kernel, baseline), baseline, kernel, edited, design, 0.0)[0]

    def _compare(
        self,
        tuning: _Tuning,
        baseline: Numbers,
        kernel: Profile,
        edited: Profile,
        design: Numbers,
        temperature: Any,
    ) -> tuple[Array, _Outcome, _Outcome]:
        """The ratio of the new time to the old, and both outcomes."""
        before = _analyse(tuning.constants, kernel, baseline, baseline, temperature)
        after = _analyse(tuning.constants, edited, baseline, design, temperature)
        factors, error = self._calibrate(tuning, kernel, before, temperature)

        def outcome(kernel: Profile, analysis: Analysis) -> _Outcome:
            timing = self._time(tuning, kernel, analysis, factors, temperature)
            now = condition(kernel, analysis, timing.cycles, temperature)
            cycles = timing.cycles * jnp.exp(self.of_time(now, tuning.character)[0])
            return _Outcome(analysis, timing, now, cycles, self.of_stack(now, tuning.seen))

        old, new = outcome(kernel, before), outcome(edited, after)
        parts, c = _running_parts(kernel, baseline), tuning.constants
        # A baseline is partly luck, such as which SM got the last blocks. Other designs lack it.
        even = kernel.blocks / (baseline["sm.count"] * before.geometry.queued)
        idled = jnp.log(even / (1.001 - parts[-1] / parts.sum())) - before.demands.skew
        rivals = before.geometry.resident * kernel.block_warps - 1  # a lone warp runs no race
        luck = c["luck"] * error * rivals / (rivals + c["luck_warps"]) + c["luck_of_sms"] * idled
        squares = (self.distance(new.condition - old.condition) ** 2).sum()
        ratio = new.cycles / old.cycles * jnp.exp(-luck * squares / (1 + squares))
        floored = (
            smooth.norm(c["floor_power"], share, each.demands.least / parts.sum())
            for share, each in ((ratio, after), (1.0, before))
        )
        return next(floored) / next(floored), old, new

    def _tune(self, kernel: Profile, baseline: Numbers) -> _Tuning:
        parts = _running_parts(kernel, baseline)
        plain = _analyse(CONSTANTS, kernel, baseline, baseline, 0.0)
        now = condition(kernel, plain, parts.sum(), 0.0)
        seen = jnp.concatenate([now, kernel.observed, 2 * parts / parts.sum(), _traits(kernel)])
        character = jnp.tanh(self.reader(seen))
        logs, overlap = jnp.split(self.tuner(character), [len(CONSTANTS)])
        constants = {
            name: value * jnp.exp(self.logs[name] + logs[at])
            for at, (name, value) in enumerate(CONSTANTS.items())
        }
        return _Tuning(constants, overlap.reshape(3, -1), seen, character)

    def _time(
        self,
        tuning: _Tuning,
        kernel: Profile,
        analysis: Analysis,
        factors: Float[Array, " 4"],
        temperature: Any,
    ) -> Timing:
        order = jnp.array([1, analysis.design["sm.is_lrr"], analysis.design["sm.is_gto"]])
        logits = self.overlap(features(kernel, analysis, temperature)) + order @ tuning.overlap
        now = condition(kernel, analysis, rough_cycles(analysis), temperature)
        more, logs = jnp.split(self.of_overlap(now, tuning.character), [_OVERLAPS])
        overlap, factors = Overlap.of(logits + more), factors * jnp.exp(0.3 * logs)
        return timing_of(tuning.constants, kernel, analysis, overlap, factors, temperature)

    def _calibrate(
        self, tuning: _Tuning, kernel: Profile, baseline: Analysis, temperature: Any
    ) -> tuple[Float[Array, " 4"], Array]:
        """Lay the error on the baseline at the door of its bottleneck.

        It then fades on designs that something else limits, where a plain ratio would keep it.
        Returns the factors for `timing_of`, and the logarithm of the error.
        """
        timing = self._time(tuning, kernel, baseline, jnp.ones(4), temperature)
        weights = (jnp.array(timing[1:]) / timing.cycles) ** 3
        weights /= weights.sum()
        error = jnp.log(_running_parts(kernel, baseline.design).sum() / timing.cycles)
        logs, c = error * weights / (weights @ weights), tuning.constants
        blames = jnp.array([c[f"{x}_blame"] for x in ("latency", "core", "memory", "dram_latency")])
        return jnp.exp(blames * jnp.append(logs, logs[0])), error


def _analyse(
    constants: Numbers, kernel: Profile, baseline: Numbers, design: Numbers, temperature: Any
) -> Analysis:
    origin, geometry = (geometry_of(kernel, each, temperature) for each in (baseline, design))
    locality = locality_of(constants, kernel, design, geometry, baseline, origin, temperature)
    demands = demands_of(constants, kernel, design, baseline, geometry, locality, temperature)
    return Analysis(design, geometry, locality, demands)


class Trainable(nn.Module):
    """`Scaler` on a whole trace, as a function of the GPU. The parameters are the same."""

    scaler: Any  # an `AnchoredScaler`

    @nn.compact
    def __call__(self, gpu: Gpu, temperature: Any = 0.0) -> Any:
        params = {
            name: self.param(name, lambda _, start=start: start)
            for name, start in self.scaler.params.items()
        }
        return self.scaler(gpu, temperature, params=params)


def _running_parts(kernel: Profile, baseline: Numbers) -> Float[Array, " parts"]:
    return jnp.asarray(kernel.parts).at[-1].add(-_launch_cycles(kernel, baseline))


def _launch_cycles(kernel: Profile, design: Numbers) -> Array:
    return design["launch.kernel_cycles"] + design["launch.per_block_cycles"] * kernel.blocks


def _traits(kernel: Profile) -> Float[Array, " traits"]:
    """What no design changes."""
    sectors = kernel.loaded + kernel.uncached + 1
    warps = kernel.blocks * kernel.block_warps
    own = [
        kernel.merged / sectors,
        kernel.stored / sectors,
        kernel.bypassing / sectors,
        kernel.line_sectors / 4,
        kernel.subcore_skew,
        jnp.log(kernel.block_warps) / 2 - 1,
        jnp.log(kernel.instructions / warps) / 3 - 2,
        jnp.log(sectors / kernel.instructions + 0.01) / 3,
        jnp.sqrt(kernel.writebacks / kernel.instructions),
    ]
    return jnp.append(jnp.array(own), kernel.fitting_doublings)
