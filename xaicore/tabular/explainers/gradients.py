"""Integrated Gradients, Expected Gradients and DeepSHAP for a torch network."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from xaicore.errors import NotApplicable
from xaicore.tabular.dataset import Matrix
from xaicore.tabular.explainers.base import Estimate, Task
from xaicore.tabular.models.network import BATCH_ROWS, Network

IG_STEPS = 100
EG_DRAWS = 200
COMPLETENESS = 1e-3
_BASE_ROWS = 20_000
# fmt: off
_ONE_INPUT_STEPS = frozenset({
    "relu", "relu6", "leaky_relu", "prelu", "elu", "selu", "celu", "gelu", "silu", "mish",
    "sigmoid", "tanh", "hardtanh", "hardsigmoid", "hardswish", "softplus", "softsign", "exp",
})
# fmt: on


def prepared(task: Task) -> tuple[Network, nn.Module]:
    """A private copy of the network on the task's device, and its target probability."""
    network = task.model.network().placed(task.device)
    return network, network.probability(task.data)


def on_columns(task: Task, network: Network, attributions: Tensor) -> Matrix:
    return network.by_column(attributions.detach().cpu().double(), task.rows.shape[1]).numpy()


def training_mean(task: Task) -> float:
    """The probability that Expected Gradients leads away from."""
    rows = task.data.train_x
    return float(task.probability(rows[:: max(len(rows) // _BASE_ROWS, 1)]).mean())


def path_points(steps: int, like: Tensor) -> tuple[Tensor, Tensor]:
    """Gauss-Legendre places and weights on [0, 1], which captum uses too."""
    places, weights = np.polynomial.legendre.leggauss(steps)
    return like.new_tensor((places + 1) / 2), like.new_tensor(weights / 2)


@torch.enable_grad()
def gradient(probability: Callable[[Tensor], Tensor], points: Tensor) -> Tensor:
    """The gradient at each of `points` (..., inputs)."""
    flat = points.flatten(end_dim=-2).detach().requires_grad_()
    output = probability(flat)
    if not output.requires_grad:
        raise NotApplicable("it needs gradients, and none reach the module's inputs")
    return torch.autograd.grad(output.sum(), flat)[0].view(points.shape)


def integrated(task: Task) -> Estimate:
    network, probability = prepared(task)
    start = network.inputs(task.reference)
    places, weights = path_points(IG_STEPS, start)
    parts = []
    for rows in task.batches(BATCH_ROWS // IG_STEPS):
        step = network.inputs(task.rows[rows]) - start
        slopes = gradient(probability, start + places[:, None] * step[:, None])
        parts.append(weights @ slopes * step)
    return Estimate(on_columns(task, network, torch.cat(parts)), exact=False, base=task.base())


def expected(task: Task) -> Estimate:
    network, probability = prepared(task)
    training, width = task.data.train_x, task.rows.shape[1]
    generators, parts, variances = task.generators(), [], []
    for rows in task.batches(BATCH_ROWS // EG_DRAWS):
        draws = np.stack([rng.random((2, EG_DRAWS)) for rng in generators[rows]])
        starts = network.inputs(training[(draws[:, 0] * len(training)).astype(int).ravel()])
        starts = starts.view(len(draws), EG_DRAWS, -1)
        places = starts.new_tensor((np.arange(EG_DRAWS) + draws[:, 1]) / EG_DRAWS)
        steps = network.inputs(task.rows[rows])[:, None] - starts
        terms = gradient(probability, starts + places[..., None] * steps) * steps
        terms = network.by_column(terms.flatten(end_dim=1), width).view(len(draws), EG_DRAWS, -1)
        parts.append(terms.mean(1))
        # Neighbouring draws lie in neighbouring strata, so their differences show the noise.
        variances.append(terms.diff(dim=1).square().mean((1, 2)) / (2 * EG_DRAWS))
    values, variance = (torch.cat(found).cpu().double().numpy() for found in (parts, variances))
    return Estimate(values, False, variance, training_mean(task))


def deep_shap(task: Task) -> Estimate:
    network, probability = prepared(task)
    reference, shares = task.distinct_reference()
    starts, rescale = network.inputs(reference), _Rescale()
    with torch.no_grad(), rescale:
        probability(starts)

    def rescaled(inputs: Tensor) -> Tensor:
        with rescale.replaying():
            return probability(inputs)

    parts = []
    for rows in task.batches(BATCH_ROWS // len(reference)):
        ends = network.inputs(task.rows[rows])[:, None].expand(-1, len(reference), -1)
        parts.append(starts.new_tensor(shares) @ (gradient(rescaled, ends) * (ends - starts)))
    return complete(task, on_columns(task, network, torch.cat(parts)))


def complete(task: Task, values: Matrix) -> Estimate:
    """DeepSHAP's `values`, unless they fail to add up, which shows a step without a rule."""
    base = task.base()
    gap = np.abs(task.probability(task.rows) - base - values.sum(1)).max()
    if not gap <= COMPLETENESS:
        raise NotApplicable(
            f"its values miss the change in probability by up to {gap:.2g}, so the network has a "
            "step that DeepLIFT has no rule for, such as LayerNorm; use IG, EG or KernelSHAP"
        )
    return Estimate(values, exact=True, base=base)


class _Rescale(TorchFunctionMode):
    """DeepLIFT's rescale rule: the gradient of an activation becomes its slope from the reference.

    The first pass records the m reference rows; later ones take each row m times over. Catching
    calls, not modules, covers activations that are reused or made inside `forward`.
    """

    def __init__(self) -> None:
        super().__init__()
        self.recorded: list[tuple[Tensor, Tensor]] = []
        self.pending: list[tuple[Tensor, Tensor]] | None = None

    def replaying(self) -> "_Rescale":
        self.pending = self.recorded[::-1]
        return self

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        options, name = kwargs or {}, getattr(func, "__name__", "")
        if name.removesuffix("_") not in _ONE_INPUT_STEPS or not args:
            return func(*args, **options)

        def step(tensor: Tensor) -> Tensor:
            return func(tensor.clone(), *args[1:], **options)  # the step may work in place

        given = args[0]
        if self.pending is None:
            output = step(given)
            self.recorded.append((given.clone(), output.clone()))
        else:
            before, after = self.pending.pop()
            output = (
                _Secant.apply(given, step, before, after) if given.requires_grad else step(given)
            )
        return given.copy_(output) if name.endswith("_") or options.get("inplace") else output


class _Secant(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, given: Tensor, step: Callable[[Tensor], Tensor], before: Tensor, after: Tensor
    ) -> Tensor:
        with torch.enable_grad():
            point = given.detach().requires_grad_()
            output = step(point)
            (tangent,) = torch.autograd.grad(output, point, torch.ones_like(output))
        output = output.detach()
        run = (given.reshape(-1, *before.shape) - before).view(given.shape)
        rise = (output.reshape(-1, *after.shape) - after).view(given.shape)
        context.save_for_backward(torch.where(run.abs() > 1e-5, rise.div_(run), tangent))
        return output

    @staticmethod
    def backward(context: Any, *outer: Tensor) -> tuple[Tensor, None, None, None]:
        return outer[0] * context.saved_tensors[0], None, None, None
