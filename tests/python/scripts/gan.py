"""A convolutional GAN with spectral normalisation and a gradient penalty."""

import torch
import torch.nn as nn
import torchvision.utils as vutils
from repeatable import initialised, noise, report
from torch.nn.utils import spectral_norm

generator = nn.Sequential(
    nn.ConvTranspose2d(6, 8, 4, bias=False),
    nn.BatchNorm2d(8),
    nn.ReLU(True),
    nn.Upsample(scale_factor=2),
    nn.ReflectionPad2d(1),
    nn.Conv2d(8, 1, 3),
    nn.Tanh(),
)
critic = nn.Sequential(
    spectral_norm(nn.Conv2d(1, 4, 4, 2, 1, bias=False)),
    nn.InstanceNorm2d(4, affine=True),
    nn.LeakyReLU(0.2, inplace=True),
    nn.Conv2d(4, 1, 4),
    nn.Flatten(0),
)
opt_g, opt_d = (
    torch.optim.Adam(initialised(net).parameters(), 2e-3, (0.5, 0.999))
    for net in (generator, critic)
)
criterion = nn.BCEWithLogitsLoss()

for _ in range(5):
    real = noise(8, 1, 8, 8).tanh().requires_grad_()
    fake = generator(noise(8, 6, 1, 1))
    critic.zero_grad()
    score = critic(real)
    (slope,) = torch.autograd.grad(score.sum(), real, create_graph=True)
    loss_d = criterion(score, torch.ones(8)) + criterion(critic(fake.detach()), torch.zeros(8))
    (loss_d + slope.view(8, -1).norm(2, dim=1).sub(1).pow(2).mean()).backward()
    opt_d.step()
    generator.zero_grad()
    loss_g = criterion(critic(fake), torch.ones(8))
    loss_g.backward()
    opt_g.step()
    report(loss_d + loss_g)
vutils.save_image(fake.detach(), "samples.png", normalize=True)
