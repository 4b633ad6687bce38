"""Time one training step on tinygrad_oni, PyTorch and JAX, after checking that they compute the same thing."""

import argparse

import numpy as np
from engines import ENGINES, OURS, WITH_OUR_FORM
from harness import Worker, median_seconds, peak_megabytes, take_turns
from workloads import HEADLINE, variations

LOSS_TOLERANCE = 1e-4
# Rounding can put an input of a ReLU on either side of zero, and one such input moves a gradient by about 0.5%.
GRADIENT_TOLERANCE = 2e-2


def make_engine(name, workload):
    return (ENGINES | WITH_OUR_FORM)[name](workload)


def step_seconds(engine):
    return median_seconds(engine.step)


def memory(_):
    return peak_megabytes()


def outcome(engine):
    """The first loss and gradients, and the loss after two updates."""
    loss, gradients = engine.loss_and_gradients()
    losses = [engine.step() for _ in range(3)]
    named = {f"{name} {depth}": grad for depth, layer in enumerate(gradients) for name, grad in layer.items()}
    return {"loss": np.array(loss), "later loss": np.array(losses[-1])} | named


def check_agreement(outcomes):
    for engine, values in outcomes.items():
        for name, ours in outcomes[OURS].items():
            error = np.linalg.norm(values[name] - ours) / np.linalg.norm(ours)
            if not error < (LOSS_TOLERANCE if "loss" in name else GRADIENT_TOLERANCE):
                raise SystemExit(f"{engine} and {OURS} differ by {error:.1e} in {name}")


def compare(workload, names, rounds):
    workers = {name: Worker(make_engine, name, workload) for name in names}
    check_agreement({name: worker.run(outcome) for name, worker in workers.items()})
    seconds = take_turns(workers, step_seconds, rounds)
    lead = min(seconds[name] for name in names if name in ENGINES and name != OURS) / seconds[OURS]
    verdict = (
        f", target {workload.target:.3g}x {'met' if lead >= workload.target else 'MISSED'}" if workload.target else ""
    )
    print(f"{workload.name}: {lead:.2f}x the fastest peer{verdict}")
    for name, worker in workers.items():
        print(f"  {name:26}{1e3 * seconds[name]:9.3f} ms{worker.run(memory):7.0f} MB peak", flush=True)
        worker.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="workloads (default: all)")
    parser.add_argument("--vary", type=int, metavar="SEED", help="draw other widths and batch sizes")
    parser.add_argument("--our-form", action="store_true", help="also give the peers our form of the iteration")
    parser.add_argument("--skip", action="append", default=[], choices=list(ENGINES)[1:], help="leave a peer out")
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()
    for workload in HEADLINE if options.vary is None else variations(options.vary):
        if not options.names or workload.name.split()[0] in options.names:
            names = [*ENGINES, *(WITH_OUR_FORM if options.our_form and workload.oni else ())]
            skipped = [*options.skip, *([] if workload.image else ["PyTorch channels-last"])]
            compare(workload, [name for name in names if name.split(",")[0] not in skipped], options.rounds)


if __name__ == "__main__":
    main()
