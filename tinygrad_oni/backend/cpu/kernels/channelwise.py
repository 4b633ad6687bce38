"""Windows that never mix channels: depthwise convolution and max pooling, with the channels along the vectors."""

from __future__ import annotations

import math

from .compiler import jit, kernel
from .images import following, pixel, pixel_count, position, taps_inside, windows
from .llvm.memory import Array, WordArray, address
from .llvm.simd import add, filled, lanes, lanewise, load, store
from .product import step
from .reduce import add_product
from .team import share, threaded

PRODUCTS_PER_THREAD = 30_000

_if_winner = lanewise(lambda xp, winner, tap, grad: xp.where(winner == tap, grad, 0))


@lanewise
def _challenge(xp, best, winner, value, tap):  # type: ignore[no-untyped-def]
    wins = (value > best) | (value != value)
    return xp.where(wins, value, best), xp.where(wins, tap, winner)


@jit
def _parts_for(out: Array, shape: WordArray) -> int:
    down, across = windows(shape)
    return pixel_count(out) * max(out.shape[3], lanes(out.data)) * down.taps * across.taps // PRODUCTS_PER_THREAD


@threaded
def _slide_part(
    part: int, parts: int, x: Array, weights: Array, bias: Array, out: Array, winners: Array, shape: WordArray
) -> None:
    (down, across), channels, pooling = windows(shape), x.shape[3], not address(weights.data)
    tap_down, tap_across = down.dilation * step(x, 3), across.dilation * step(x, 2)
    first, last = share(pixel_count(out), 1, part, parts)
    n, i, j = position(first, out.shape[1], out.shape[2])
    for index in range(first, last):
        top, first_i, last_i = taps_inside(down, i, x.shape[1])
        left, first_j, last_j = taps_inside(across, j, x.shape[2])
        origin, target = pixel(x, n, top, left), pixel(out, n, i, j)
        for c in range(0, channels, lanes(origin)):
            count = channels - c
            total = load(bias.data + c, count) if address(bias.data) else filled(origin, -math.inf if pooling else 0.0)
            winner = filled(origin, first_i * across.taps + first_j)
            for tap_i in range(first_i, last_i):
                for tap_j in range(first_j, last_j):
                    value, tap = (
                        load(origin + (tap_i * tap_down + tap_j * tap_across + c), count),
                        tap_i * across.taps + tap_j,
                    )
                    if pooling:
                        total, winner = _challenge(total, winner, value, tap)
                    else:
                        total = add_product(total, value, load(weights.data + (tap * channels + c), count))
            store(target + c, total, count)
            if pooling:
                store(winners.data + (index * channels + c), winner, count)
        n, i, j = following(n, i, j, out.shape[1], out.shape[2])


@kernel()
def slide(
    board: WordArray, x: Array, weights: Array, bias: Array, out: Array, winners: Array, shape: WordArray
) -> None:
    """With dense (taps, channels) weights, convolve. Without, take each window's maximum and note its tap."""
    _slide_part(board, _parts_for(out, shape), (x, weights, bias, out, winners, shape))


@threaded
def _slide_back_part(
    part: int, parts: int, x: Array, grad: Array, winners: Array, sums: Array, shape: WordArray
) -> None:
    (down, across), channels, pooling = windows(shape), x.shape[3], address(winners.data)
    # Windows overlap, so when they write to the image each thread takes whole images.
    first, last = share(pixel_count(grad), grad.shape[1] * grad.shape[2] if pooling else 1, part, parts)
    n, i, j = position(first, grad.shape[1], grad.shape[2])
    for index in range(first, last):
        top, first_i, last_i = taps_inside(down, i, x.shape[1])
        left, first_j, last_j = taps_inside(across, j, x.shape[2])
        for tap_i in range(first_i, last_i):
            for tap_j in range(first_j, last_j):
                seen = pixel(x, n, top + tap_i * down.dilation, left + tap_j * across.dilation)
                tap = tap_i * across.taps + tap_j
                for c in range(0, channels, lanes(seen)):
                    count, at = channels - c, index * channels + c
                    upstream = load(grad.data + at, count)
                    if pooling:
                        routed = _if_winner(load(winners.data + at, count), tap, upstream)
                        store(seen + c, add(load(seen + c, count), routed), count)
                    else:
                        total = sums.data + ((part * sums.shape[1] + tap) * channels + c)
                        store(total, add_product(load(total, count), load(seen + c, count), upstream), count)
        n, i, j = following(n, i, j, grad.shape[1], grad.shape[2])


@kernel()
def slide_back(board: WordArray, x: Array, grad: Array, winners: Array, sums: Array, shape: WordArray) -> None:
    """With winners, add each gradient to its winner in `x`. Without, add the weights' to (threads, taps, channels) sums."""
    parts = _parts_for(grad, shape)
    _slide_back_part(board, min(parts, sums.shape[0]) if sums.ndim else parts, (x, grad, winners, sums, shape))
