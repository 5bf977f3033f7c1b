"""Seeded random loop nests as MLIR text, with arguments that keep every access in bounds.

The generator knows the range of every index, so it writes the subscripts first, and then makes
each array just large enough. ``python test/support/random_nests.py SEED`` prints a program.
"""

import random
import sys
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np

DTYPES = {"f32": np.float32, "f64": np.float64, "i32": np.int32, "i64": np.int64}
INSTANCES = 40_000
"""The most iterations of any one innermost loop."""
SIZES = {
    2: [5, 16, 17, 31, 33, 47, 64, 65, 70, 100, 131],
    3: [3, 8, 13, 16, 17, 19, 25, 32, 33, 34, 37, 67],
    4: [3, 5, 8, 9, 11, 13, 14, 17, 33],
}
"""By the depth of the deepest nest."""


@dataclass(frozen=True)
class Program:
    text: str
    arguments: dict

    def fresh_arguments(self):
        """Copies, for one run to write."""
        return {name: x.copy() for name, x in self.arguments.items()}


def random_nest(seed):
    return _Generator(seed).program()


@dataclass(frozen=True)
class _Name:
    """A loop's counter or a size, with its least and greatest value."""

    text: str
    low: int
    high: int
    is_symbol: bool = False


@dataclass(frozen=True)
class _Index:
    """A linear expression, or its ``floordiv`` or ``mod`` by a constant."""

    terms: tuple = ()
    constant: int = 0
    division: tuple | None = None

    def __add__(self, other):
        other = other if isinstance(other, _Index) else _Index((), other)
        factors = dict(self.terms)
        for name, factor in other.terms:
            factors[name] = factors.get(name, 0) + factor
        return _Index(tuple(x for x in factors.items() if x[1]), self.constant + other.constant)

    def __mul__(self, by):
        return _Index(tuple((name, f * by) for name, f in self.terms), self.constant * by)

    def __sub__(self, other):
        return self + other * -1

    def range(self):
        ends = [sorted((name.low * f, name.high * f)) for name, f in self.terms]
        low, high = (self.constant + sum(x[side] for x in ends) for side in (0, 1))
        match self.division:
            case ("floordiv", by):
                return low // by, high // by
            case ("mod", by):
                return 0, by - 1
        return low, high

    def shifted(self):
        """So that it is never negative."""
        return self + max(-self.range()[0], 0)

    def text(self, spell):
        parts = [spell(name) + (f" * {f}" if f != 1 else "") for name, f in self.terms]
        parts += [str(self.constant)] * bool(self.constant or not parts)
        text = " + ".join(parts).replace("+ -", "- ")
        return "({}) {} {}".format(text, *self.division) if self.division else text


def _of(name):
    return _Index(((name, 1),))


def _bracketed(indices, separator, ends):
    """The inside of an affine map or set, and its operands."""
    names = dict.fromkeys(name for index in indices for name, _ in index.terms)

    def lists(prefix):
        dims, symbols = (
            ", ".join(prefix + x.text for x in names if x.is_symbol == kind) for kind in (0, 1)
        )
        return f"({dims})" + f"[{symbols}]" * bool(symbols)

    results = (x.text(lambda name: name.text) + end for x, end in zip(indices, ends, strict=True))
    return f"<{lists('')} {separator} ({', '.join(results)})>{lists('%')}"


@dataclass
class _Array:
    name: str
    extents: list
    is_dynamic: bool = False
    is_written: bool = True
    element: str = ""
    uses: list = field(default_factory=list)
    """Its subscripts so far, so that later ones can lie close by."""

    def type(self):
        """A placeholder, until the extents are known."""
        return f"<<{self.name}>>"

    def final_type(self):
        extents = "".join("?x" if self.is_dynamic else f"{n}x" for n in self.extents)
        return f"memref<{extents}{self.element}>"


class _Generator:
    def __init__(self, seed):
        self.seed, self.random = seed, random.Random(seed)
        self.pick = self.random.choice
        self.element = self.pick(["f32", "f32", "f64", "f64", "i32", "i64"])
        self.is_float, self.is_dynamic = self.element[0] == "f", self.chance(0.3)
        self.depth = self.pick([2, 2, 3, 3, 3, 4])
        self.symbols = []
        self.sizes = [self.size(name) for name in "nmp"[: self.pick([1, 2, 3])]]
        ranks = {"A": 2, "B": 2, "C": self.pick([2, 2, 3]), "x": 1, "y": 1, "R": 2, "S": 2, "w": 1}
        self.arrays = [
            _Array(name, [0] * rank, self.is_dynamic, name not in "RSw", self.element)
            for name, rank in ranks.items()
        ]
        self.locals, self.lines, self.count, self.indent = [], [], 0, 1
        self.counters, self.values = [], []
        self.trips, self.is_scf = 1, False

    def chance(self, probability):
        return self.random.random() < probability

    def size(self, name):
        value = self.pick([0, 1, 1, 2] if self.chance(0.07) else SIZES[self.depth])
        if not self.is_dynamic:
            return _Index((), value)
        self.symbols.append(symbol := _Name(name, value, value, is_symbol=True))
        return _of(symbol)

    def program(self):
        for _ in range(self.pick([1, 1, 2, 2, 3])):
            self.is_scf = self.chance(0.2)
            self.pick([self.nest, self.nest, self.nest, self.product, self.stencil])()
        arrays = [x for x in self.arrays if x.uses]
        numbers = np.random.default_rng(self.seed)
        arguments = {x.name: self.data(numbers, x.extents) for x in arrays}
        arguments["alpha"] = self.data(numbers, ())[()]
        parameters = [f"%{x.name}: {x.type()}" for x in arrays] + [f"%alpha: {self.element}"]
        head = []
        for symbol in self.symbols:
            if array := next((x for x in arrays if symbol.low in x.extents), None):
                axis = f"%{symbol.text}_axis"
                head += [
                    f"  {axis} = arith.constant {array.extents.index(symbol.low)} : index",
                    f"  %{symbol.text} = memref.dim %{array.name}, {axis} : {array.type()}",
                ]
            else:
                parameters.append(f"%{symbol.text}: index")
                arguments[symbol.text] = np.int64(symbol.low)
        signature = f"func.func @main({', '.join(parameters)}) {{"
        text = "\n".join([signature, *head, *self.lines, "  return", "}\n"])
        for array in (*arrays, *self.locals):
            text = text.replace(array.type(), array.final_type())
        return Program(text, arguments)

    def data(self, numbers, shape):
        drawn = numbers.uniform(-1, 1, shape) if self.is_float else numbers.integers(-9, 10, shape)
        return np.asarray(drawn, DTYPES[self.element])

    # Text

    def line(self, text):
        self.lines.append("  " * self.indent + text)

    def fresh(self, prefix):
        self.count += 1
        return f"{prefix}{self.count}"

    def value(self, text):
        self.line(f"{(name := self.fresh('%v'))} = {text}")
        return name

    @contextmanager
    def region(self, head):
        self.line(f"{head} {{")
        values, self.indent = [*self.values], self.indent + 1
        yield
        self.values, self.indent = values, self.indent - 1
        self.line("}")

    def computed(self, index):
        """By ``arith``."""

        def constant(n):
            return self.value(f"arith.constant {n} : index")

        total = constant(index.constant) if index.constant or not index.terms else None
        for name, factor in index.terms:
            term = f"%{name.text}"
            if factor != 1:
                term = self.value(f"arith.muli {term}, {constant(factor)} : index")
            total = self.value(f"arith.addi {total}, {term} : index") if total else term
        if index.division:
            name = {"floordiv": "divsi", "mod": "remsi"}[index.division[0]]
            total = self.value(f"arith.{name} {total}, {constant(index.division[1])} : index")
        return total

    # Loops and conditions

    def bound(self, options, extreme):
        if self.is_scf:
            first, *others = map(self.computed, options)
            for other in others:
                first = self.value(f"arith.{extreme}si {first}, {other} : index")
            return first
        if len(options) == 1 and not options[0].terms:
            return str(options[0].constant)
        prefix = f"{extreme} " * (len(options) > 1)
        return f"{prefix}affine_map{_bracketed(options, '->', [''] * len(options))}"

    def fitting_size(self):
        room = INSTANCES // max(self.trips, 1)
        fitting = [x for x in self.sizes if x.range()[1] <= room]
        return self.pick(fitting) if fitting else _Index((), min(room, self.pick([2, 3, 4])))

    def bounds(self, triangular=0.3):
        size, zero = self.fitting_size(), _Index()
        lows, highs = [zero + self.pick([0, 0, 0, 1, 2])], [size - self.pick([0, 0, 0, 1])]
        if self.counters and self.chance(triangular):
            outer, width = self.pick(self.counters), self.pick([1, 2, 5, 9])
            inside = outer.range()[1] <= size.range()[1]
            match self.pick(["below", "below", "above", "above", "band"]):
                case "below":
                    highs = [outer + self.pick([0, 1]), *([] if inside else highs)]
                case "above":
                    lows = [outer + self.pick([0, 1])]
                case "band":
                    lows, highs = [*lows, outer - width], [*highs, outer + width]
        return lows, highs

    @contextmanager
    def loop(self, lows, highs, step=1, firsts=()):
        """Gives the counter and the carried values. The body replaces those by the next ones."""
        low = max(x.range()[0] for x in lows)
        high = min(x.range()[1] for x in highs) - 1
        counter = _Name(self.fresh("i"), low, max(high, low))
        dialect, start, end = (
            "scf" if self.is_scf else "affine",
            *(self.bound(*x) for x in ((lows, "max"), (highs, "min"))),
        )
        stride = self.computed(_Index((), step)) if self.is_scf else step
        head = f"{dialect}.for %{counter.text} = {start} to {end}" + f" step {stride}" * (
            stride != 1
        )
        carried, types = [self.fresh("%c") for _ in firsts], ", ".join([self.element] * len(firsts))
        if firsts:
            pairs = ", ".join(f"{a} = {b}" for a, b in zip(carried, firsts, strict=True))
            result = self.fresh("%r")
            head = f"{result}:{len(firsts)} = {head} iter_args({pairs}) -> ({types})"
        trips = self.trips
        self.trips *= len(range(low, high + 1, step))
        self.counters.append(_of(counter))
        with self.region(head):
            yield _of(counter), carried
            if firsts:
                self.line(f"{dialect}.yield {', '.join(carried)} : {types}")
        self.counters.pop()
        self.trips = trips
        carried[:] = [f"{result}#{n}" for n in range(len(firsts))]

    def any_loop(self, firsts=()):
        return self.loop(*self.bounds(), self.pick([1] * 10 + [2, 3]), firsts)

    def condition(self):
        if self.chance(0.25):
            return f"scf.if {self.less(self.load(), self.operand())}"
        tests = []
        for _ in range(self.pick([1, 1, 2])):
            i, j = self.pick(self.counters), self.pick(self.counters)
            size = self.pick(self.sizes)
            options = [i - self.pick([1, 3]), size - i - j - 1, size - i * 2]
            options += [i - j - self.pick([0, 1])] * 3 * (i != j)
            parity = replace(i + j * (i != j), division=("mod", self.pick([2, 3])))
            is_parity = self.chance(0.2)
            tests.append(
                (parity, "==")
                if is_parity
                else (self.pick(options), self.pick([">="] * 5 + ["=="]))
            )
        if not self.is_scf:
            indices, relations = zip(*tests, strict=True)
            return f"affine.if affine_set{_bracketed(indices, ':', [f' {x} 0' for x in relations])}"
        holds = None
        for index, relation in tests:
            sides = f"{self.computed(index)}, {self.computed(_Index())}"
            test = self.value(f"arith.cmpi {'eq' if relation == '==' else 'sge'}, {sides} : index")
            holds = self.value(f"arith.andi {holds}, {test} : i1") if holds else test
        return f"scf.if {holds}"

    # Accesses

    def subscript(self, i):
        other, small = self.pick(self.counters), self.pick([1, 1, 2, 3])
        if self.chance(0.7):
            return i
        by = self.pick([2, 3, 4, 8])
        return self.pick(
            [
                i + small,
                i + small,
                (i - small).shifted(),
                (self.pick(self.sizes) - i - 1).shifted(),
                i + other,
                (i - other).shifted(),
                i * 2 + self.pick([0, 1]),
                _Index((), small - 1),
                replace(i + small - 1, division=("floordiv", by)),
                replace(i + other if self.is_scf else i - small, division=("mod", by)),
            ]
        )

    def place(self, written=None, rank=None):
        """An array and its subscripts."""
        suits = (x for x in self.arrays if written in (None, x.is_written))
        array = self.pick([x for x in suits if rank in (None, len(x.extents))])
        live = {name for x in self.counters for name, _ in x.terms} | {*self.symbols}
        near = [use for use in array.uses if all(n in live for x in use for n, _ in x.terms)]
        if near and self.chance(0.6):
            moves = [0, 0, 0, 1, -1]
            return array, [
                x if x.division else (x + self.pick(moves)).shifted() for x in self.pick(near)
            ]
        counters = self.counters or [_Index()]
        if (rank := len(array.extents)) > len(counters):
            chosen = [self.pick(counters) for _ in range(rank - len(counters))] + counters
        else:
            chosen = counters[-rank:] if self.chance(0.5) else self.random.sample(counters, rank)
        return array, [self.subscript(x) if self.counters else x for x in chosen]

    def access(self, array, subscripts):
        """The dialect, and the text that follows the operation's name."""
        array.uses.append(subscripts)
        if self.trips:
            needed = (x.range()[1] + 1 for x in subscripts)
            array.extents = list(map(max, array.extents, needed))
        if self.is_scf:
            dialect, texts = "memref", map(self.computed, subscripts)
        else:
            spell = lambda x: f"symbol(%{x.text})" if x.is_symbol else f"%{x.text}"  # noqa: E731
            dialect, texts = "affine", (x.text(spell) for x in subscripts)
        return dialect, f"%{array.name}[{', '.join(texts)}] : {array.type()}"

    def load(self, place=None):
        return self.value("{}.load {}".format(*self.access(*(place or self.place()))))

    def store(self, value, place):
        dialect, text = self.access(*place)
        self.line(f"{dialect}.store {value}, {text}")

    def chosen_by_data(self):
        """An element of a vector, as the text of an access."""
        array, _ = self.place(written=True, rank=1)
        array.uses.append([_Index()])
        array.extents = [max(array.extents[0], 3)]
        options = [self.computed(_Index((), n)) for n in (0, 2)]
        holds = self.less(self.load(), self.operand())
        position = self.value(f"arith.select {holds}, {options[0]}, {options[1]} : index")
        return f"%{array.name}[{position}] : {array.type()}"

    # Arithmetic. Floats are averaged or damped, so that no recurrence overflows.

    def apply(self, name, a, b):
        extremes = {"min": ("minsi", "minimumf"), "max": ("maxsi", "maximumf")}
        spelling = extremes.get(name, (f"{name}i", f"{name}f"))[self.is_float]
        return self.value(f"arith.{spelling} {a}, {b} : {self.element}")

    def less(self, a, b):
        test = "cmpf olt" if self.is_float else "cmpi slt"
        return self.value(f"arith.{test}, {a}, {b} : {self.element}")

    def constant(self, number):
        return self.value(f"arith.constant {number if self.is_float else 3} : {self.element}")

    def damped(self, value, factor):
        return self.apply("mul", value, self.constant(factor)) if self.is_float else value

    def operand(self):
        if self.values and self.chance(0.3):
            return self.pick(self.values)
        if self.counters and self.chance(0.04):
            whole = "i32" if self.is_float else self.element
            position = self.computed(self.pick(self.counters))
            number = self.value(f"arith.index_cast {position} : index to {whole}")
            if self.is_float:
                number = self.value(f"arith.sitofp {number} : i32 to {self.element}")
            return self.damped(number, 0.01)
        return self.load()

    def factor(self):
        """At most 1 in magnitude, if it is a float."""
        return "%alpha" if self.chance(0.3) else self.load(self.place(written=False))

    def expression(self, depth=2):
        if not depth or self.chance(0.25):
            return self.operand()
        a = self.expression(depth - 1)
        match kind := self.pick(["add", "add", "sub", "scale", "offset", "min", "max", "select"]):
            case "scale":
                return self.apply("mul", a, self.factor())
            case "offset":
                return self.apply("add", a, self.factor())
            case "select":
                b, c = self.operand(), self.operand()
                return self.value(f"arith.select {self.less(a, b)}, {c}, {a} : {self.element}")
        combined = self.apply(kind, a, self.expression(depth - 1))
        return combined if kind in ("min", "max") else self.damped(combined, 0.5)

    def accumulated(self, total):
        kind = self.pick(["add", "add", "sub", "min", "max", "decay"])
        if kind in ("min", "max"):
            return self.apply(kind, total, self.expression(1))
        if kind == "decay":
            return self.damped(self.apply("add", total, self.expression(1)), 0.5)
        return self.apply(kind, total, self.apply("mul", self.factor(), self.factor()))

    # Statements

    def statement(self):
        target = self.place(written=True)
        kinds = ["assign"] * 9 + ["update"] * 7 + ["swap", "if", "if", "if"]
        match self.pick(kinds + ["scatter"] * self.chance(0.5)):
            case "assign":
                self.store(self.expression(), target)
            case "update":
                self.store(self.accumulated(self.load(target)), target)
            case "swap":
                other = self.place(written=True)
                a, b = self.load(target), self.load(other)
                self.store(b, target)
                self.store(a, other)
            case "if":
                with self.region(self.condition()):
                    self.statement()
                if self.chance(0.4):
                    self.lines.pop()
                    with self.region("} else"):
                        self.statement()
            case "scatter":
                element = self.chosen_by_data()
                total = self.accumulated(self.value(f"memref.load {element}"))
                self.line(f"memref.store {total}, {element}")

    def nest(self):
        with self.any_loop():
            self.body()

    def body(self):
        if len(self.counters) >= self.depth or (len(self.counters) > 1 and self.chance(0.15)):
            for _ in range(self.pick([1, 1, 2, 3])):
                self.statement()
            return
        inner = [self.nest] * 6 + [self.carrying, self.scalar_temporary, self.array_temporary]
        parts = [self.pick(inner) for _ in range(self.pick([1, 1, 1, 2]))]
        parts += [self.statement] * self.pick([0, 0, 1, 2])
        self.random.shuffle(parts)
        if self.chance(0.25):
            self.values.append(self.load())
        for part in parts:
            part()

    def carrying(self):
        firsts = [self.operand() for _ in range(self.pick([1, 1, 2]))]
        with self.any_loop(firsts) as (_, carried):
            if self.chance(0.4):
                self.values += carried
                self.body()
            # A second value lags one iteration behind the first.
            carried[:] = [self.accumulated(carried[-1]), *carried[:-1]]
        self.values += carried
        self.store(self.pick(carried), self.place(written=True))

    def temporary(self, rank):
        array = _Array(self.fresh("t"), [1] * rank, element=self.element)
        self.locals.append(array)
        allocation = f"%{array.name} = memref.alloca() : {array.type()}"
        if self.chance(0.5):
            self.line(allocation)
        else:
            self.lines.insert(0, f"  {allocation}")
        return array

    def scalar_temporary(self):
        place = self.temporary(0), []
        self.store(self.operand(), place)
        with self.any_loop():
            self.store(total := self.accumulated(self.load(place)), place)
            if self.chance(0.4):
                self.values.append(total)
                self.body()
        self.store(self.load(place), self.place(written=True))

    def array_temporary(self):
        array, size = self.temporary(1), self.fitting_size()
        with self.loop([_Index()], [size]) as (i, _):
            self.store(self.expression(), (array, [i]))
            if len(self.counters) < self.depth and self.chance(0.5):
                with self.any_loop():
                    self.store(self.accumulated(self.load((array, [i]))), (array, [i]))
        with self.loop([_Index()], [size]) as (i, _):
            read = self.load((array, [self.pick([i, i, size - i - 1])]))
            self.store(read, self.place(written=True))

    def product(self):
        """A matmul or a min-plus product, in any order of loops."""
        output, _ = self.place(written=True, rank=2)
        left, right = (
            output if self.chance(0.2) else self.place(self.pick([False, None]), 2)[0] for _ in "ab"
        )
        is_min_plus, triangular = self.chance(0.3), self.pick([0, 0, 0.6])
        order = self.pick(["ijk", "ijk", "ikj", "kij", "jik", "jki"])
        at = {}

        def operand(array, axes):
            return self.load((array, [at[x] for x in (axes[::-1] if self.chance(0.25) else axes)]))

        def updated(total):
            a, b = operand(left, "ik"), operand(right, "kj")
            if is_min_plus:
                if self.is_float:  # A negative cycle would double with every step.
                    a, b = (self.value(f"math.absf {x} : {self.element}") for x in (a, b))
                return self.apply("min", total, self.apply("add", a, b))
            if left.is_written or right.is_written:
                a = self.damped(a, 2.0**-10)
            elif self.chance(0.3):
                a = self.apply("mul", "%alpha", a)
            return self.apply(self.pick(["add", "add", "sub"]), total, self.apply("mul", a, b))

        with (
            self.loop(*self.bounds(triangular)) as (at[order[0]], _),
            self.loop(*self.bounds(triangular)) as (at[order[1]], _),
        ):
            if order[2] == "k" and self.chance(0.5):
                self.store(self.pick([self.factor, self.operand])(), (output, [at["i"], at["j"]]))
            if order[2] == "k" and self.chance(0.3):
                target = output, [at["i"], at["j"]]
                with self.loop(*self.bounds(triangular), 1, [self.load(target)]) as (at["k"], sums):
                    sums[0] = updated(sums[0])
                self.store(sums[0], target)
            else:
                with self.loop(*self.bounds(triangular)) as (at[order[2]], _):
                    target = output, [at["i"], at["j"]]
                    self.store(updated(self.load(target)), target)
            if self.chance(0.2):
                self.statement()

    def stencil(self):
        """Steps in time, in place or from one array to another and back."""
        rank = self.pick([1, 2, 2])
        a, b = (self.place(written=True, rank=rank)[0] for _ in "ab")
        reach = self.pick([1, 1, 2])

        def sweep(source, target, axes):
            if len(axes) < rank:
                with self.loop([_Index((), reach)], [self.fitting_size() - reach]) as (i, _):
                    return sweep(source, target, [*axes, i])
            total, points = None, self.pick([2, 3, 5])
            for _ in range(points):
                x = self.load((source, [i + self.random.randint(-reach, reach) for i in axes]))
                total = self.apply("add", total, x) if total else x
            return self.store(self.damped(total, round(1 / points, 3)), (target, axes))

        with self.loop([_Index()], [_Index((), self.pick([1, 2, 3, 5, 9]))]):
            sweep(a, b, [])
            if a is not b:
                sweep(b, a, [])


if __name__ == "__main__":
    print(random_nest(int(sys.argv[1])).text, end="")
