"""FullyConnectedNet and Solver."""

import numpy as np
import pytest
from helpers import assert_same, random

from tinygrad_oni.experiments import FullyConnectedNet, Solver

X, Y = random(6, 5), np.arange(6) % 3


@pytest.mark.parametrize("normalization", [None, "batchnorm", "layernorm"])
@pytest.mark.parametrize("keep", [1, 0.7])
def test_gradients_match_those_from_editing_params(normalization, keep):
    model = FullyConnectedNet([4, 7], 5, 3, keep, normalization, reg=0.3, weight_scale=0.5, dtype=np.float64, seed=1)
    for name in model.params:
        model.params[name] = model.params[name] + 0.1
    _, grads = model.loss(X, Y)
    assert list(grads) == list(model.params)
    for name, values in model.params.items():
        numeric = np.zeros_like(values)
        for index in np.ndindex(values.shape):
            for step in 1e-6, -1e-6:
                values[index] += step
                numeric[index] += model.loss(X, Y)[0] / (2 * step)
                values[index] -= step
        np.testing.assert_allclose(grads[name], numeric, atol=1e-7)


def test_scores_and_loss_follow_the_definition():
    model = FullyConnectedNet([4], 5, 3, dropout_keep_ratio=1, reg=0.5, weight_scale=1)
    p = model.params
    p["b1"] += 1
    scores = np.maximum(X @ p["W1"] + p["b1"], 0) @ p["W2"] + p["b2"]
    loss = np.mean(np.log(np.exp(scores).sum(1)) - scores[range(6), Y]) + 0.25 * (
        np.sum(p["W1"] ** 2) + np.sum(p["W2"] ** 2)
    )
    assert_same(model.loss(X.reshape(6, 5, 1)), scores.astype(np.float32))
    assert model.loss(X, Y)[0] == pytest.approx(loss, rel=1e-5)


@pytest.fixture
def data():
    np.random.seed(0)
    inputs = random(400, 5)
    labels = (inputs @ random(5, 3, seed=1)).argmax(1)
    return {"X_train": inputs[:300], "y_train": labels[:300], "X_val": inputs[300:], "y_val": labels[300:]}


@pytest.mark.parametrize("rule", ["sgd", "sgd_momentum", "rmsprop", "adam"])
def test_the_solver_learns_and_keeps_the_best_parameters(rule, data):
    model, rate = (
        FullyConnectedNet([20], 5, 3, normalization="batchnorm", weight_scale=0.3),
        0.1 if "sgd" in rule else 0.02,
    )
    solver = Solver(
        model, data, rule, {"learning_rate": rate}, lr_decay=0.9, batch_size=30, num_epochs=6, verbose=False
    )
    solver.train()
    assert [len(solver.loss_history), len(solver.train_acc_history), len(solver.val_acc_history)] == [60, 7, 7]
    assert (
        solver.check_accuracy(data["X_val"], data["y_val"]) == solver.best_val_acc == max(solver.val_acc_history) > 0.85
    )
    assert solver.optim_configs["W1"]["learning_rate"] == pytest.approx(rate * 0.9**6)


def test_a_diverging_solver_warns_and_leaves_finite_parameters(data):
    model = FullyConnectedNet([20, 20], 5, 3, weight_scale=1)
    with pytest.warns(UserWarning, match="training diverged"):
        Solver(model, data, optim_config={"learning_rate": 1e9}, verbose=False).train()
    assert all(np.isfinite(values).all() for values in model.params.values())
