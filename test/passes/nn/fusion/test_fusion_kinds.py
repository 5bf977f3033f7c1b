from typing import ClassVar

import pytest
from lamina.core.dtypes import F32
from lamina.dialects import nn
from lamina.dialects.common.types import tensor_type
from lamina.dialects.context import make_context
from lamina.dialects.entry import make_main
from lamina.dialects.nn.fusion import FusableProducers, FusionKind, IndexingMap
from lamina.passes.nn.fusion.fuse import FusePass
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block
from xdsl.irdl import irdl_op_definition, operand_def


def test_every_primitive_declares_a_kind_or_is_known_to_be_opaque():
    opaque = {
        op
        for op in nn.NN.operations
        if issubclass(op, nn.ValueOp)
        and op.FUSION is FusionKind.OPAQUE
        and op.fusion_kind is nn.ValueOp.fusion_kind
    }
    assert opaque == {nn.PackLevelsOp, nn.ScanOp, nn.ArgsortOp, nn.ScatterOp, nn.UpdateSliceOp}


@pytest.mark.parametrize(
    ("kind", "fusable", "groups"),
    [
        (FusionKind.INJECTIVE, FusableProducers.ANYTHING, ["exp flip tanh"]),
        (FusionKind.INJECTIVE, FusableProducers.NOTHING, ["exp", "flip tanh"]),
        (FusionKind.OPAQUE, FusableProducers.ANYTHING, ["exp", "tanh"]),
    ],
)
def test_a_new_primitive_is_fused_as_it_declares(kind, fusable, groups):
    @irdl_op_definition
    class FlipOp(nn.ValueOp):
        name = "test.flip"
        input = operand_def()
        FUSION: ClassVar[FusionKind] = kind

        def indexing_map(self, operand):
            return IndexingMap({0: 0}, fusable=fusable)

    body = Block(arg_types=[tensor_type([9, 13], F32)])
    x = nn.Graph(body.add_op)(body.args[0])
    y = x.apply("exp").emit(FlipOp, x.shape).apply("tanh")
    module = ModuleOp([make_main(body, ["x"], [("y", y.value)])])
    FusePass().apply(make_context(), module)
    members = [list(op.body.block.ops)[:-1] for op in body.ops if isinstance(op, nn.GroupOp)]
    assert [" ".join(op.name.partition(".")[2] for op in ops) for ops in members] == groups
