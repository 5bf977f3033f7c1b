"""What a model keeps from one call to the next: trained weights, moments, a random counter."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

import numpy as np

from ..core.training import INTERNAL, RANK
from ..errors import InputError, did_you_mean
from . import mpi
from .program import Variable
from .signature import Signature, TensorSpec, convert_input
from .system.interrupts import deferred_interrupts
from .system.memory import Memory
from .system.spool import Spool


class Store(Protocol):
    """Where one executor has its variables. Arrays are in the order in which they are held."""

    variables: Sequence[Variable]

    def read(self, variable: Variable) -> np.ndarray: ...

    def write(self, variable: Variable, value: np.ndarray) -> None: ...


class HostStore:
    def __init__(self, variables: Sequence[Variable], memory: Memory) -> None:
        self.variables, self._memory = variables, memory

    def read(self, variable: Variable) -> np.ndarray:
        return self._memory.array(variable.shape, variable.dtype, variable.offset).copy()

    def write(self, variable: Variable, value: np.ndarray) -> None:
        self._memory.array(variable.shape, variable.dtype, variable.offset)[...] = value


def without_values(variables: Sequence[Variable]) -> tuple[Variable, ...]:
    """Once a ``State`` has the first values, nothing else should keep them in memory."""
    return tuple(replace(variable, initial=None) for variable in variables)


def _spooled(values: Mapping[str, np.ndarray]) -> dict[str, Callable[[], memoryview]]:
    """What reads each one's bytes. Only ``reset`` needs a first value again."""
    spool, offset, readers = Spool(sum(x.nbytes for x in values.values())), 0, {}
    for name, value in values.items():
        spool.write(offset, np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
        readers[name] = partial(spool.read, offset, value.nbytes)
        offset += value.nbytes
    return readers


class State:
    """A model's variables by name, with the model's own axes.

    They live in the executor that ran last, and move when another takes over: that of a
    specialisation, or of the model compiled again.
    """

    def __init__(self, variables: Sequence[Variable], *, is_replica: bool) -> None:
        self.lock = threading.RLock()
        self._variables = {variable.name: variable for variable in without_values(variables)}
        self._store: Store | None = None
        self._held: dict[str, Variable] = {}
        self._idle = {x.name: x.shown(x.initial) for x in variables if x.initial is not None}
        """The values of those that are in no store, unless they are still zeros."""
        self._first = _spooled(self._idle)
        self._is_replica = self._must_join = is_replica

    @property
    def names(self) -> list[str]:
        return list(self._variables)

    def read(self, name: str) -> np.ndarray:
        """A copy."""
        with self.lock:
            value = self._value(name)
            return np.asarray(value, order="C") if name in self._held else value.copy()

    def zeros(self, name: str) -> np.ndarray:
        """A read-only view, with the variable's shape and type."""
        variable = self._variables[name]
        return variable.shown(variable.first_value)

    def write(self, name: str, value: np.ndarray) -> None:
        with self.lock:
            if self._store and (variable := self._held.get(name)):
                self._store.write(variable, variable.held(value))
            else:
                self._idle[name] = np.array(value, self._variables[name].dtype)

    def reset(self) -> None:
        with self.lock, deferred_interrupts():
            for name in self._variables:
                value = self.zeros(name)
                if read := self._first.get(name):
                    data = np.frombuffer(read(), value.dtype)
                    value = data.reshape(value.shape)
                if name in self._held or read:
                    self.write(name, value)
                else:
                    self._idle.pop(name, None)
            self._must_join = self._is_replica

    def checked(self, name: str, value: Any) -> np.ndarray:
        """``value`` as ``write`` takes it."""
        variable = self._variables[name]
        spec = TensorSpec(name, variable.shown_shape, variable.dtype)
        array = convert_input(spec, value)
        Signature((spec,), ()).bind_symbols([array.shape])
        return array

    def current(self, variables: Sequence[Variable]) -> tuple[Variable, ...]:
        """The same variables, but starting from the present values."""
        with self.lock:
            names = self._held.keys() | self._idle.keys()
            return tuple(
                replace(x, initial=x.held(self._value(x.name)) if x.name in names else None)
                for x in variables
            )

    def join_ranks(self) -> None:
        """Gives a replica the values of rank 0, the first time."""
        with self.lock:
            if self._must_join:
                world = mpi.world()
                for name in self._variables:
                    value = np.array(world.rank) if name == RANK else world.share(self.read(name))
                    self.write(name, value)
                self._must_join = False

    @contextmanager
    def lent_to(self, store: Store) -> Iterator[None]:
        """For one call at a time."""
        with self.lock:
            if store is not self._store:
                with deferred_interrupts():
                    self._move_to(store)
            self.join_ranks()
            yield

    def adopt(self, other: State) -> State:
        """Takes over from the unused state of another compilation, which may know of more."""
        with self.lock:
            if not self._variables:
                self._is_replica, self._must_join = other._is_replica, other._must_join
            for name, variable in other._variables.items():
                if name not in self._variables:
                    self._variables[name], self._idle[name] = variable, other._value(name)
                    if name in other._first:
                        self._first[name] = other._first[name]
        return self

    def _value(self, name: str) -> np.ndarray:
        """Not to be changed."""
        if self._store and (variable := self._held.get(name)):
            return variable.shown(self._store.read(variable))
        return self._idle.get(name, self.zeros(name))

    def _move_to(self, store: Store) -> None:
        held = {variable.name: variable for variable in store.variables}
        self._idle |= {name: self.read(name) for name in self._held if name not in held}
        for name, variable in held.items():
            store.write(variable, variable.held(self._value(name)))
        self._idle = {name: value for name, value in self._idle.items() if name not in held}
        self._store, self._held = store, held


class Weights(Mapping[str, np.ndarray]):
    """The variables that belong to the model: its weights, and the statistics of batch norms."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._names = dict.fromkeys(x for x in state.names if not x.startswith(INTERNAL))

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._names:
            raise KeyError(name)
        value = self._state.read(name)
        value.flags.writeable = False  # Changing the copy would silently change nothing.
        return value

    def __setitem__(self, name: str, value: Any) -> None:
        if name not in self._names:
            raise InputError(f"no weight '{name}' is trained{did_you_mean(name, self._names)}")
        self._state.write(name, self._state.checked(name, value))

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return f"Weights({list(self._names)})"
