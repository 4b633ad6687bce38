"""Time op families, or what surrounds a model, against PyTorch eager, on shapes from a seed, worst ratio first."""

import argparse
import importlib
import os
import statistics
import warnings
from functools import partial

import numpy as np
from harness import Worker, median_seconds, take_turns
from op_cases import cases
from programs import PROGRAMS

LIBRARIES = "tinygrad_oni", "torch"


def load(name):
    warnings.simplefilter("ignore")
    return importlib.import_module(name)


def time_cases(chosen, torch):
    return np.array([median_seconds(case.prepare(torch), 0.02) for case in chosen])


def time_program(name, seed, torch):
    return median_seconds(PROGRAMS[name](torch, np.random.default_rng(seed)), 0.4)


def report(rows):
    for name, (ours, theirs) in sorted(rows.items(), key=lambda row: row[1][1] / row[1][0]):
        print(f"{theirs / ours:6.2f}x {1e3 * ours:10.3f} ms {1e3 * theirs:10.3f} ms  {name}")
    ratios = [theirs / ours for ours, theirs in rows.values()]
    behind = sum(ratio < 0.8 for ratio in ratios)
    means = f"geometric mean {statistics.geometric_mean(ratios):.2f}x, median {statistics.median(ratios):.2f}x"
    print(f"{means}; {behind} of {len(ratios)} rows below 0.8x")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["ops", "programs"])
    parser.add_argument("only", nargs="*", help="the beginnings of the names to run (default: all)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--keep-pages", action="store_true", help="tell glibc's malloc to, which helps PyTorch")
    options = parser.parse_args()
    if options.keep_pages:
        os.environ.update(MALLOC_MMAP_THRESHOLD_=str(2**25), MALLOC_TRIM_THRESHOLD_=str(2**31))
    workers, wanted, rows = {name: Worker(load, name) for name in LIBRARIES}, tuple(options.only or [""]), {}
    if options.what == "ops":
        chosen = [case for case in cases(options.seed) if case.family.startswith(wanted)]
        for start in range(0, len(chosen), 16):
            times = take_turns(workers, partial(time_cases, chosen[start : start + 16]), options.rounds)
            rows |= dict(zip(map(str, chosen[start : start + 16]), zip(*times.values())))
    else:
        for name in (name for name in PROGRAMS if name.startswith(wanted)):
            rows[name] = tuple(take_turns(workers, partial(time_program, name, options.seed), options.rounds).values())
    print(f"  lead {LIBRARIES[0]:>13} {LIBRARIES[1]:>13}")
    report(rows)
    for worker in workers.values():
        worker.close()


if __name__ == "__main__":
    main()
