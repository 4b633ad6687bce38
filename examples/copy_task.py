"""An RNN must repeat five symbols after a long delay, which an orthogonal recurrence can bridge."""

import math
import sys

import tinygrad_oni as torch
from tinygrad_oni import Tensor, nn

SYMBOLS, LENGTH, HIDDEN = 8, 5, 96
BLANK, GO = SYMBOLS, SYMBOLS + 1


def batch(size: int, delay: int) -> tuple[Tensor, Tensor]:
    message = torch.randint(SYMBOLS, (LENGTH, size))
    inputs = torch.full((LENGTH + delay + LENGTH, size), BLANK)
    inputs[:LENGTH], inputs[-LENGTH - 1] = message, GO
    return nn.functional.one_hot(inputs, GO + 1).float() * (inputs != BLANK)[..., None], message


def accuracy_after_training(kind: str, delay: int, steps: int) -> float:
    torch.manual_seed(0)
    rnn, head = nn.RNN(GO + 1, HIDDEN, bias=False), nn.Linear(HIDDEN, SYMBOLS)
    recurrence, rest = rnn.weight_hh_l0, [rnn.weight_ih_l0, *head.parameters()]
    if kind == "orthogonal at the start":
        nn.init.orthogonal_(recurrence)
    if kind == "ONI":  # an error in a singular value compounds over the delay, hence the tolerance
        nn.utils.parametrizations.oni(rnn, "weight_hh_l0", tolerance=1e-4)
    optimizer = torch.optim.Adam([{"params": [recurrence], "lr": 3e-4}, {"params": rest}], lr=3e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)

    def scores_and_message(size: int) -> tuple[Tensor, Tensor]:
        inputs, message = batch(size, delay)
        return head(math.sqrt(HIDDEN) * rnn(inputs)[0][-LENGTH:]), message

    for _ in range(steps):
        scores, message = scores_and_message(64)
        optimizer.zero_grad()
        nn.functional.cross_entropy(scores.flatten(0, 1), message.flatten()).backward()
        nn.utils.clip_grad_norm_([recurrence, *rest], 1.0)
        optimizer.step()
        schedule.step()
    scores, message = scores_and_message(1000)
    return float((scores.argmax(-1) == message).float().mean())


if __name__ == "__main__":
    delay, steps = map(int, sys.argv[1:] or ["1000", "400"])
    for kind in "ONI", "plain", "orthogonal at the start":
        print(f"{kind}: {accuracy_after_training(kind, delay, steps):.1%} of symbols right after {delay} steps")
