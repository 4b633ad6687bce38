"""A small convolutional network learns to tell horizontal stripes from vertical ones."""

import tinygrad_oni as torch  # or: import torch

nn = torch.nn
torch.manual_seed(0)

labels = torch.randint(2, (512,))
waves = torch.sin(torch.arange(16) * (0.5 + torch.rand(512, 1, 1, 1)) + 6 * torch.rand(512, 1, 1, 1))
images = torch.where(labels.view(-1, 1, 1, 1) == 0, waves, waves.mT) + 0.7 * torch.randn(512, 1, 16, 16)
train, test = torch.utils.data.random_split(torch.utils.data.TensorDataset(images, labels), [0.75, 0.25])

model = nn.Sequential(
    nn.Conv2d(1, 8, 3, padding=1, bias=False), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2),
    nn.Conv2d(8, 16, 3, padding=1), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 2),
)  # fmt: skip
optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)

for epoch in range(5):
    for x, y in torch.utils.data.DataLoader(train, batch_size=32, shuffle=True):
        loss = nn.functional.cross_entropy(model(x), y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    print(f"epoch {epoch + 1}: loss {loss.item():.4f}")

model.eval()
with torch.no_grad():
    x, y = next(iter(torch.utils.data.DataLoader(test, batch_size=len(test))))
    print(f"test accuracy {(model(x).argmax(1) == y).float().mean():.3f}")
