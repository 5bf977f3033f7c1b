"""The ``stablehlo`` dialect, and the operations of ``chlo`` that JAX emits."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, ClassVar

from xdsl.ir import Dialect, Operation
from xdsl.irdl import irdl_op_definition, opt_prop_def, prop_def, traits_def
from xdsl.traits import IsTerminator, Pure

from . import forms
from .attributes import ATTRIBUTES, ShardingRuleAttr
from .clauses import ALGORITHM, FORMAT, PRECISION, Clause, dot_axes, enum, flag, integer, integers
from .forms import HloOp, Plain, Uniform

_EFFECTS = ("custom_call", "composite", "while", "if", "case", "infeed", "outfeed", "send", "recv")


def _ops(
    names: str,
    form: type[HloOp],
    arity: int | None,
    *clauses: Clause,
    properties: str = "",
    regions: int | None = 0,
    dialect: str = "stablehlo",
) -> Iterator[type[Operation]]:
    """A ``?`` marks a property as optional, as those of most clauses are."""
    constants = {"ARITY": arity, "REGIONS": regions} | ({"CLAUSES": clauses} if clauses else {})
    spelled = [f"{name}?" for x in clauses or form.CLAUSES for name in x.properties]
    listed = {x.rstrip("?"): x.endswith("?") for x in (*spelled, *properties.split())}
    for name in names.split():
        members: dict[str, Any] = {"name": f"{dialect}.{name}", **constants}
        members["__annotations__"] = dict.fromkeys(constants, ClassVar[Any])
        for key, is_optional in listed.items():
            members[f"{key}_attr"] = (opt_prop_def if is_optional else prop_def)(prop_name=key)
        if name not in _EFFECTS:
            members["traits"] = traits_def(IsTerminator() if name == "return" else Pure())
        yield irdl_op_definition(type(f"{name.title().replace('_', '')}Op", (form,), members))


def _with(clause: Clause, name: str, form: type[HloOp], arity: int | None, more: str = "") -> Any:
    """An operation with one clause, which it must have."""
    return _ops(name, form, arity, clause, properties=f"{' '.join(clause.properties)} {more}")


_WINDOW = "window_dimensions window_strides? padding?"
_CONVOLUTION = "dimension_numbers feature_group_count batch_group_count precision_config?"
_GATHER = "dimension_numbers indices_are_sorted?"
_GROUPS = "replica_groups? channel_handle? use_global_device_ids?"

STABLEHLO = Dialect(
    "stablehlo",
    [
        *_ops(
            "abs cbrt ceil convert cosine count_leading_zeros exponential exponential_minus_one "
            "floor imag log log_plus_one logistic negate not popcnt real round_nearest_afz "
            "round_nearest_even rsqrt sign sine sqrt tan tanh uniform_dequantize uniform_quantize",
            Uniform,
            1,
        ),
        *_ops(
            "add and atan2 divide maximum minimum multiply or power remainder shift_left "
            "shift_right_arithmetic shift_right_logical subtract xor",
            Uniform,
            2,
        ),
        *_ops("clamp", Uniform, 3),
        *_ops("after_all create_token partition_id replica_id", Uniform, None),
        *_ops("select", forms.Select, 3),
        *_ops("compare", forms.Compare, 2, properties="comparison_direction compare_type?"),
        *_ops("constant", forms.Constant, 0, properties="value"),
        *_ops("bitcast_convert is_finite reshape", Plain, 1),
        *_ops("dynamic_reshape", Plain, 2),
        *_ops("real_dynamic_slice", Plain, 4),
        *_ops("dynamic_pad", Plain, 5),
        *_ops("dynamic_update_slice", Plain, None),
        *_ops("complex tuple", forms.Aggregate, None),
        *_ops("get_tuple_element", forms.TupleElement, 1, properties="index"),
        *_ops("optimization_barrier return", forms.Pairwise, None),
        *_with(FORMAT, "reduce_precision", Uniform, 1),
        *_with(integer("dim", "iota_dimension"), "iota", Uniform, 0),
        *_with(integer("dim", "iota_dimension"), "dynamic_iota", Plain, 1),
        *_with(integer("dim", "dimension"), "get_dimension_size", Plain, 1),
        *_with(integer("dim", "dimension"), "concatenate set_dimension_size", Plain, None),
        *_with(integers("dims", "dimensions"), "reverse", Uniform, 1),
        *_with(integers("dims", "permutation"), "transpose", Plain, 1),
        *_with(integers("sizes", "broadcast_sizes"), "broadcast", Plain, 1),
        *_with(integers("dims", "broadcast_dimensions"), "broadcast_in_dim", Plain, 1),
        *_with(
            integers("dims", "broadcast_dimensions"),
            "dynamic_broadcast_in_dim",
            Plain,
            2,
            "known_expanding_dimensions? known_nonexpanding_dimensions?",
        ),
        *_with(integers("sizes", "slice_sizes"), "dynamic_slice", Plain, None),
        *_ops("slice", forms.Slice, 1, properties="start_indices limit_indices strides"),
        *_ops(
            "pad",
            Plain,
            2,
            integers("low", "edge_padding_low"),
            integers("high", "edge_padding_high"),
            integers("interior", "interior_padding"),
            properties="edge_padding_low edge_padding_high interior_padding",
        ),
        *_ops("gather", HloOp, 2, properties=f"{_GATHER} slice_sizes"),
        *_ops("dynamic_gather", HloOp, 3, properties=_GATHER),
        *_ops(
            "scatter",
            HloOp,
            None,
            properties="scatter_dimension_numbers indices_are_sorted? unique_indices?",
            regions=1,
        ),
        *_ops("dot", Plain, 2, PRECISION),
        *_ops(
            "dot_general",
            Plain,
            2,
            *(dot_axes("batching"), dot_axes("contracting"), PRECISION, ALGORITHM),
            properties="dot_dimension_numbers",
        ),
        *_ops("convolution", forms.Convolution, 2, properties=_CONVOLUTION),
        *_ops(
            "dynamic_conv",
            HloOp,
            3,
            properties=f"{_CONVOLUTION} window_strides? lhs_dilation? rhs_dilation? "
            "window_reversal?",
        ),
        *_ops("reduce", forms.Reduce, None, properties="dimensions", regions=1),
        *_ops("map", HloOp, None, properties="dimensions", regions=1),
        *_ops(
            "reduce_window",
            HloOp,
            None,
            properties=f"{_WINDOW} base_dilations? window_dilations?",
            regions=1,
        ),
        *_ops("select_and_scatter", HloOp, 3, properties=_WINDOW, regions=2),
        *_ops("sort", HloOp, None, properties="dimension? is_stable?", regions=1),
        *_ops("while", forms.While, None, regions=2),
        *_ops("if", HloOp, 1, regions=2),
        *_ops("case", HloOp, 1, regions=None),
        *_ops(
            "custom_call",
            forms.CustomCall,
            None,
            properties="call_target_name api_version? backend_config? called_computations? "
            "has_side_effect? operand_layouts? output_operand_aliases? result_layouts?",
        ),
        *_ops(
            "composite",
            forms.Composite,
            None,
            properties="name decomposition composite_attributes? version?",
        ),
        *_ops("cholesky", Uniform, 1, flag("lower", "lower")),
        *_ops("triangular_solve", HloOp, 2, properties="left_side lower unit_diagonal transpose_a"),
        *_ops(
            "fft", Plain, 1, enum("type", "fft_type", "fft_type"), integers("length", "fft_length")
        ),
        *_with(enum("distribution", "rng_distribution", "rng_distribution"), "rng", Plain, 3),
        *_with(enum("algorithm", "rng_algorithm", "rng_algorithm"), "rng_bit_generator", Plain, 1),
        *_ops(
            "all_gather all_reduce all_to_all collective_broadcast collective_permute "
            "reduce_scatter",
            HloOp,
            None,
            properties=f"{_GROUPS} all_gather_dim? concat_dimension? scatter_dimension? "
            "source_target_pairs? split_count? split_dimension?",
            regions=None,
        ),
        *_ops(
            "infeed outfeed recv send",
            HloOp,
            None,
            properties="channel_handle? infeed_config? is_host_transfer? layout? outfeed_config? "
            "source_target_pairs?",
        ),
    ],
    ATTRIBUTES,
)

SDY = Dialect("sdy", [], [ShardingRuleAttr])

CHLO = Dialect(
    "chlo",
    [
        *_ops(
            "acos acosh asin asinh atan atanh bessel_i1e conj cosh digamma erf erf_inv erfc is_inf "
            "is_neg_inf is_pos_inf lgamma sinh square tan",
            forms.Chlo,
            1,
            dialect="chlo",
        ),
        *_ops("next_after polygamma zeta", forms.Chlo, 2, dialect="chlo"),
        *_ops("top_k", forms.TopK, 1, properties="k", dialect="chlo"),
    ],
)
