"""Steps as the table that ``pool.ll`` runs, for one set of symbolic dimensions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ...core.index import Index, evaluator
from ..control import COMMIT, Control, flatten
from ..kernel import MIN_SCRATCH_BYTES
from ..program import Command, Launch, Step
from ..system.memory import address_of

_WORD = 8
_STEP_WORDS = 3
_LAUNCH_WORDS = 5
_CONTROL = -1  # In place of a step's tasks.
_SCRATCH_ALIGNMENT = 128  # Keeps each thread off its neighbour's pair of cache lines.


@dataclass(frozen=True, slots=True)
class Table:
    """The records that pool.ll and control.ll declare, and extents. Calls share it, unchanged."""

    words: np.ndarray
    steps: Sequence[Step | Control]
    addresses: range
    """Of the steps."""
    commit: int
    """The address of the step from which a call must run to its end, or else the end."""
    scratch_bytes: int
    needs_workers: bool

    def launch_at(self, address: int) -> Launch:
        return _launches(self.steps)[(address - self.addresses.stop) // (_LAUNCH_WORDS * _WORD)]

    def control_address(self, position: int) -> int:
        return int(self.words[position * _STEP_WORDS])


def _launches(steps: Sequence[Step | Control]) -> list[Launch]:
    return [launch for step in steps if not isinstance(step, Control) for launch in step]


class TableTemplate:
    """Lays the table out once, so that a new shape costs one evaluation per distinct expression."""

    def __init__(self, commands: Sequence[Command], addresses: Mapping[str, int]) -> None:
        steps = self._steps = flatten(commands)
        self._commit = next((n for n, step in enumerate(steps) if step is COMMIT), len(steps))
        launches = _launches(steps)
        scratch = {launch.scratch_bytes for launch in launches}
        self._forks = any(launch.forks for launch in launches)
        step_words: list[Index] = []
        launch_words: list[Index] = []
        data: list[Index] = []
        launches_start = len(steps) * _STEP_WORDS
        data_start = launches_start + len(launches) * _LAUNCH_WORDS
        pointers: list[int] = []  # The words that hold an offset into the table itself.
        for step in steps:
            pointers.append(len(step_words))
            if isinstance(step, Control):
                step_words += [(data_start + len(data)) * _WORD, _CONTROL, 0]
                data += step.words
                continue
            at = launches_start + len(launch_words)
            step_words += [at * _WORD, sum(x.tasks for x in step), sum(x.flops for x in step)]
            for launch in step:
                operands = (data_start + len(data)) * _WORD
                data += [word for place in launch.buffers for word in place]
                extents = (data_start + len(data)) * _WORD
                data += launch.extents
                kernel, count = addresses[launch.kernel], len(launch.buffers)
                launch_words += [kernel, launch.tasks, count, operands, extents]
                at += _LAUNCH_WORDS
                pointers += [at - 2, at - 1]
        words = step_words + launch_words + data
        self._pointers = np.array(pointers, np.intp)
        self._constants = np.array([w if isinstance(w, int) else 0 for w in words], np.int64)
        positions = [position for position, word in enumerate(words) if not isinstance(word, int)]
        numbers: dict[Index, int] = {}
        which = [numbers.setdefault(words[position], len(numbers)) for position in positions]
        self._open, self._which = np.array(positions, np.intp), np.array(which, np.intp)
        # A decoder has a new length, and so a new table, for each token.
        self._evaluate, self._count = evaluator([*numbers, *scratch]), len(numbers)

    def fill(self, symbols: Mapping[str, int]) -> Table:
        words = self._constants.copy()
        values = self._evaluate(symbols)
        words[self._open] = np.array(values[: self._count], np.int64)[self._which]
        start = address_of(words)
        words[self._pointers] += start
        scratch = max([MIN_SCRATCH_BYTES, *values[self._count :]])
        step_words = len(self._steps) * _STEP_WORDS
        return Table(
            words,
            self._steps,
            range(start, start + step_words * _WORD, _STEP_WORDS * _WORD),
            start + self._commit * _STEP_WORDS * _WORD,
            scratch + -scratch % _SCRATCH_ALIGNMENT,
            self._forks or bool((words[1:step_words:_STEP_WORDS] > 1).any()),
        )
