"""Random programs of views, in-place writes and shared nodes, run on both libraries side by side."""

import hypothesis
import numpy as np
from helpers import assert_same, leaf, random
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

import tinygrad_oni as oni

VIEWS = [
    lambda x: x[1:],
    lambda x: x[..., ::2],
    lambda x: x[0],
    lambda x: x[..., -1],
    lambda x: x.transpose(0, -1),
    lambda x: x.unsqueeze(0)[0],
    lambda x: x.narrow(-1, 0, 2),
    lambda x: x.expand(2, *x.shape)[1],
    lambda x: x.view(x.shape),
    lambda x: x.detach(),
]
FUNCTIONS = [
    lambda x, y: x + y,
    lambda x, y: x - 2 * y,
    lambda x, y: x.clone() * y.clone(),
    lambda x, y: x.clone().sin(),
    lambda x, y: (x.sum() + y) / 4,
    lambda x, y: x[[0, 0]],
    lambda x, y: x.clone().view(-1) if x.is_contiguous() else x.reshape(-1) * 1,
]
WRITES = [
    lambda x, y: x.add_(y.clone()),
    lambda x, y: x.sub_(y.mean(), alpha=2),
    lambda x, y: x.mul_(-0.5),
    lambda x, y: x.mul_(y.clone()),
    lambda x, y: x.copy_(y.clone()),
    lambda x, y: x.relu_(),
    lambda x, y: x.zero_(),
    lambda x, y: x.transpose_(0, -1) if x.grad_fn is not None and x._base is None else x,
    lambda x, y: x.__setitem__(0, y.mean()),
    lambda x, y: x.__setitem__([-1], y.mean()),
    lambda x, y: x.__setitem__(x > 0.5, y.mean()),
]
picks = st.integers(0, 30)


def programs(torch):
    class Program(RuleBasedStateMachine):
        @initialize()
        def start(self):
            self.leaves = {lib: [leaf(3, 3, lib=lib), leaf(3, lib=lib, seed=1)] for lib in (oni, torch)}
            self.values = {
                lib: [x * 1, v * 1, lib.tensor(random(3, 3, seed=2)), x.t()] for lib, (x, v) in self.leaves.items()
            }

        def both(self, action, *places):
            """PyTorch goes first. What it refuses is not part of the program."""
            results = {}
            for lib in (torch, oni):
                values = self.values[lib]
                try:
                    results[lib] = action(*[values[place % len(values)] for place in places])
                except RuntimeError, IndexError:
                    if lib is torch:
                        return {}
                    raise
            return results

        def keep(self, results):
            for lib, result in results.items():
                if result.numel():
                    self.values[lib].append(result)

        @rule(view=st.sampled_from(VIEWS), x=picks)
        def take_view(self, view, x):
            self.keep(self.both(view, x))

        @rule(function=st.sampled_from(FUNCTIONS), x=picks, y=picks)
        def compute(self, function, x, y):
            self.keep(self.both(function, x, y))

        @rule(write=st.sampled_from(WRITES), x=picks, y=picks)
        def write(self, write, x, y):
            self.both(write, x, y)

        @invariant()
        def values_and_gradients_agree(self):
            ours, theirs = self.values[oni], self.values[torch]
            assert_same(ours, theirs)
            assert [x.requires_grad for x in ours] == [x.requires_grad for x in theirs]
            try:
                expected = self.gradients(torch)
            except RuntimeError:  # a saved value was overwritten. We keep copies of some, so may still succeed.
                return
            assert_same(self.gradients(oni), expected)

        def gradients(self, lib):
            values, leaves = self.values[lib], self.leaves[lib]
            loss = sum((x * x * lib.tensor(random(*x.shape, seed=place))).sum() for place, x in enumerate(values))
            first = lib.autograd.grad(loss, leaves, create_graph=True, materialize_grads=True)
            second = lib.autograd.grad(sum(g.sum() for g in first), leaves, retain_graph=True, materialize_grads=True)
            plain_first = lib.autograd.grad(loss, leaves, retain_graph=True, materialize_grads=True)
            return first, second, plain_first

    return Program


def test_random_programs_agree_with_pytorch(torch):
    examples = 4 * hypothesis.settings().max_examples
    run_state_machine_as_test(
        programs(torch), settings=hypothesis.settings(max_examples=examples, stateful_step_count=20)
    )


def test_a_repeated_index_sends_gradient_only_to_the_value_that_stays():
    values, target = leaf(3), oni.zeros(2, dtype=oni.float64)
    target[[1, 0, 1]] = values
    target.backward(oni.tensor([5.0, 7.0]))
    assert (target.tolist(), values.grad.tolist()) == (values[[1, 2]].tolist(), [0, 5, 7])


def test_an_overlapping_write_reads_the_old_values():
    x = oni.arange(50_000.0)
    x[1:] = x[:-1]
    x[1:] += x[:-1]
    assert np.array_equal(x[2:].numpy(), 2 * np.arange(2, 50_000) - 3)
