"""Running a torch classifier: its inputs, its class scores, and a layer's values and gradients."""

import copy
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from xaicore.errors import InputError, NotApplicable
from xaicore.vision.models.model import Frames

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
_MOST_EXTRA_TOKENS = 5  # a class token with a distillation token or four registers


def batch_size(device: torch.device) -> int:
    """On a CPU, small batches stay in the processor's cache and are faster."""
    return 4 if device.type == "cpu" else 64


def as_pixels(frames: Frames, device: torch.device) -> Tensor:
    """uint8 (n, h, w, 3) as (n, 3, h, w), channels last in memory."""
    return torch.tensor(np.ascontiguousarray(frames), device=device).permute(0, 3, 1, 2)


def normalised(
    pixels: Tensor, mean: Sequence[float] = IMAGENET_MEAN, std: Sequence[float] = IMAGENET_STD
) -> Tensor:
    """Values from 0 to 255, (n, 3, h, w), as a network takes them."""
    scaled = pixels / 255
    centre, spread = scaled.new_tensor([mean, std])[..., None, None]
    return (scaled - centre) / spread


def token_grid(tokens: int, size: tuple[int, int]) -> tuple[int, int] | None:
    """The grid of square patches that, with a few leading tokens, makes `tokens` at this size."""
    for patch in range(1, min(size) // 2 + 1):
        rows, columns = size[0] // patch, size[1] // patch
        if 0 <= tokens - rows * columns <= _MOST_EXTRA_TOKENS:
            return rows, columns
    return None


@contextmanager
def _watching(module: nn.Module, watch: Callable[[Any], Any]) -> Iterator[None]:
    """Pass the module's outputs through `watch`, in this thread only: others share the module."""
    owner = threading.get_ident()
    with module.register_forward_hook(
        lambda _module, _inputs, output: watch(output) if threading.get_ident() == owner else None
    ):
        yield


@dataclass(frozen=True)
class Capture:
    """Scores (n, classes), and a layer on its grid (n, c, gh, gw)."""

    scores: Tensor
    activations: Tensor
    gradients: Tensor


@dataclass(frozen=True)
class Network:
    """A frozen module in evaluation mode, on `device`, that takes frames of `size` (h, w)."""

    module: nn.Module
    device: torch.device
    size: tuple[int, int]
    mean: Sequence[float] = IMAGENET_MEAN
    std: Sequence[float] = IMAGENET_STD
    returns_probabilities: bool = False

    def __post_init__(self) -> None:
        self.module.float().eval().requires_grad_(False).to(self.device)

    @property
    def has_attention(self) -> bool:
        return hasattr(getattr(self.module, "config", None), "num_attention_heads")

    def inputs(self, frames: Frames) -> Tensor:
        if frames.dtype != np.uint8 or frames.shape[1:] != (*self.size, 3):
            raise InputError(
                f"Frames must be uint8 (n, {self.size[0]}, {self.size[1]}, 3), not {frames.dtype} "
                f"{frames.shape}. Stack the results of model.frame(photo)."
            )
        return normalised(as_pixels(frames, self.device), self.mean, self.std)

    def batches(self, frames: Frames) -> Iterator[Tensor]:
        step = batch_size(self.device)
        for start in range(0, len(frames), step):
            yield self.inputs(frames[start : start + step])

    def outputs(self, inputs: Tensor) -> Tensor:
        result = self.module(inputs)
        values: Tensor = getattr(result, "logits", result)
        return values.reshape(len(inputs), -1)

    def scores(self, inputs: Tensor) -> Tensor:
        """Class scores (n, classes), whose softmax is the probabilities."""
        values = self.outputs(inputs)
        single = values.shape[1] == 1
        if self.returns_probabilities:
            values = values.logit(1e-7) if single else values.clamp_min(1e-30).log()
        # A single logit speaks for class 1, so class 0 has the opposite sign.
        return torch.cat([-values, values], dim=1) / 2 if single else values

    def probabilities(self, frames: Frames) -> NDArray[np.float32]:
        with torch.no_grad():
            scores = torch.cat([self.scores(inputs) for inputs in self.batches(frames)])
        return scores.softmax(dim=1).cpu().numpy()

    def on_grid(self, values: object) -> Tensor | None:
        """A feature map or a sequence of patch tokens as (n, c, gh, gw); None for anything else."""
        if not isinstance(values, Tensor) or not values.is_floating_point():
            return None
        if values.ndim == 3 and (grid := token_grid(values.shape[1], self.size)):
            return values[:, -grid[0] * grid[1] :].transpose(1, 2).unflatten(2, grid)
        if values.ndim == 4 and min(values.shape[2:]) > 1:
            rows, columns = values.shape[2:]
            if abs(rows * self.size[1] - columns * self.size[0]) <= max(self.size):
                return values
        return None

    def capture(
        self, inputs: Tensor, layer: str, targets: NDArray[np.int64] | None = None
    ) -> Capture:
        """One forward pass, and one backward pass that stops at `layer`.

        `targets` (n,) defaults to the predicted classes.
        """
        seen: list[Tensor] = []

        def start_graph(output: Tensor) -> Tensor:
            if self.on_grid(output) is None:
                raise NotApplicable(f"Layer {layer!r} has no spatial output. Choose another.")
            seen.append(output.detach().requires_grad_())
            return seen[-1].clone()  # an in-place ReLU may follow

        try:
            module = self.module.get_submodule(layer)
        except AttributeError as error:
            raise InputError(f"The model has no layer {layer!r}. See its `layers`.") from error
        with torch.inference_mode(False), torch.enable_grad(), _watching(module, start_graph):
            scores = self.scores(inputs.clone())
            if len(seen) != 1 or not scores.requires_grad:
                raise NotApplicable(
                    f"Layer {layer!r} must run exactly once, and gradients must reach it from the "
                    "output. Choose another layer, or an explainer that needs no gradients."
                )
            chosen = scores.argmax(dim=1) if targets is None else targets.tolist()
            (gradients,) = torch.autograd.grad(scores[range(len(scores)), chosen].sum(), seen)
        values, slopes = self.on_grid(seen[0].detach()), self.on_grid(gradients)
        assert values is not None and slopes is not None
        return Capture(scores.detach(), values, slopes)

    def spatial_layers(self, inputs: Tensor) -> dict[str, tuple[int, ...]]:
        """The modules that run once and give a spatial output, as they finish, with their grids.

        Of a transformer only the layer norms count, which is where Grad-CAM is usually taken.
        """
        grids: dict[str, list[tuple[int, ...] | None]] = {}

        def note(name: str, module: nn.Module) -> Callable[[Any], None]:
            def watch(output: Any) -> None:
                grid = self.on_grid(output)
                if grid is not None and (output.ndim == 4) == isinstance(module, nn.LayerNorm):
                    grid = None
                grids.setdefault(name, []).append(None if grid is None else grid.shape[2:])

            return watch

        with ExitStack() as stack, torch.no_grad():
            for name, module in self.module.named_modules():
                stack.enter_context(_watching(module, note(name, module)))
            self.scores(inputs)
        return {name: runs[0] for name, runs in grids.items() if len(runs) == 1 and runs[0]}

    def randomised(self, seed: int) -> "Network":
        """A copy with the values of every parameter shuffled: the same scale, nothing learned."""
        module = copy.deepcopy(self.module)
        generator = torch.Generator().manual_seed(seed)
        for parameter in module.parameters():
            order = torch.randperm(parameter.numel(), generator=generator).to(self.device)
            parameter.copy_(parameter.flatten()[order].view(parameter.shape))
        return replace(self, module=module)
