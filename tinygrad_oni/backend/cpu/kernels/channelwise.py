"""Windows that never mix channels: depthwise convolution and pooling, with the channels along the vectors."""

import math

from .compiler import jit, kernel
from .images import input_of, outputs_inside, pixel, pixel_count, windows
from .llvm.memory import Array, Pointer, WordArray, address
from .llvm.simd import add, filled, lanes, lanewise, load, store
from .reduce import add_product
from .team import share, threaded

PRODUCTS_PER_THREAD = 30_000

_if_winner = lanewise(lambda xp, winner, tap, grad: xp.where(winner == tap, grad, 0))


@lanewise
def _challenge(xp, best, winner, value, tap):  # type: ignore[no-untyped-def]
    wins = (value > best) | (value != value) | (winner < 0)
    return xp.where(wins, value, best), xp.where(wins, tap, winner)


@jit
def _parts_for(out: Array, shape: WordArray) -> int:
    down, across = windows(shape)
    return pixel_count(out) * max(out.shape[3], lanes(out.data)) * down.taps * across.taps // PRODUCTS_PER_THREAD


@jit
def _tap_on_line(x: Array, out: Array, shape: WordArray, line: int, tap: int) -> tuple[Pointer, int, int, int]:
    """The pixel that a tap sees from the first output of a line for which it is inside the image.

    Also that output, the end of their range, and the distance between the pixels seen.
    """
    (down, across), (n, i) = windows(shape), divmod(line, out.shape[1])
    tap_i, tap_j = divmod(tap, across.taps)
    at_i, (first, last) = input_of(down, i, tap_i), outputs_inside(across, tap_j, tap_j, x.shape[2], out.shape[2])
    seen = pixel(x, n, at_i, input_of(across, first, tap_j))
    return seen, first, last if 0 <= at_i < x.shape[1] else first, across.stride * x.shape[3]


@threaded
def _slide_part(
    part: int,
    parts: int,
    x: Array,
    weights: Array,
    bias: Array,
    out: Array,
    winners: Array,
    factor: float,
    shape: WordArray,
) -> None:
    (down, across), channels, pooling = windows(shape), x.shape[3], address(winners.data)
    size, length = lanes(x.data), out.shape[2] * channels
    first_line, last_line = share(out.shape[0] * out.shape[1], 1, part, parts)
    for line in range(first_line, last_line):
        totals, taps = out.data + line * length, winners.data + line * length
        for c in range(0, channels, size):
            start = (
                load(bias.data + c, channels - c)
                if address(bias.data)
                else filled(totals, -math.inf if pooling else 0.0)
            )
            for at in range(c, length, channels):
                store(totals + at, start, channels - c)
                if pooling:
                    store(taps + at, filled(totals, -1.0), channels - c)
        for tap in range(down.taps * across.taps):
            seen, first, last, hop = _tap_on_line(x, out, shape, line, tap)
            for c in range(0, channels, size):
                count, source = channels - c, seen + c
                if pooling:
                    for j in range(first, last):
                        at = j * channels + c
                        best, winner = _challenge(
                            load(totals + at, count), load(taps + at, count), load(source, count), tap
                        )
                        store(totals + at, best, count)
                        store(taps + at, winner, count)
                        source += hop
                else:
                    weight = (
                        load(weights.data + (tap * channels + c), count)
                        if address(weights.data)
                        else filled(seen, factor)
                    )
                    for j in range(first, last):
                        # Spare lanes add zero to the next pixel, since a masked store is slow on some processors.
                        total, room = totals + (j * channels + c), size if c and j + 1 < last else count
                        store(total, add_product(load(total, room), load(source, count), weight), room)
                        source += hop


@kernel()
def slide(
    board: WordArray, x: Array, weights: Array, bias: Array, out: Array, winners: Array, factor: float, shape: WordArray
) -> None:
    """With winners, note each window's maximum and tap. Else convolve with (taps, channels) weights, or a factor."""
    _slide_part(board, _parts_for(out, shape), (x, weights, bias, out, winners, factor, shape))


@threaded
def _slide_back_part(
    part: int, parts: int, x: Array, grad: Array, winners: Array, sums: Array, factor: float, shape: WordArray
) -> None:
    (down, across), channels, pooling = windows(shape), x.shape[3], not address(sums.data)
    length, size = grad.shape[2] * channels, lanes(x.data)
    # Windows overlap, so when they write to the image each thread takes whole images.
    first_line, last_line = share(grad.shape[0] * grad.shape[1], grad.shape[1] if pooling else 1, part, parts)
    for line in range(first_line, last_line):
        if pooling and line % grad.shape[1] == 0:
            image, elements = pixel(x, line // grad.shape[1], 0, 0), x.shape[1] * x.shape[2] * channels
            for at in range(0, elements, size):
                store(image + at, filled(image, 0.0), elements - at)
        for tap in range(down.taps * across.taps):
            seen, first, last, hop = _tap_on_line(x, grad, shape, line, tap)
            for c in range(0, channels, size):
                count, source, total = channels - c, seen + c, filled(seen, 0.0)
                for j in range(first, last):
                    at = line * length + j * channels + c
                    upstream = load(grad.data + at, count)
                    if address(winners.data):
                        won = _if_winner(load(winners.data + at, count), tap, upstream)
                        store(source, add(load(source, count), won), count)
                    elif pooling:
                        store(source, add_product(load(source, count), upstream, factor), count)
                    else:
                        total = add_product(total, load(source, count), upstream)
                    source += hop
                if not pooling:
                    mine = sums.data + ((part * sums.shape[1] + tap) * channels + c)
                    store(mine, add(load(mine, count), total), count)


@kernel()
def slide_back(
    board: WordArray, x: Array, grad: Array, winners: Array, sums: Array, factor: float, shape: WordArray
) -> None:
    """Fill (threads, taps, channels) `sums`. Without them, fill `x` with the transpose of `slide`'s pooling."""
    parts = _parts_for(grad, shape)
    _slide_back_part(board, min(parts, sums.shape[0]) if sums.ndim else parts, (x, grad, winners, sums, factor, shape))
