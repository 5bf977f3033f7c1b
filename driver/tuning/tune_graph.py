"""The choices that tuning makes before there are kernels: the layout, and direct or Winograd."""

from __future__ import annotations

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Block, Operation, SSAValue

from ...autotune.data import made_up
from ...autotune.machine import Machine
from ...autotune.records import Record, Records, key_of
from ...autotune.report import reporting
from ...autotune.tune import TuningPass
from ...core.dtypes import F32
from ...core.index import as_atom
from ...core.log import logger
from ...core.shapes import concrete, format_shape
from ...dialects import nn
from ...dialects.common.types import describe, shape_of
from ...dialects.entry import main_function, make_main
from ...dialects.settings import record_stage
from ...passes.nn.constness import constant_values
from ...passes.nn.layout import layout, winograd
from ...passes.nn.matching import producer
from ...passes.nn.rewriting import graph_blocks
from ..compiler import Compiler, compiler_in
from .variants import select_variant

_OWN = "default"
"""Among the variants, the one that the heuristic makes."""


@dataclass(frozen=True)
class _GraphTuningPass(TuningPass, ABC):
    """Writes the recorded choice as an attribute, which the pass that follows obeys."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        machine = self.machine(op)
        records = Records(machine.name)
        if not self.measure and records.is_empty():
            return
        (attribute, alternatives), sites = self.choices(), self.sites(op)
        found = {subject: records.get(key_of(subject, {})) for subject in sites}
        missing = {subject: sites[subject] for subject in sites if not found[subject]}
        if missing and self.measure and not machine.why_absent:
            found |= self._measured(missing, op, machine, compiler_in(ctx))
        for subject, record in found.items():
            if record and record.choice and record.choice[0] in alternatives:
                logger.info("%s: tuning chose %s", subject, record.choice[0])
                for site in sites[subject]:
                    site.attributes[attribute] = StringAttr(record.choice[0])

    def _measured(
        self,
        sites: Mapping[str, Sequence[Operation]],
        module: ModuleOp,
        machine: Machine,
        compiler: Compiler,
    ) -> dict[str, Record]:
        found: dict[str, Record] = {}
        with reporting("choice") as report:
            for subject, (site, *others) in sites.items():
                report.working_on(f"Tuning {subject}", len(found) / len(sites))
                variants = dict(self.variants(module, site))
                record = select_variant(subject, variants, module, machine, compiler)
                Records(machine.name).put(found.setdefault(subject, record))
                report.add(": ".join([subject, *(record.choice or ())]), 1 + len(others), record)
        return found

    @abstractmethod
    def choices(self) -> tuple[str, Sequence[str]]:
        """The attribute, and its values."""

    @abstractmethod
    def sites(self, module: ModuleOp) -> Mapping[str, Sequence[Operation]]:
        """The operations that have a choice to make, by what decides it."""

    @abstractmethod
    def variants(self, module: ModuleOp, site: Operation) -> Iterator[tuple[str, ModuleOp]]:
        """Modules that differ in that choice alone. The heuristic's is the first."""


@dataclass(frozen=True)
class TuneLayoutPass(_GraphTuningPass):
    """Tells ``nn-layout`` to leave a network in its own layout, where that has proved faster."""

    name = "nn-tune-layout"

    def choices(self) -> tuple[str, Sequence[str]]:
        return layout.LAYOUT, layout.LAYOUTS

    def sites(self, module: ModuleOp) -> Mapping[str, Sequence[Operation]]:
        ops = [op for op in main_function(module).walk() if isinstance(op, nn.ValueOp)]
        has_choice = any(isinstance(op, nn.ConvOp | nn.PoolOp) for op in ops)
        if layout.LAYOUT in module.attributes or not has_choice:
            return {}
        outline = "\n".join(f"{op.name} {describe(op.result)}" for op in ops)
        digest = hashlib.sha256(outline.encode()).hexdigest()[:16]
        return {f"the layout of the graph {digest}": [module]}

    def variants(self, module: ModuleOp, site: Operation) -> Iterator[tuple[str, ModuleOp]]:
        for choice in layout.LAYOUTS:
            variant = module.clone()
            variant.attributes[layout.LAYOUT] = StringAttr(choice)
            yield choice, variant


@dataclass(frozen=True)
class TuneWinogradPass(_GraphTuningPass):
    """Tells ``nn-winograd`` which algorithm has proved fastest for each 3x3 convolution."""

    name = "nn-tune-winograd"

    def choices(self) -> tuple[str, Sequence[str]]:
        return winograd.ALGORITHM, list(winograd.CHOICES)

    def sites(self, module: ModuleOp) -> Mapping[str, Sequence[Operation]]:
        sites: dict[str, list[Operation]] = {}
        for block in graph_blocks(module):
            convolutions = [op for op in block.ops if isinstance(op, nn.ConvOp)]
            constants = constant_values(block) if convolutions else ()
            for op in filter(winograd.suits_winograd, convolutions):
                is_plain = all(isinstance(n, int) or as_atom(n) for n in shape_of(_source(op)))
                if is_plain and op.weight in constants and winograd.ALGORITHM not in op.attributes:
                    operands = f"{describe(_source(op))} by {describe(op.weight)}"
                    subject = f"the convolution of {operands} into {format_shape(op.shape)}"
                    if set(op.dilations.ints) != {1}:
                        subject += f", dilated by {format_shape(op.dilations.ints)}"
                    sites.setdefault(subject, []).append(op)
        return sites

    def variants(self, module: ModuleOp, site: Operation) -> Iterator[tuple[str, ModuleOp]]:
        assert isinstance(site, nn.ConvOp)
        for choice in (_OWN, *winograd.CHOICES):
            yield choice, _alone(site, module, choice)


def _source(op: nn.ConvOp) -> SSAValue:
    pad = producer(op.input, nn.PadOp)
    return pad.input if pad else op.input


def _alone(op: nn.ConvOp, module: ModuleOp, choice: str) -> ModuleOp:
    """The convolution and its padding, with made-up weights."""
    body = Block(arg_types=[_source(op).type])
    graph = nn.Graph(body.add_op)
    x, pad = graph(body.args[0]), producer(op.input, nn.PadOp)
    weight = graph.constant(made_up(concrete(shape_of(op.weight)), F32, seed=1))
    y = (x.pad(pad.low.data, pad.high) if pad else x).conv(weight, (1, 1), op.dilations.ints)
    if choice != _OWN and (convolution := producer(y.value, nn.ConvOp)):
        convolution.attributes[winograd.ALGORITHM] = StringAttr(choice)
    alone = ModuleOp([make_main(body, ["x"], [("y", y.value)])], dict(module.attributes))
    record_stage(alone, "simplify")
    return alone
