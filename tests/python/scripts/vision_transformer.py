"""A vision transformer written with einops, and saved with safetensors."""

import torch
from einops import reduce, repeat
from einops.layers.torch import Rearrange
from repeatable import initialised, integers, noise, report
from safetensors.torch import load_file, save_file
from torch import nn


class ViT(nn.Module):
    def __init__(self, width=16):
        super().__init__()
        patches = Rearrange("b c (h p) (w q) -> b (h w) (p q c)", p=4, q=4)
        self.embed = nn.Sequential(patches, nn.Linear(48, width))
        self.token = nn.Parameter(torch.zeros(width))
        self.position = nn.Parameter(torch.zeros(1, 5, width))
        layer = nn.TransformerEncoderLayer(width, 4, 32, 0.0, "gelu", batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2, nn.LayerNorm(width))
        self.head = nn.Linear(width, 5)

    def forward(self, images):
        x = torch.cat([repeat(self.token, "d -> b 1 d", b=len(images)), self.embed(images)], 1)
        return self.head(reduce(self.encoder(x + self.position), "b n d -> b d", "mean"))


save_file(initialised(ViT()).state_dict(), "vit.safetensors")
model = ViT()
model.load_state_dict(load_file("vit.safetensors"))
optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, total_steps=10)
for _ in range(5):
    loss = nn.CrossEntropyLoss(label_smoothing=0.1)(model(noise(6, 3, 8, 8)), integers(5, 6))
    loss.backward()
    optimizer.step()
    optimizer.zero_grad(set_to_none=True)
    schedule.step()
    report(loss)
