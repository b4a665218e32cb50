"""The stage in which misses leave L1 for the crossbar."""

from diffperf.engine import horizons
from diffperf.engine.arrays import NEVER, earliest, latest
from diffperf.engine.control import Pace, in_sms
from diffperf.engine.l1 import backpressure, miss_queue
from diffperf.engine.l1.cache import next_lookup_cycle
from diffperf.engine.program import Setup
from diffperf.engine.state import State
from diffperf.support.deferred import jnp

# For each SM that could issue instead, this many must wait for the stage to take another step.
_QUORUM = 0.25
_TURN_STEPS = 12


def send_misses(setup: Setup, state: State, pace: Pace) -> State:
    """Empty L1's banks up to the time at which another request could reach them."""
    machine, l1, queue, link = setup.machine, state.l1, state.accesses, state.crossbars.requests
    own, lookup = horizons.own_cycle(setup, state), next_lookup_cycle(setup, state)
    stuck = l1.blocked | ~l1.misses.has_room
    issue = latest(earliest(own, horizons.reply_cycle(setup, state)), state.pipelines.ldst_free)
    stuck, issue = pace.kept((stuck, issue))

    def plan(each: miss_queue.Sender) -> miss_queue.Choice:
        choice = miss_queue.choose(machine, each.queue, each.outgoing)
        known = backpressure.is_known(each.stages, queue, each.queue.passed(each.stages.served))
        handed_on = latest(issue, backpressure.pushback(each.stages, queue).until)
        fresh = jnp.where(known, handed_on + machine["l1.latency_cycles"], NEVER)
        until = jnp.where(stuck, NEVER, jnp.where(lookup < NEVER, lookup, fresh))
        return choice._replace(cycle=jnp.where(choice.cycle <= until, choice.cycle, NEVER))

    misses, outgoing, stages = pace.while_due(
        plan,
        lambda each, choice, due: in_sms(
            setup.shape, due, lambda own: miss_queue.step(machine, own, choice, due), each
        ),
        miss_queue.Sender(l1.misses, link.inputs, l1.stages),
        _TURN_STEPS,
        quorum=_QUORUM * horizons.issuing_sms(setup, state, own),
    )
    next_miss = pace.once(
        lambda _: miss_queue.choose(machine, misses, outgoing).cycle, l1.next_miss
    )
    return state._replace(
        l1=l1._replace(misses=misses, stages=stages, next_miss=next_miss),
        crossbars=state.crossbars._replace(requests=link._replace(inputs=outgoing)),
    )
