"""The built-in network and its training."""

import math
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import expit, log_softmax, softmax
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from xaicore.progress import Progress
from xaicore.tabular.batching import slices
from xaicore.tabular.dataset import Indices, TableData
from xaicore.tabular.models.encoding import fit_encoding
from xaicore.tabular.models.network import Network, layers
from xaicore.tabular.models.splitting import split_off

Floats = NDArray[np.float32]

HIDDEN = (50, 50)
LEARNING_RATE = 3e-4
BATCH_ROWS = 100
MOST_BATCHES = 200  # an epoch of a very large table is a sample of it
MOST_EPOCHS = 1000
PATIENCE = 50


def untrained(data: TableData, *, standardise: bool, seed: int, smooth: bool = False) -> Network:
    encoding = fit_encoding(data, standardise=standardise)
    outputs = 1 if len(data.classes) == 2 else len(data.classes)
    body = layers(
        [len(encoding.owner), *HIDDEN, outputs], torch.Generator().manual_seed(seed), smooth=smooth
    )
    return Network("mlp", body, encoding)


def fit_mlp(data: TableData, *, seed: int, progress: Progress) -> Network:
    """Train until the validation loss stops falling, and keep the best weights."""
    # The SancScreen paper feeds raw values; on most tables that would not train.
    network = untrained(data, standardise=data.name != "sancscreen", seed=seed)
    rng, trainer = np.random.default_rng(seed), Trainer(network)
    inputs, labels = network.inputs(data.train_x).numpy(), data.train_y
    training, validation = split_off(labels, rng)
    most_rows = BATCH_ROWS * MOST_BATCHES
    validation = rng.permutation(validation)[:most_rows]
    lowest, best_epoch, best = math.inf, 0, trainer.weights.copy()
    for epoch in range(MOST_EPOCHS):
        progress(epoch / MOST_EPOCHS, "Training mlp")
        order = rng.choice(training, min(len(training), most_rows), replace=False)
        for batch in slices(len(order), BATCH_ROWS):
            trainer.step(inputs[order[batch]], labels[order[batch]])
        loss = trainer.loss(inputs[validation], labels[validation])
        if loss < lowest:
            lowest, best_epoch, best = loss, epoch, trainer.weights.copy()
        elif epoch - best_epoch >= PATIENCE:
            break
    vector_to_parameters(torch.from_numpy(best), network.body.parameters())
    return network


class Trainer:
    """Cross-entropy and torch's Adam on a ReLU network, written out in numpy.

    At this size torch spends most of a step on bookkeeping, and takes five times as long.
    """

    def __init__(self, network: Network) -> None:
        tensors = list(network.body.parameters())
        self.weights: Floats = parameters_to_vector(tensors).detach().numpy()
        self.gradient, self.mean, self.square = np.zeros((3, len(self.weights)), np.float32)
        self.steps = 0
        spans = list(pairwise(np.cumsum([0, *(tensor.numel() for tensor in tensors)])))

        def by_layer(flat: Floats) -> list[tuple[Floats, Floats]]:
            views = [flat[a:b].reshape(t.shape) for (a, b), t in zip(spans, tensors, strict=True)]
            return list(zip(views[::2], views[1::2], strict=True))

        self.layers, self.layer_gradients = by_layer(self.weights), by_layer(self.gradient)

    def activations(self, inputs: Floats) -> list[Floats]:
        """The inputs, each hidden layer, and the logits."""
        found = [inputs]
        for weight, bias in self.layers[:-1]:
            found.append(np.maximum(found[-1] @ weight.T + bias, 0))
        weight, bias = self.layers[-1]
        return [*found, found[-1] @ weight.T + bias]

    def loss(self, inputs: Floats, labels: Indices) -> float:
        logits = self.activations(inputs)[-1]
        if logits.shape[1] == 1:
            logits = np.hstack([np.zeros_like(logits), logits])
        return -float(log_softmax(logits, axis=1)[np.arange(len(labels)), labels].mean())

    def step(self, inputs: Floats, labels: Indices) -> None:
        *below, logits = self.activations(inputs)
        if logits.shape[1] == 1:
            error = expit(logits) - labels[:, None].astype(np.float32)
        else:
            error = softmax(logits, axis=1)
            error[np.arange(len(labels)), labels] -= 1
        error /= len(labels)
        for layer in reversed(range(len(below))):
            weight_gradient, bias_gradient = self.layer_gradients[layer]
            np.matmul(error.T, below[layer], out=weight_gradient)
            error.sum(0, out=bias_gradient)
            if layer:
                error = error @ self.layers[layer][0] * (below[layer] > 0)
        self.steps += 1
        self.mean += 0.1 * (self.gradient - self.mean)
        self.square += 0.001 * (self.gradient**2 - self.square)
        spread = np.sqrt(self.square / (1 - 0.999**self.steps)) + 1e-8
        self.weights -= LEARNING_RATE / (1 - 0.9**self.steps) * self.mean / spread
