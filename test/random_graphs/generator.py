"""The graph of each seed."""

from contextlib import suppress

from xdsl.utils.exceptions import VerifyException

from . import motifs, primitives
from .case import Draft, Rejected, need

STEPS = primitives.STEPS | motifs.STEPS


def random_case(seed):
    d = Draft(seed)
    # Each graph favours some steps, which makes rare neighbours meet.
    weights = [weight * d.random.choice([0, 1, 1, 4]) + 0.1 for weight in STEPS.values()]
    wanted = len(d.pool) + d.random.randint(3, 12)
    while len(d.pool) < wanted:
        (step,) = d.random.choices(list(STEPS), weights) if d.pool else [primitives.source]
        d.graph.guards.clear()
        with suppress(Rejected, VerifyException):
            x = step(d)
            need(not d.graph.guards)
            d.pool.append(x)
    values = [x.value for x in d.pool]
    used = {operand for op in d.case(values).ops() for operand in op.operands}
    outputs = [value for value in values if value not in used][-3:] or values[-1:]
    while d.chance(0.25):
        outputs.append(d.random.choice(values))
    return d.case(outputs)
