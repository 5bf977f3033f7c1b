"""Seeded random kernels, which Python itself runs for the reference.

    python test/support/random_kernels.py 7          # Prints one.
    python test/support/random_kernels.py 0 1000     # Checks so many.

They use only operations that are exact, so every bit must agree. An index may be out of range, and
then the kernel must fail as Python does.
"""

import linecache
import random
import sys

import lamina
import numpy as np
from kernel_checks import assert_same, copies, in_python

ARRAYS = {"f": ("float32", 1), "g": ("float32", 2), "d": ("float64", 1), "k": ("int32", 1)}
ARRAYS |= {"m": ("int32", 2), "u": ("uint8", 1), "w": ("int64", 1)}
INTEGERS = ("int8", "uint8", "int16", "int32", "uint32", "int64", "uint64")
TYPES = (*INTEGERS, "float16", "float32", "float64")


class Generator:
    """A variable's name gives its type, so that no assignment changes one."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.lines, self.depth, self.count = [], 1, 0
        self.scalars = {"n": "int", "s": "float"}
        self.counters, self.vectors = [], []
        self.in_loop = False

    def chance(self, p):
        return self.random.random() < p

    def fresh(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    def line(self, text):
        self.lines.append("    " * self.depth + text)

    def small(self):
        return str(self.pick([-3, -2, -1, 0, 1, 1, 2, 2, 3, 5]))

    def whole(self, depth=2):
        """A Python integer, which stays small."""
        if depth == 0 or self.chance(0.3):
            names = [x for x, type in self.scalars.items() if type == "int"]
            return self.pick([self.small(), "len(f)", *names, *self.counters * 3])
        a, b = self.whole(depth - 1), self.whole(depth - 1)
        return self.pick(
            [
                f"({a} {self.pick('+-*&|^')} {b})",
                f"({a} {self.pick('+-')} {self.small()})",
                f"({a} {self.pick(['//', '%'])} {self.pick(['2', '3', '-4', f'({b} | 1)'])})",
                f"({a} {self.pick(['<<', '>>'])} {self.pick(['1', '2', f'({b} & 3)'])})",
                f"{self.pick(['min', 'max'])}({a}, {b})",
                f"{self.pick(['abs', '-', '~'])}({a})",
                f"({a} if {self.condition(depth - 1)} else {b})",
                f"int({self.element(self.pick('kum'), depth - 1)} % 9)",
            ]
        )

    def index(self, array, axis, depth=1):
        size = f"{array}.shape[{axis}]"
        if self.chance(0.03):
            return self.whole(depth)
        near = [f"{x} - {self.pick('012')}" for x in self.counters if self.chance(0.3)]
        wrapped = [f"{self.whole(depth)} % {size}", f"{self.whole(depth)} % (2 * {size}) - {size}"]
        return self.pick([self.small(), *wrapped, *self.counters * 2, *near])

    def element(self, array, depth=1):
        indices = [self.index(array, axis, depth) for axis in range(ARRAYS[array][1])]
        return f"{array}[{self.pick([', ', ', ', '][']).join(indices)}]"

    def number(self, depth=2):
        """One of NumPy's scalars, of any type."""
        if depth == 0 or self.chance(0.25):
            names = [x for x, type in self.scalars.items() if type in TYPES]
            return self.pick([*names, *(self.element(self.pick([*ARRAYS]), 0) for _ in range(2))])
        a, type = self.number(depth - 1), self.pick(TYPES)
        b = self.pick([self.number(depth - 1)] * 3 + ["3", "0.3", "s", f"({self.whole(1)} & 7)"])
        a, b = (a, b) if self.chance(0.7) else (b, a)
        other = self.typed(type, 0)
        return self.pick(
            [
                *[f"({a} {self.pick(['+', '-', '*', '/', '//', '%'])} {b})"] * 4,
                f"np.{self.pick(['maximum', 'minimum', 'subtract'])}({a}, {b})",
                f"{self.pick(['abs', '-', 'np.floor', 'np.square'])}({self.number(depth - 1)})",
                f"np.sqrt(abs({self.typed(self.pick(TYPES[-2:]), depth - 1)}))",
                self.bits(self.pick(INTEGERS), depth - 1),
                f"({self.typed(type, depth - 1)} if {self.condition(0)} else {other})",
                f"{self.pick(['min', 'max'])}({self.typed(type, depth - 1)}, {other})",
            ]
        )

    def bits(self, type, depth):
        a, b = self.typed(type, depth), self.pick([self.typed(type, 0), "1", "5"])
        other = type[1:] if type[0] == "u" else f"u{type}"
        return self.pick(
            [f"({a} {self.pick(['&', '|', '^', '<<', '>>'])} {b})", f"(~{a}).view(np.{other})"]
        )

    def typed(self, type, depth):
        if type in ("int", "float"):
            return (
                f"{self.whole(depth)} % 11 - 3" if type == "int" else f"float({self.number(depth)})"
            )
        if type not in INTEGERS:
            return f"np.{type}({self.number(depth)})"
        if self.chance(0.2):  # NumPy leaves a float that is out of range undefined.
            return f"np.{type}(np.fmin(abs(np.float64({self.number(depth)})), 100))"
        source = (
            self.bits(self.pick(INTEGERS), depth - 1)
            if depth
            else self.element(self.pick("kuwm"), 0)
        )
        return f"{source}.astype(np.{type})"

    def condition(self, depth=1):
        relation = self.pick(["<", "<=", ">", ">=", "==", "!="])
        if depth and self.chance(0.4):
            a, b = self.condition(depth - 1), self.condition(depth - 1)
            chain = f"{self.whole(0)} < {self.whole(1)} {relation} {self.whole(0)}"
            return self.pick([f"({a} and {b})", f"({a} or {b})", f"(not {a})", f"({chain})"])
        sides = (self.pick([self.whole, self.whole, self.number])(depth) for _ in range(2))
        return f"({next(sides)} {relation} {next(sides)})"

    def span(self):
        ends = (self.pick(["", "", self.small(), self.whole(1)]) for _ in range(2))
        return ":".join(ends) + self.pick(["", "", ":2", ":-1", ":-2"])

    def vector(self, depth=2):
        """An array of int32 that is as long as ``k``. Its sums are exact in any order."""
        if depth == 0 or self.chance(0.2):
            return self.pick(["k", "k[::-1]", f"m[{self.index('m', 0)}]", *self.vectors * 2])
        a, b = self.vector(depth - 1), self.vector(depth - 1)
        scalar = self.pick([f"({self.whole(1)} % 5)", self.typed("int32", 0), f"{b}.max()"])
        return self.pick(
            [
                f"({a} {self.pick('+-*^')} {self.pick([b, b, scalar])})",
                f"np.where({a} > {scalar}, {b}, -{a})",
                f"({a} @ (m.T @ m))",
                f"(m * {a}).{self.pick(['min(axis=0)', 'sum(axis=0).astype(np.int32)'])}",
                f"{a}[k % len(k)]",
                f"np.arange(len(k), dtype=np.int32) * {a}",
            ]
        )

    def block(self, statements, *, counter=None, is_loop=False):
        outer = dict(self.scalars), self.counters, list(self.vectors), self.in_loop
        self.counters, self.in_loop = (
            self.counters + [counter] * bool(counter),
            self.in_loop or is_loop,
        )
        self.depth += 1
        for _ in range(statements):
            self.statement()
        self.depth -= 1
        self.scalars, self.counters, self.vectors, self.in_loop = outer

    def statement(self):
        simple = [self.store] * 4 + [self.assign] * 4 + [self.on_arrays] * 2 + [self.leave]
        nested = [self.loop] * 4 + [self.branch] * 3 + [self.while_, self.parallel]
        self.pick(simple + nested * (self.depth < 4 and len(self.lines) < 20))()

    def store(self):
        array = self.pick([*ARRAYS])
        operator = self.pick(["=", "=", "+=", "-=", "*="])
        self.line(f"{self.element(array)} {operator} {self.typed(ARRAYS[array][0], 2)}")

    def assign(self):
        names = self.random.sample([*self.scalars], self.pick([1, 1, 2]))
        types = {name: self.scalars[name] for name in names}
        if self.chance(0.4):
            types = {self.fresh("x"): self.pick([*TYPES, "int", "int", "float"])}
        values = ", ".join(self.typed(type, 2) for type in types.values())
        self.line(f"{', '.join(types)} = {values}")
        self.scalars |= types

    def on_arrays(self):
        array, span, name = self.pick("fdku"), self.span(), self.fresh("v")
        kind = self.random.randrange(7)
        if kind == 0:
            self.line(f"{array}[{span}] = {array}[{span}][::-1] {self.pick('+-*')} 3")
        elif kind == 1:
            target = f"g[{span}, {self.index('g', 1)}]"
            self.line(f"{target} {self.pick(['=', '*='])} {self.typed('float32', 1)}")
        elif kind == 2:
            self.line(f"w[{self.index('w', 0)}] = ({self.vector()})[{span}].sum()")
        elif kind == 3:
            self.line(f"m[{self.index('m', 0)}] {self.pick(['=', '+='])} {self.vector()}")
        elif kind == 4 and self.vectors:
            target = self.pick([x + y for x in self.vectors for y in ("", f"[{self.small()}]")])
            self.line(f"{target} += {self.typed('int32', 1)}")
        else:
            name = self.pick([name, *self.vectors])
            self.line(f"{name} = {self.vector()} + 1")
            self.vectors.append(name)

    def leave(self):
        self.line(f"if {self.condition()}:")
        exits = ["break", "continue"] * 2 * self.in_loop
        self.line("    " + self.pick([*exits, f"return {self.typed('int', 1)}, s"]))

    def branch(self):
        keywords = ["if", *["elif"] * self.chance(0.2)]
        for head in [f"{x} {self.condition()}:" for x in keywords] + ["else:"] * self.chance(0.5):
            self.line(head)
            self.block(self.pick([1, 1, 2]))

    def loop(self):
        name, outer = self.fresh("i"), self.pick(["len(k)", *self.counters])
        ranges = [
            *["len(k)", "1, len(k) - 1", outer, f"{outer}, len(k)", "len(k) - 1, -1, -1"],
            f"{self.whole(1)} % 4, {self.whole(1)} % 7, {self.pick('123')}",
            f"{self.small()}, {self.whole(1)} % 7, {self.whole(1)} % 5 - 2 | 1",
            "k[0] % 3, u[1] % 6",
        ]
        self.line(f"for {name} in range({self.pick(ranges)}):")
        self.block(self.pick([1, 2, 3]), counter=name, is_loop=True)
        if self.chance(0.1):
            self.line("else:")
            self.block(1)

    def while_(self):
        name = self.fresh("i")
        self.line(f"{name} = -1")
        self.line(f"while {name} < 4 and ({name} < 1 or {self.condition()}):")
        self.line(f"    {name} += 1")
        self.block(self.pick([1, 2]), counter=name, is_loop=True)

    def parallel(self):
        """Its iterations write only ``out``, which nothing reads."""
        name, total = self.fresh("i"), self.fresh("x")
        if self.chance(0.4):
            self.line(f"for {name} in lamina.parallel(lamina.tiles(len(k), {self.pick('234')})):")
            self.line(f"    out[{name}] = ({self.vector()})[{name}] - m[:, {name}].max(axis=0)")
            return
        start, self.counters = self.typed("int32", 0), [*self.counters, name]
        self.line(f"{total} = {start}")
        self.line(f"for {name} in lamina.parallel(range(len(k))):")
        self.line(f"    out[{name}] = {self.number()}")
        term = self.typed("int32", 1)
        steps = [f"+= {term}", f"^= {term}", f"= max({total}, {term})"]
        self.line(f"    {total} {self.pick(steps)}")
        self.counters.pop()
        self.scalars[total] = "int32"


def random_kernel(seed):
    """Its source, and arguments for it."""
    generator, rng = Generator(seed), np.random.default_rng(seed)
    for _ in range(generator.pick([2, 3, 4])):
        generator.statement()
    for name, type in list(generator.scalars.items())[2:]:
        generator.line(
            f"{'w' if type in INTEGERS else 'd'}[{generator.small()}] += {name}"
            + ".astype(int)" * (type in INTEGERS)
        )
    for name in dict.fromkeys(generator.vectors):
        generator.line(f"k ^= {name}")
    source = "\n".join(
        [f"def main({', '.join(ARRAYS)}, out, n, s):", *generator.lines, "    return n, s\n"]
    )
    size = generator.pick([6, 7, 19])

    def array(dtype, rank):
        shape = (size + 1, size)[-rank:]
        whole = rng.integers(-9, 10, shape) * rng.choice([1, 1, 1, 29], shape)
        return (whole if dtype in INTEGERS else whole * rng.random(shape)).astype(dtype)

    arrays = [array(*x) for x in (*ARRAYS.values(), ("float64", 1))]
    return source, [*arrays, int(rng.integers(-4, 8)), float(rng.normal())]


def function_from(source, file, **names):
    """``main``, as a notebook would define it."""
    namespace = {"np": np, "lamina": lamina, **names}
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    exec(compile(source, file, "exec"), namespace)
    return namespace["main"]


def check(seed):
    """Says whether Python ran the kernel to its end."""
    source, args = random_kernel(seed)
    file = f"<kernel {seed}>"
    kernel, own = lamina.kernel(function_from(source, file)), copies(args)
    try:
        wanted = in_python(kernel.function, args)
    except (IndexError, ZeroDivisionError):
        try:
            kernel(*own)
        except lamina.InputError as error:
            assert file in str(error)
            return False
        raise AssertionError("Python fails, and the kernel does not") from None
    assert_same((kernel(*own), own), wanted)
    return True


if __name__ == "__main__":
    first, *end = map(int, sys.argv[1:])
    if not end:
        print(random_kernel(first)[0])
    for seed in range(first, *end) if end else ():
        try:
            check(seed)
        except Exception as error:
            print(seed, type(error).__name__, " ".join(str(error).split())[:300], flush=True)
