"""Seeded programs that update, share and swap tensors inside nested control flow.

They compute on small integers, so every result is exact.
"""

import random
from itertools import count

import numpy as np

SIZE = 4


def random_program(seed):
    """The text and its feeds."""
    return _Writer(random.Random(seed)).program()


class _Writer:
    def __init__(self, rng):
        self.rng, self.numbers, self.lines = rng, count(), []
        self.type = f"tensor<{rng.choice([SIZE, '?'])}xi32>"

    def program(self):
        t = self.type
        self.lines += [f"%k{n} = arith.constant {n} : index" for n in range(SIZE + 1)]
        results = self.block(["%a", "%b"], [f"%k{n}" for n in range(SIZE)], 3, 2, 0)
        head = f"func.func @main(%a: {t}, %b: {t}) -> ({t}, {t}) {{"
        text = "\n".join([head, *self.lines, f"return {self.typed(results)} }}"])
        data = np.random.default_rng(self.rng.getrandbits(32)).integers(-9, 9, (2, SIZE), "i4")
        return text, {"a": data[0], "b": data[1]}

    def name(self):
        return f"%v{next(self.numbers)}"

    def emit(self, text):
        self.lines.append(f"{(name := self.name())} = {text}")
        return name

    def types(self, values):
        return ", ".join(self.type for _ in values)

    def typed(self, values):
        return f"{', '.join(values)} : {self.types(values)}"

    def pick(self, tensors):
        """Mostly a recent one, so that many die."""
        return self.rng.choice(tensors[-self.rng.choice([1, 2, 3, len(tensors)]) :])

    def block(self, tensors, indices, steps, results, depth):
        tensors = list(tensors)
        plain = [
            self.insert,
            self.insert,
            self.add,
            self.reverse,
            self.slices,
            self.views,
            self.select,
        ]
        nested = [self.for_loop, self.while_loop, self.conditional, self.branches] * (depth < 3)
        for _ in range(self.rng.randint(depth == 0, steps + 2 * (depth == 0))):
            tensors += self.rng.choice(plain + nested)(tensors, indices, depth + 1)
        is_in_order = self.rng.random() < 0.5 and len(tensors) >= results
        return tensors[-results:] if is_in_order else [self.pick(tensors) for _ in range(results)]

    def element(self, tensors, indices):
        at = self.rng.choice(indices)
        return self.emit(f"tensor.extract {self.pick(tensors)}[{at}] : {self.type}")

    def flag(self, tensors, indices):
        x, y = (self.element(tensors, indices) for _ in range(2))
        return self.emit(f"arith.cmpi sle, {x}, {y} : i32")

    def insert(self, tensors, indices, depth):
        x = self.emit(
            f"arith.addi {self.element(tensors, indices)}, {self.element(tensors, indices)} : i32"
        )
        at = self.rng.choice(indices)
        return [self.emit(f"tensor.insert {x} into {self.pick(tensors)}[{at}] : {self.type}")]

    def add(self, tensors, indices, depth):
        return [self.emit(f"arith.subi {self.pick(tensors)}, {self.pick(tensors)} : {self.type}")]

    def select(self, tensors, indices, depth):
        flag, x, y = self.flag(tensors, indices), self.pick(tensors), self.pick(tensors)
        return [self.emit(f"arith.select {flag}, {x}, {y} : {self.type}")]

    def reverse(self, tensors, indices, depth):
        t, at, x, y = self.type, self.rng.choice(["i", "3 - i"]), self.name(), self.name()
        maps = f"affine_map<(i) -> ({at})>, affine_map<(i) -> (i)>"
        body = f"{(z := self.name())} = arith.addi {x}, {self.rng.choice([x, y])} : i32"
        return [
            self.emit(
                f'linalg.generic {{indexing_maps = [{maps}], iterator_types = ["parallel"]}} '
                f"ins({self.pick(tensors)} : {t}) outs({self.pick(tensors)} : {t}) {{\n"
                f"^bb0({x}: i32, {y}: i32): {body} linalg.yield {z} : i32 }} -> {t}"
            )
        ]

    def slices(self, tensors, indices, depth):
        t, (a, b) = self.type, (self.rng.randrange(3) for _ in range(2))
        part = self.emit(
            f"tensor.extract_slice {self.pick(tensors)}[{a}] [2] [1] : {t} to tensor<2xi32>"
        )
        whole = self.pick(tensors)
        return [
            self.emit(
                f"tensor.insert_slice {part} into {whole}[{b}] [2] [1] : tensor<2xi32> into {t}"
            )
        ]

    def views(self, tensors, indices, depth):
        other = "tensor<4xi32>" if "?" in self.type else "tensor<?xi32>"
        view = self.emit(f"tensor.cast {self.pick(tensors)} : {self.type} to {other}")
        return [self.emit(f"tensor.cast {view} : {other} to {self.type}")]

    def opened(self, count, text):
        name = self.name()
        self.lines.append(f"{name}:{count} = {text}")
        return [f"{name}#{n}" for n in range(count)]

    def states(self, tensors):
        states = [self.name() for _ in range(self.rng.randint(1, 3))]
        return states, ", ".join(f"{x} = {self.pick(tensors)}" for x in states)

    def for_loop(self, tensors, indices, depth):
        (states, given), i, trips = self.states(tensors), self.name(), self.rng.randrange(4)
        bounds = f"{i} = %k0 to %k{trips} step %k1"
        head = f"scf.for {bounds} iter_args({given}) -> ({self.types(states)}) {{"
        results = self.opened(len(states), head)
        following = self.block(tensors + states, [*indices, i], 3, len(states), depth)
        self.lines.append(f"scf.yield {self.typed(following)} }}")
        return results

    def while_loop(self, tensors, indices, depth):
        (states, given), i, j = self.states(tensors), self.name(), self.name()
        later = [self.name() for _ in range(self.rng.randint(1, 2))]
        types = f"(index, {self.types(states)}) -> (index, {self.types(later)})"
        results = self.opened(len(later) + 1, f"scf.while ({i} = %k0, {given}) : {types} {{")
        passed = self.block(tensors + states, indices, 1, len(later), depth)
        more = self.emit(f"arith.cmpi ult, {i}, %k{self.rng.randrange(3)} : index")
        self.lines.append(
            f"scf.condition({more}) {i}, {', '.join(passed)} : index, {self.types(later)}"
        )
        self.lines.append(f"}} do {{ ^bb0({j}: index, {self.arguments(later)}):")
        following = self.block(tensors + later, [*indices, j], 2, len(states), depth)
        k = self.emit(f"arith.addi {j}, %k1 : index")
        self.lines.append(f"scf.yield {k}, {', '.join(following)} : index, {self.types(states)} }}")
        return results[1:]

    def arguments(self, names):
        return ", ".join(f"{x}: {self.type}" for x in names)

    def conditional(self, tensors, indices, depth):
        count, flag = self.rng.randint(1, 2), self.flag(tensors, indices)
        results = self.opened(count, f"scf.if {flag} -> ({self.types(range(count))}) {{")
        for closing in ("} else {", "}"):
            given = self.block(tensors, indices, 2, count, depth)
            self.lines.append(f"scf.yield {self.typed(given)} {closing}")
        return results

    def branches(self, tensors, indices, depth):
        """A loop of two turns, whose body may skip a block."""
        head, body, side, join, done = (f"^b{next(self.numbers)}" for _ in range(5))
        i, x, y, t = self.name(), self.name(), self.name(), self.type
        results = self.opened(1, f"scf.execute_region -> {t} {{")
        tensors = tensors + self.block(tensors, indices, 1, 1, depth)
        self.lines.append(f"cf.br {head}(%k0, {self.pick(tensors)} : index, {t})")
        self.lines.append(f"{head}({i}: index, {x}: {t}):")
        more = self.emit(f"arith.cmpi ult, {i}, %k2 : index")
        self.lines.append(f"cf.cond_br {more}, {body}, {done} {body}:")
        inside = [*tensors, x, *self.block([*tensors, x], indices, 2, 1, depth)]
        flag = self.flag(inside, indices)
        self.lines.append(f"cf.cond_br {flag}, {side}, {join}({self.pick(inside)} : {t}) {side}:")
        (changed,) = self.block(inside, indices, 2, 1, depth)
        self.lines.append(f"cf.br {join}({changed} : {t}) {join}({y}: {t}):")
        j = self.emit(f"arith.addi {i}, %k1 : index")
        self.lines.append(f"cf.br {head}({j}, {self.pick([*inside, y])} : index, {t}) {done}:")
        self.lines.append(f"scf.yield {self.pick([*tensors, x])} : {t} }}")
        return results
