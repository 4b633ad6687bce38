"""ResNet-18 with the public ImageNet weights timm/resnet18.a1_in1k. Needs `pip install huggingface_hub`."""

from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

import tinygrad_oni as torch  # or: import torch

nn, F = torch.nn, torch.nn.functional


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1, self.bn1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False), nn.BatchNorm2d(outputs)
        self.downsample: nn.Module = nn.Identity()
        if stride > 1:
            self.downsample = nn.Sequential(nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        out = self.bn2(self.conv2(F.relu(self.bn1(self.conv1(x)), inplace=True)))
        out += self.downsample(x)
        return F.relu(out, inplace=True)


class ResNet18(nn.Module):
    def __init__(self, classes: int = 1000) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(Block(max(64, width // 2), width), Block(width, width)) for width in (64, 128, 256, 512)
        )
        self.fc = nn.Linear(512, classes)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = F.max_pool2d(F.relu(self.bn1(self.conv1(x))), 3, 2, 1)
        logits: torch.Tensor = self.fc(self.layer4(self.layer3(self.layer2(self.layer1(x)))).mean((2, 3)))
        return logits


model = ResNet18().eval()
weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
model.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})

rings = torch.linspace(-9, 9, 224).square()
image = torch.sin((rings + rings[:, None]) * torch.tensor([0.5, 0.6, 0.7]).view(1, 3, 1, 1))
with torch.no_grad():
    logits = model(image)
for logit, index in zip(*logits[0].topk(5)):
    print(f"ImageNet class {index}: logit {logit:.3f}")
