import ctypes

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lamina.runtime.control import needs_flags, unroll
from lamina.runtime.model import Model
from lamina.runtime.program import Branch, Break, Kernel, Launch, Loop, Place, Region, Slot
from lamina.runtime.settings import RunSettings
from native_programs import INPUT, OUTPUT, N, program_of

FIRST_REGISTER = OUTPUT.region + 1


def note(number, place):
    """A step that tells the test its number, and where ``place`` lies in the input."""
    return (Launch("note", (INPUT, place), (number,), 1),)


def notes_of_a_call(commands, flags, exc_mode):
    notes = []
    addresses = ctypes.POINTER(ctypes.c_int64)

    @ctypes.CFUNCTYPE(ctypes.c_int32, addresses, addresses, *[ctypes.c_int64] * 3)
    def kernel(buffers, extents, scratch, first, last):
        notes.append((extents[0], buffers[1] - buffers[0]))
        return 0

    program = program_of({"note": Kernel(kernel)}, commands)
    Model(program, RunSettings(exc_mode=exc_mode))(np.array(flags, np.int64))
    return notes


def unrolled_notes(commands, flags):
    steps = unroll(commands, {"n": len(flags)}, lambda place: bool(flags[place.offset // 8]))
    launches = [launch for (launch,) in steps]
    assert all(launch.buffers[1].region < FIRST_REGISTER for launch in launches)
    return [(launch.extents[0], launch.buffers[1].offset) for launch in launches]


def test_a_backward_loop_breaks_and_keeps_its_count():
    counter, row, last = range(FIRST_REGISTER, FIRST_REGISTER + 3)
    body = Slot(row, INPUT, counter, N - 1, -1, N, 8), Break(Place(row)), note(1, Place(row, 4))
    commands = (
        Loop(counter, None, body),
        Slot(last, INPUT, counter, 0, 1, N, 8),
        note(2, Place(last)),
    )
    flags, expected = [1, 1, 0, 1, 1], [(1, 36), (1, 28), (2, 16)]
    assert notes_of_a_call(commands, flags, "sink") == unrolled_notes(commands, flags) == expected
    assert needs_flags(commands)
    assert not needs_flags([Loop(counter, N, (note(1, Place(Region.WEIGHTS)),))])


@st.composite
def programs(draw):
    registers = iter(range(FIRST_REGISTER, 1000))

    def block(depth, places, counters, *, is_body=False):
        commands, places, counters = [], list(places), list(counters)
        kinds = ["note"] + ["loop", "if"] * (depth < 3) + ["break"] * is_body
        for _ in range(draw(st.integers(0, 4))):
            place = draw(st.sampled_from(places))
            match draw(st.sampled_from(kinds + ["slot"] * 2 * bool(counters))):
                case "note":
                    commands.append(note(draw(st.integers(0, 99)), place))
                case "break":
                    commands.append(Break(place))
                case "if":
                    commands.append(
                        Branch(place, *(block(depth + 1, places, counters) for _ in "ab"))
                    )
                case "slot":
                    start, stride = draw(st.integers(-3, 3)), draw(st.sampled_from([1, -1]))
                    places.append(Place(next(registers)))
                    counter = draw(st.sampled_from(counters))
                    commands.append(Slot(places[-1].region, INPUT, counter, start, stride, N, 8))
                    commands.append(note(0, places[-1]))
                case "loop":
                    counters.append(counter := next(registers))
                    count = draw(st.sampled_from([0, 1, 2, N]))
                    commands.append(
                        Loop(counter, count, block(depth + 1, places, counters, is_body=True))
                    )
        return tuple(commands)

    return block(0, [INPUT, Place(INPUT.region, 8)], [])


@pytest.mark.parametrize("exc_mode", ["sink", "no_sink"])
@settings(max_examples=60)
@given(programs(), st.lists(st.integers(0, 1), min_size=2, max_size=4))
def test_jumps_run_the_steps_that_unrolling_gives(exc_mode, commands, flags):
    assert notes_of_a_call(commands, flags, exc_mode) == unrolled_notes(commands, flags)
