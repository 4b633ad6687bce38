"""A character-level transformer learns a few sentences, and continues one."""

import tinygrad_oni as torch  # or: import torch

nn, F = torch.nn, torch.nn.functional
torch.manual_seed(0)

TEXT = "the gradient flows back through every layer. orthogonal weights keep its length. so deep networks can learn. "
ALPHABET, CONTEXT, WIDTH = sorted(set(TEXT)), 16, 48
codes = torch.tensor([ALPHABET.index(letter) for letter in 2 * TEXT])


class Writer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.letters, self.places = nn.Embedding(len(ALPHABET), WIDTH), nn.Embedding(CONTEXT, WIDTH)
        layer = nn.TransformerEncoderLayer(WIDTH, 4, 96, dropout=0.0, activation="gelu", batch_first=True)
        self.body, self.head = nn.TransformerEncoder(layer, 2), nn.Linear(WIDTH, len(ALPHABET))

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        length = tokens.size(1)
        future = torch.ones(length, length, dtype=torch.bool).triu(1)
        features = self.body(self.letters(tokens) + self.places(torch.arange(length)), mask=future)
        scores: torch.Tensor = self.head(features)
        return scores


model = Writer()
optimizer = torch.optim.AdamW(model.parameters())
schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, total_steps=120)
for step in range(120):
    windows = codes[torch.randint(len(TEXT), (16, 1)) + torch.arange(CONTEXT + 1)]
    loss = F.cross_entropy(model(windows[:, :-1]).transpose(1, 2), windows[:, 1:])
    optimizer.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    schedule.step()
    if step % 30 == 29:
        print(f"step {step + 1}: loss {loss.item():.4f}")

written = codes[None, :12]
with torch.no_grad():
    for _ in range(60):
        written = torch.cat([written, model(written[:, -CONTEXT:])[:, -1:].argmax(-1)], 1)
print("".join(ALPHABET[code] for code in written[0]))
