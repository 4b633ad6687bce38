"""An LSTM learns to predict the next value of a sine wave whose frequency it has to infer."""

import tinygrad_oni as torch  # or: import torch

nn = torch.nn
torch.manual_seed(0)

lstm, head = nn.LSTM(1, 24, batch_first=True), nn.Linear(24, 1)
optimizer = torch.optim.Adam([*lstm.parameters(), *head.parameters()], lr=0.02)

for step in range(80):
    waves = torch.sin(torch.arange(21) * (0.3 + torch.rand(32, 1)) + 6 * torch.rand(32, 1)).unsqueeze(-1)
    states, _ = lstm(waves[:, :-1])
    loss = nn.functional.mse_loss(head(states)[:, 3:], waves[:, 4:])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 20 == 19:
        print(f"step {step + 1}: loss {loss.item():.4f}")
