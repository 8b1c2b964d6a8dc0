"""A small U-Net that learns to predict noise, and a moving average of its weights."""

import copy

import torch
import torch.nn.functional as F
from repeatable import initialised, integers, noise, report
from torch import nn


@torch.jit.script
def embedding(t: torch.Tensor):
    angles = t[:, None] * torch.exp(-torch.arange(4) * 1.5)
    return torch.cat((angles.sin(), angles.cos()), dim=-1)


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = nn.Sequential(nn.Conv2d(1, 8, 3, padding=1), nn.GroupNorm(2, 8), nn.SiLU())
        self.down = nn.Sequential(nn.PixelUnshuffle(2), nn.Conv2d(32, 8, 1))
        self.attention = nn.MultiheadAttention(8, 2, batch_first=True)
        self.outer = nn.Conv2d(16, 1, 3, padding="same")

    def forward(self, x, t):
        skip = self.inner(x) + embedding(t)[..., None, None]
        tokens = self.down(skip).flatten(2).transpose(1, 2)
        mixed = tokens + self.attention(tokens, tokens, tokens)[0]
        up = F.interpolate(mixed.transpose(1, 2).reshape(-1, 8, 4, 4), size=8, mode="bilinear")
        return self.outer(torch.cat([up, skip], 1))


model = initialised(UNet())
average = copy.deepcopy(model).requires_grad_(False)
optimizer = torch.optim.RAdam(model.parameters(), 1e-2)
kept = torch.cumprod(1 - torch.linspace(1e-4, 0.2, 20), dim=0)
for _ in range(5):
    t, target = integers(20, 4), noise(4, 1, 8, 8)
    share = kept.gather(-1, t).view(-1, 1, 1, 1)
    noisy = share.sqrt() * noise(4, 1, 8, 8) + (1 - share).sqrt() * target
    optimizer.zero_grad()
    F.smooth_l1_loss(model(noisy, t), target).backward()
    optimizer.step()
    for slow, fast in zip(average.parameters(), model.parameters(), strict=True):
        slow.data = 0.5 * slow.data + 0.5 * fast.data
    report(F.mse_loss(average(noisy, t), target))
