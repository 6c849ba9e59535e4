"""The built-in forest and network, and their files."""

import json
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
import torch
from sklearn.ensemble import RandomForestClassifier
from table_cases import mixed_table, numeric_table, table

from xaicore.errors import InputError
from xaicore.tabular.explainers import default_explainers, explain
from xaicore.tabular.models import BUILT_IN, load_model, model_bytes, train_model
from xaicore.tabular.models.mlp import LEARNING_RATE, Trainer, untrained

MIXED = mixed_table(3, rows=200, target=2)


def test_forest_is_scikit_learns_with_the_papers_seed():
    stock = RandomForestClassifier(300, random_state=123).fit(MIXED.train_x, MIXED.train_y)
    predicted = train_model("forest", MIXED).predict(MIXED.x)
    np.testing.assert_allclose(predicted, stock.predict_proba(MIXED.x), atol=1e-12)


@pytest.mark.parametrize("classes", [2, 3])
def test_training_steps_are_torchs(classes):
    data = numeric_table(classes=classes)
    network = untrained(data, standardise=True, seed=0)
    trainer, inputs, labels = (
        Trainer(network),
        network.inputs(data.train_x),
        torch.tensor(data.train_y),
    )
    optimiser = torch.optim.Adam(network.body.parameters(), LEARNING_RATE)
    for _ in range(30):
        scores = network.body(inputs)
        if classes == 2:
            loss = torch.nn.functional.binary_cross_entropy(scores.sigmoid()[:, 0], labels.float())
        else:
            loss = torch.nn.functional.cross_entropy(scores, labels)
        assert trainer.loss(inputs.numpy(), data.train_y) == pytest.approx(loss.item(), abs=1e-5)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        trainer.step(inputs.numpy(), data.train_y)
    weights = torch.nn.utils.parameters_to_vector(network.body.parameters()).detach()
    np.testing.assert_allclose(trainer.weights, weights, atol=1e-4)


@pytest.mark.parametrize("name", BUILT_IN)
def test_learns_from_categories_gaps_and_any_scale(name):
    assert np.mean(train_model(name, MIXED).predict(MIXED.x).argmax(1) == MIXED.y) > 0.7


@pytest.mark.parametrize("name", BUILT_IN)
def test_tiny_table_with_empty_and_constant_columns_and_an_absent_class(name):
    x = [[0, np.nan, 5, 0], [1, np.nan, 5, 1], [2, np.nan, 5, 0], [3, np.nan, 5, 1]]
    levels = {"col 3": ("x", "y", "never in training")}
    data = table(
        x, [0, 0, 2, 2], [[np.nan, 1, 6, 2]], classes=("a", "b", "c"), categories=levels, target=2
    )
    model = train_model(name, data)
    assert model.predict(data.train_x).argmax(1).tolist() == [0, 0, 2, 2]
    for explainer in default_explainers(model):
        assert np.isfinite(explain(model, explainer, data.x, data).values).all()
        assert explain(model, explainer, data.x[:0], data).values.shape == (0, 4)


@pytest.mark.parametrize("name", BUILT_IN)
def test_randomised_model_has_lost_what_it_learned(name):
    model = train_model(name, MIXED)
    before = model.predict(MIXED.x)
    right = [np.mean(model.randomised(s).predict(MIXED.x).argmax(1) == MIXED.y) for s in range(5)]
    assert np.mean(right) < 0.5 and model.randomised(0).digest != model.digest
    np.testing.assert_array_equal(model.predict(MIXED.x), before)


@pytest.mark.parametrize("name", BUILT_IN)
def test_model_file_round_trip_and_refusals(name, tmp_path):
    model = train_model(name, MIXED)
    suffix, content = model_bytes(model, MIXED)
    path = tmp_path / f"kept{suffix}"
    path.write_bytes(content)
    loaded = load_model(path, MIXED)
    assert (loaded.name, loaded.digest) == ("kept", model.digest)
    with pytest.raises(InputError, match="trained on other classes"):
        load_model(path, replace(MIXED, classes=("c", "b", "a")))

    arrays = safetensors.numpy.load(content)
    header = json.dumps(json.loads(arrays["xaicore"].tobytes()) | {"format": 99}).encode()
    safetensors.numpy.save_file(arrays | {"xaicore": np.frombuffer(header, np.uint8)}, path)
    with pytest.raises(InputError, match="format 99 is newer"):
        load_model(path, MIXED)
    indices = "feature" if name == "forest" else "owner"
    safetensors.numpy.save_file(arrays | {indices: arrays[indices] + 4}, path)
    with pytest.raises(InputError, match="can't be read"):
        load_model(path, MIXED)
