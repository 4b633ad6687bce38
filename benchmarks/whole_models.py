"""Time whole models on tinygrad_oni, PyTorch and JAX, at sizes from a seed, after checking that they agree."""

import argparse
import importlib
import warnings

import numpy as np
from harness import Worker, median_seconds, peak_megabytes, take_turns
from models import MODELS, one_step

OURS, EAGER, COMPILED, JAX = ENGINES = "tinygrad_oni", "PyTorch eager", "torch.compile", "JAX jit"
TOLERANCE = 2e-3


def make_step(engine, name, seed):
    warnings.simplefilter("ignore")
    torch = importlib.import_module("torch" if engine in (EAGER, COMPILED) else "tinygrad_oni")
    torch.manual_seed(seed)
    model = MODELS[name](torch, np.random.default_rng(seed))
    if engine == JAX:
        return importlib.import_module("models_in_jax").one_step(name, model)
    return one_step(torch, model._replace(loss=torch.compile(model.loss)) if engine == COMPILED else model)


def first_results(step):
    """Of two steps, or else why the engine cannot run this model."""
    try:
        return np.array([step().tolist() for _ in range(2)])
    except RuntimeError as error:
        return str(error).splitlines()[0]


def memory(_):
    return peak_megabytes()


def compare(name, engines, seed, rounds):
    workers = {engine: Worker(make_step, engine, name, seed) for engine in engines}
    results = {engine: worker.run(first_results) for engine, worker in workers.items()}
    able = {engine: worker for engine, worker in workers.items() if not isinstance(results[engine], str)}
    for engine in able:
        error = np.linalg.norm(results[engine] - results[OURS]) / np.linalg.norm(results[OURS])
        if not error < TOLERANCE:
            raise SystemExit(f"{engine} and {OURS} differ by {error:.1e} on {name}")
    seconds = take_turns(able, median_seconds, rounds)
    print(f"{name}: {seconds[EAGER] / seconds[OURS]:.2f}x {EAGER}")
    for engine, worker in workers.items():
        figures = (
            f"{1e3 * seconds[engine]:9.3f} ms{worker.run(memory):7.0f} MB peak" if engine in able else results[engine]
        )
        print(f"  {engine:16}{figures}", flush=True)
        worker.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="the beginnings of the names to run (default: all)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--eager-only", action="store_true", help="leave out the peers that compile")
    options = parser.parse_args()
    for name in MODELS:
        if name.startswith(tuple(options.only or [""])):
            compare(name, ENGINES[:2] if options.eager_only else ENGINES, options.seed, options.rounds)


if __name__ == "__main__":
    main()
