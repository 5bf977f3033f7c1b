"""Damages valid inputs at random. Each must give a result or a ``LaminaError``.

python test/support/mutations.py KIND FIRST_SEED COUNT
"""

import faulthandler
import random
import re
import sys
import traceback
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import lamina
from lamina import te
from lamina.tools.arrays import random_feeds
from onnx_graphs import OnnxGraph
from upstream_mlir import CASES

SECONDS = 120
NUMBERS = ["0", "1", "2", "3", "-1", "7", "64", "99999999999999999999", "4611686018427387904"]
EINSTEIN = [
    "y[B, J] +=! x[B, K] * w[J, K]; z[B] >=! y[B, J].call(`exp`)",
    "y[I, J] = x[I, J + 1].when([J + 1 < 5], const(0.0)).cast(`int32`) where J in 5",
    "y[I] <=! x[I, 2 * T] / w[T // 2, I % 3] where T in 3, I in 4",
]


@cache
def onnx_model():
    g = OnnxGraph()
    x = g.Conv(g.random_input(1, 2, 5, 4), g.normal(3, 2, 2, 2), pads=[1, 0, 0, 1], strides=[2, 1])
    x = g.Reshape(g.MaxPool(g.Relu(x), kernel_shape=[1, 2]), [3, -1])
    x = g.Softmax(g.Gather(g.MatMul(x, g.normal(9, 4)), [2, 0], axis=1))
    return g.model(g.ReduceSum(g.Concat(x, g.Slice(x, [1], [3]), axis=0), [1]))


@cache
def text_after(stage):
    module = lamina.import_model(onnx_model())
    lamina.run_pipeline(module, f"lamina-{stage}")
    return lamina.print_module(module)


@cache
def saved_model():
    with TemporaryDirectory() as folder:
        lamina.compile(onnx_model()).save(path := Path(folder, "model"))
        return path.read_bytes()


def mutated_text(text, rng):
    """Mostly a token for another of its kind, which gets past the parser to what lies behind."""
    tokens = re.findall(r"%\w+|\d+|[A-Za-z_][\w.]*|\s+|.", text)
    place = rng.choice([n for n, token in enumerate(tokens) if not token.isspace()])
    old = tokens[place]

    def kind(token):
        return token[0] == "%", token[0].isalpha(), "." in token

    alike = NUMBERS if old.isdigit() else [x for x in tokens if kind(x) == kind(old)]
    tokens[place] = rng.choices([rng.choice(alike), "", f"{old} {old}"], [8, 1, 1])[0]
    return "".join(tokens)


def mutated_bytes(data, rng):
    data, place = bytearray(data), rng.randrange(len(data))
    change = rng.choices([[data[place] ^ 1 << rng.randrange(8)], [rng.randrange(4)], []], [6, 3, 1])
    data[place : place + 1] = change[0]
    return data


def run(model):
    model.run(random_feeds(model.inputs, {}))


def try_ir(rng, path):
    stage = rng.choice(["import", "layout", "fuse", "kernels", "schedule", "plan"])
    path.write_text(mutated_text(text_after(stage), rng))
    run(lamina.compile(path))


def try_linalg(rng, path):
    path.write_text(mutated_text(rng.choice(list(CASES.values()))[0], rng))
    run(lamina.compile(path))


def try_onnx(rng, path):
    path.write_bytes(mutated_bytes(onnx_model().SerializeToString(), rng))
    run(lamina.compile(path))


def try_saved(rng, path):
    data = saved_model()
    cut = rng.choice([64, len(data)])  # The header has no checksum of its own.
    path.write_bytes(mutated_bytes(data[:cut], rng) + data[cut:])
    run(lamina.load(path))


def try_einstein(rng, path):
    inputs = {"x": te.placeholder((4, 5), name="x"), "w": te.placeholder((3, 5), name="w")}
    result = te.einstein(mutated_text(rng.choice(EINSTEIN), rng), inputs)
    run(lamina.compile(te.to_module(list(inputs.values()), [result])))


KINDS = {name[4:]: attempt for name, attempt in list(globals().items()) if name.startswith("try_")}


def main(kind, first, count):
    """Prints each seed before it tries it, so that a signal or a hang shows the culprit."""
    failures = 0
    with TemporaryDirectory() as folder:
        for seed in range(int(first), int(first) + int(count)):
            print(seed, end=" ", flush=True)
            faulthandler.dump_traceback_later(SECONDS, exit=True)
            try:
                with suppress(lamina.LaminaError):
                    KINDS[kind](random.Random(seed), Path(folder, "model"))
            except Exception:
                failures += 1
                print(f"\nseed {seed}: {traceback.format_exc(-3)}")
    return bool(failures)


if __name__ == "__main__":
    faulthandler.enable()
    sys.exit(main(*sys.argv[1:]))
