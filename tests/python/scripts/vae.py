"""A variational autoencoder on a folder of images, loaded by spawned workers."""

from pathlib import Path

import torch
from PIL import Image
from repeatable import initialised, noise, report, rng
from torch import nn, optim
from torch.distributions import Bernoulli, Normal, kl_divergence
from torch.utils.data import DataLoader
from torchvision import datasets, transforms


class VAE(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(nn.Flatten(), nn.Linear(36, 16), nn.PReLU(), nn.Linear(16, 6))
        self.decoder = nn.Sequential(nn.Linear(3, 36), nn.Unflatten(1, (1, 6, 6)))

    def forward(self, x):
        mu, logvar = self.encoder(x).chunk(2, dim=-1)
        posterior = Normal(mu, torch.exp(0.5 * logvar))
        pixels = Bernoulli(logits=self.decoder(mu + posterior.stddev * noise(*mu.shape)))
        return kl_divergence(posterior, Normal(0.0, 1.0)).sum() - pixels.log_prob(x.round()).sum()


if __name__ == "__main__":
    Path("images/all").mkdir(parents=True, exist_ok=True)
    for i in range(20):
        Image.fromarray(rng.integers(256, size=(9, 12, 3), dtype="uint8")).save(
            f"images/all/{i}.png"
        )
    steps = [transforms.Grayscale(), transforms.Resize(6), transforms.CenterCrop(6)]
    data = datasets.ImageFolder("images", transforms.Compose([*steps, transforms.ToTensor()]))
    model = initialised(VAE())
    optimizer = optim.Adam(model.parameters(), lr=1e-2)
    for x, _ in DataLoader(data, batch_size=4, num_workers=1, multiprocessing_context="spawn"):
        optimizer.zero_grad()
        loss = model(x)
        loss.backward()
        optimizer.step()
        report(loss)
