import cProfile
import pstats
import random

import pytest
from lamina import InvalidModelError
from lamina.dialects.common.dominance import dominator_tree
from lamina.dialects.text import parse_module
from lamina.dialects.verification import verify
from xdsl.dialects.test import TestTermOp as Branch
from xdsl.ir import Block, Region


def reached(entry, avoided=None):
    found = [] if entry is avoided else [entry]
    for block in found:
        found += {*block.last_op.successors} - {*found, avoided}
    return set(found)


def descendants(tree, block):
    return {block}.union(*(descendants(tree, child) for child in tree[block]))


def test_a_block_dominates_those_that_only_it_leads_to():
    for seed in range(300):
        generator = random.Random(seed)
        Region(blocks := [Block() for _ in range(generator.randint(1, 14))])
        for block in blocks:
            block.add_op(Branch(successors=generator.choices(blocks, k=generator.randint(1, 3))))
        tree, every = dominator_tree(blocks[0]), reached(blocks[0])
        assert set(tree) == every
        for block in tree:
            assert descendants(tree, block) == every - reached(blocks[0], block), seed


def function(body):
    return f"func.func @f(%c: i1) -> i1 {{\n{body}\n}}"


@pytest.mark.parametrize(
    "body",
    [
        "cf.cond_br %c, ^a, ^b ^a: %x = arith.constant true cf.br ^b ^b: return %x : i1",
        "cf.br ^b ^never: %x = arith.constant true cf.br ^b ^b: return %x : i1",
        "%x = arith.andi %x, %c : i1 return %x : i1",
        "%x = scf.execute_region -> i1 { scf.yield %x : i1 } return %x : i1",
    ],
)
def test_a_definition_must_dominate_its_uses(body):
    with pytest.raises(InvalidModelError, match="not defined before this use"):
        parse_module(function(body))


@pytest.mark.parametrize(
    "text",
    [
        function("return %c : i1 ^never: %y = arith.andi %y, %c : i1 return %y : i1"),
        "%y = arith.andi %x, %x : i1 %x = arith.constant true",
    ],
)
def test_graphs_and_unreachable_blocks_have_no_order(text):
    assert "arith.andi" in {op.name for op in parse_module(text).walk()}


def test_verification_is_linear_in_the_blocks():
    def calls(count):
        exits = (f"^b{n}: cf.cond_br %c, ^b{n + 1}, ^b{count}\n" for n in range(count))
        module = parse_module(function(f"cf.br ^b0 {''.join(exits)} ^b{count}: return %c : i1"))
        (profile := cProfile.Profile()).runcall(verify, module)
        return pstats.Stats(profile).total_calls

    assert calls(200) < 4.1 * calls(50)
