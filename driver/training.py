"""The passes that the training options ask for. They are imported only when they are needed."""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.passes import ModulePass

from ..core.training import LOSS
from ..errors import OptionError
from .options import Options, names_in


def before_rewrites(options: Options) -> Iterator[ModulePass]:
    """What must see the weights before anything folds them."""
    for name in ("training_optimizer", "add_allreduce"):
        if getattr(options, name) and not options.autodiff:
            raise OptionError(f"{name} works on gradients, so it needs autodiff")
    if options.random_seed:
        from ..passes.training.seed_random import SeedRandomPass

        yield SeedRandomPass(options.random_seed)
    if options.training_loss:
        from ..passes.training.add_loss import AddLossPass

        yield AddLossPass(options.training_loss)  # First, since it may leave weights unused.
    if options.training_mode or options.training_optimizer or options.training_weights:
        from ..passes.training.lift_weights import LiftWeightsPass

        yield LiftWeightsPass(names_in(options.training_weights))


def backward(options: Options) -> Iterator[ModulePass]:
    from ..passes.training.add_all_reduce import AddAllReducePass
    from ..passes.training.apply_optimizer import ApplyOptimizerPass
    from ..passes.training.autodiff import AutodiffPass

    adds_loss = options.training_loss in ("cross_entropy", "mse")
    yield AutodiffPass(of=(LOSS,) if adds_loss else ())
    if options.add_allreduce:
        yield AddAllReducePass()
    if options.training_optimizer:
        yield ApplyOptimizerPass.from_json(options.training_optimizer)
