"""The `oni` command."""

import argparse
import dataclasses
import math
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from tinygrad_oni import __version__, distributed

from . import ranks
from .errors import RunError
from .recipes import METHODS, MLP, OPTIMIZERS, VGG, Recipe

# So that --help and a mistyped option answer at once.
lazy from .classifier import Classifier
lazy from .data import any_kind, cifar10, fashion_mnist
lazy from .demo import demo
lazy from .reproduce.runner import reproduce
lazy from .run_folder import claim_folder
lazy from .train import train
lazy from .trained import export

EXPERIMENTS = {
    "fc": "a 5-layer network on CIFAR-10",
    "optimizers": "that network under each update rule",
    "init-scale": "the range of initial weight scales that works, at 3 and 5 layers",
    "mlp": "ONI against He and orthogonal initialisation on Fashion-MNIST",
    "spectrum": "that network's singular values after 200 steps",
    "scaling": "20 ONI layers at scale sqrt(2) and at 1",
    "iterations": "the effect of the number of Newton steps",
    "vgg": "a VGG-style network on CIFAR-10, with ONI and without",
    "gan": "a DCGAN with ONI or spectral norm in the discriminator",
}


def _ranged(kind: Callable[[str], Any], low: float, high: float, wanted: str) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        try:
            if low <= kind(text) <= high:
                return kind(text)
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"{text!r} is not {wanted}")

    return parse


def _whole(low: int, high: int) -> Callable[[str], Any]:
    return _ranged(int, low, high, f"a whole number from {low:,} to {high:,}")


_positive = _ranged(float, math.ulp(0), sys.float_info.max, "a positive number")


def _add_run_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", type=Path, metavar="PATH", help="where the data is (default: download it)")
    parser.add_argument("--epochs", type=_whole(1, 100_000), metavar="N", help="default: as published")
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: a new folder under runs/")
    parser.add_argument("--resume", action="store_true", help="continue the run in --out")


def _add_recipe(recipes: Any, kind: type[Recipe], summary: str) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = recipes.add_parser(kind.name, help=summary, description=summary)
    _add_run_options(parser)
    parser.add_argument("--seed", type=_whole(0, 2**32 - 1), default=0, metavar="N", help="default: %(default)s")
    parser.add_argument("--method", choices=METHODS, help="ONI, or plain layers with that init (default: %(default)s)")
    parser.add_argument(
        "-T", "--iterations", type=_whole(0, 1000), metavar="T", help="Newton steps (default: %(default)s)"
    )
    parser.add_argument("--scale", type=_positive, help="of the ONI weights (default: sqrt(2))")
    parser.add_argument("--optimizer", choices=OPTIMIZERS, help="default: %(default)s")
    parser.add_argument("--lr", type=_positive, help="default: as published, or 0.001 for rmsprop and adam")
    parser.add_argument("--batch-size", type=_whole(1, 2**20), metavar="N", help="default: %(default)s")
    parser.set_defaults(run=_train, kind=kind, **dataclasses.asdict(kind()))
    return parser


def _add_vgg_size(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--g", type=_whole(1, 100), default=VGG.g, help="convolutions per stage (default: %(default)s)")
    parser.add_argument("--k", type=_whole(1, 64), default=VGG.k, help="32k channels at first (default: %(default)s)")


def _add_experiments(experiments: Any) -> None:
    for name, summary in EXPERIMENTS.items():
        parser = experiments.add_parser(name, help=summary, description=summary)
        _add_run_options(parser)
        parser.add_argument("--seeds", type=_whole(1, 1000), default=1, metavar="N", help="repeat with this many seeds")
        parser.set_defaults(run=_reproduce, name=name)
    _add_vgg_size(experiments.choices["vgg"])
    experiments.choices["gan"].add_argument(
        "--width", type=_whole(1, 512), default=64, help="default: %(default)s; 16 suits a CPU"
    )


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="oni", description="Train networks whose weights stay orthogonal.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    demo = commands.add_parser("demo", help="compare ONI with plain layers on a bundled sample")
    demo.add_argument("--out", type=Path, metavar="DIR", help="default: a new folder under runs/")
    demo.set_defaults(run=_demo)

    recipes = commands.add_parser("train", help="train one model").add_subparsers(required=True, metavar="RECIPE")
    mlp = _add_recipe(recipes, MLP, "a fully connected network, on Fashion-MNIST by default")
    mlp.add_argument(
        "--depth", type=_whole(1, 1000), default=MLP.depth, metavar="N", help="layers (default: %(default)s)"
    )
    mlp.add_argument("--width", type=_whole(1, 2**14), default=MLP.width, metavar="N", help="default: %(default)s")
    vgg = _add_recipe(recipes, VGG, "a VGG-style network, on CIFAR-10 by default")
    _add_vgg_size(vgg)
    vgg.add_argument(
        "--no-augment", dest="augment", action="store_false", default=True, help="no random crops and flips"
    )

    _add_experiments(
        commands.add_parser("reproduce", help="run a published experiment").add_subparsers(
            required=True, metavar="NAME"
        )
    )

    export = commands.add_parser("export", help="write a trained model as plain layers, which PyTorch can load")
    export.add_argument("folder", type=Path, metavar="RUN", help="the folder that `oni train` wrote")
    export.add_argument("--out", type=Path, metavar="FILE", help="default: RUN/plain.safetensors")
    export.set_defaults(run=_export)
    return parser


def _demo(options: argparse.Namespace) -> None:
    demo(claim_folder(options.out, "demo"))


def _train(options: argparse.Namespace) -> None:
    recipe = options.kind(**{field.name: getattr(options, field.name) for field in dataclasses.fields(options.kind)})
    data = any_kind.load(options.data) if options.data else (cifar10 if options.kind is VGG else fashion_mnist).load()
    task = Classifier(recipe, data, options.seed, centre_first=False)
    options.out = claim_folder(options.out, recipe.name, options.resume) if ranks.is_first() else Path()
    train(task, options.epochs or recipe.epochs, options.out)


def _reproduce(options: argparse.Namespace) -> None:
    reproduce(options)


def _export(options: argparse.Namespace) -> None:
    export(options.folder, options.out or options.folder / "plain.safetensors")


def _join_other_ranks(options: argparse.Namespace) -> None:
    try:
        distributed.init_process_group()
    except RuntimeError as error:
        raise RunError(str(error)) from None
    if options.run is not _train and ranks.count() > 1:
        raise RunError("only `oni train` runs on several processes")


def _fail(message: object) -> int:
    if not ranks.is_first():
        time.sleep(2)  # if the first rank has the same trouble, it says so and ends the job meanwhile
    print(f"oni: {message}" if ranks.is_first() else f"oni: rank {distributed.get_rank()}: {message}", file=sys.stderr)
    return distributed.abort() if ranks.count() > 1 else 1


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        if distributed.launched_with_others():
            _join_other_ranks(options)
        options.run(options)
    except (RunError, MemoryError) as error:
        return _fail(error)
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else error)
    except KeyboardInterrupt:
        advice = f" To continue, repeat the command with --out {options.out} --resume"
        if ranks.is_first():
            print(f"oni: interrupted.{advice if options.out and 'resume' in options else ''}", file=sys.stderr)
        return 130
    return 0
