"""A project's header, through ctypes."""

import ctypes
import re
from contextlib import contextmanager
from ctypes import Structure, c_char_p, c_int, c_int64, c_void_p

import numpy as np


class CallError(Exception):
    def __init__(self, status, message):
        super().__init__(message)
        self.status = status


class HostMemory:
    @contextmanager
    def holding(self, arrays):
        yield [None if array is None else array.ctypes.data for array in arrays]

    def read(self, address, shape, dtype):
        array = np.empty(shape, dtype)
        ctypes.memmove(array.ctypes.data, address, array.nbytes)
        return array


def pointers(addresses):
    return (c_void_p * len(addresses))(*addresses)


class Library:
    def __init__(self, path, memory=None):
        self.native, self.memory = ctypes.CDLL(str(path)), memory or HostMemory()
        self.name = path.stem.removeprefix("lib")
        header = path.with_name(f"{self.name}.h").read_text()
        found = re.findall(rf"#define {self.name.upper()}_(\w+) (\d+)", header)
        self.macros = {name: int(value) for name, value in found}

        class Tensor(Structure):
            _fields_ = (
                *(("name", c_char_p), ("dtype", c_char_p), ("rank", c_int)),
                ("shape", c_int64 * self.macros["MAX_RANK"]),
                *(("bytes", c_int64), ("data", c_void_p)),
            )

        self.inputs, self.outputs = (Tensor * self.macros[n] for n in ("INPUTS", "OUTPUTS"))
        self.function("create").restype = c_void_p
        self.function("error").restype = c_char_p
        self.model = None

    def function(self, name):
        return getattr(self.native, f"{self.name}_{name}")

    def call(self, name, *arguments):
        if status := self.function(name)(*arguments):
            raise CallError(status, self.function("error")().decode())

    def create(self, folder=None):
        self.model = c_void_p(self.function("create")(folder and bytes(folder)))
        if not self.model:
            raise CallError(None, self.function("error")().decode())
        return self

    def __enter__(self):
        return self.create()

    def __exit__(self, *_):
        self.function("destroy")(self.model)

    def dims(self, values):
        places = {name[4:]: n for name, n in self.macros.items() if name.startswith("DIM_")}
        return (c_int64 * len(places))(*(values[name] for name in sorted(places, key=places.get)))

    def run(self, feeds, **dims):
        inputs, outputs = self.inputs(), self.outputs()
        self.call("describe", self.dims(dims), inputs, outputs)
        given = (feeds.get(tensor.name.decode()) for tensor in inputs)
        arrays = [None if array is None else np.array(array, order="C") for array in given]
        with self.memory.holding(arrays) as addresses:
            self.call("run_allocating", self.model, self.dims(dims), pointers(addresses), outputs)
        results = [self.memory.read(x.data, x.shape[: x.rank], x.dtype.decode()) for x in outputs]
        for tensor in outputs:
            self.function("release")(c_void_p(tensor.data))
        return results

    def variable(self, name, shape):
        array = np.empty(shape, np.float32)
        self.call("get_variable", self.model, name.encode(), c_void_p(array.ctypes.data))
        return array
