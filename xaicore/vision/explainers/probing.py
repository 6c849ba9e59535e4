"""Explainers that score dimmed or covered copies of the photo."""

import torch
from torch import Tensor
from torch.nn import functional

from xaicore.vision.explainers import IG_STEPS, OCCLUSION_STRIDES
from xaicore.vision.explainers.request import Request


def scorecam(request: Request) -> Tensor:
    """Channels weighted by the softmax of the score of the photo seen through each."""
    inputs = request.inputs
    channels = request.network.capture(inputs, request.layer).activations[0]
    low, high = channels.amin((1, 2), keepdim=True), channels.amax((1, 2), keepdim=True)
    varied = (high > low).flatten()
    masks = ((channels - low) / (high - low))[varied, None]
    # A constant channel hides the whole photo, so one pass serves them all.
    scores = request.score(torch.zeros_like(inputs)).repeat(len(channels))
    if len(masks):
        seen = (
            inputs * functional.interpolate(batch, inputs.shape[2:], mode="bilinear")
            for batch in masks.split(request.batch)
        )
        scores[varied] = torch.cat([request.score(batch, of=len(masks)) for batch in seen])
    return (scores.softmax(dim=0)[:, None, None] * channels).sum(dim=0)


def integrated_gradients(request: Request) -> Tensor:
    from captum.attr import IntegratedGradients

    method = IntegratedGradients(lambda inputs: request.score(inputs, of=IG_STEPS))
    values: Tensor = method.attribute(
        request.inputs, n_steps=IG_STEPS, internal_batch_size=request.batch
    )
    return values[0].sum(dim=0)


def occlusion(request: Request) -> Tensor:
    from captum.attr import Occlusion

    strides = [max(side // OCCLUSION_STRIDES, 1) for side in request.network.size]
    values: Tensor = Occlusion(request.score).attribute(
        request.inputs,
        sliding_window_shapes=(3, *(2 * stride for stride in strides)),
        strides=(3, *strides),
        perturbations_per_eval=request.batch,
    )
    return values[0, 0]
