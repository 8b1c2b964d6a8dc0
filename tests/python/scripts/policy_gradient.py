"""An actor-critic with a recurrent policy, on a walk towards zero."""

import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F
from repeatable import initialised, report, rng
from torch.distributions.categorical import Categorical

net = initialised(
    nn.ModuleDict({"memory": nn.GRUCell(1, 8), "actor": nn.Linear(8, 3), "critic": nn.Linear(8, 1)})
)
optimizer = torch.optim.RMSprop(net.parameters(), lr=1e-2)

for _ in range(5):
    position, hidden, saved, rewards = rng.normal(), None, [], []
    for _ in range(6):
        hidden = net["memory"](torch.tensor([[position]]), hidden)
        policy = Categorical(F.softmax(net["actor"](hidden), dim=-1))
        action = (policy.probs.cumsum(-1) < rng.random()).sum(-1)
        saved.append((policy.log_prob(action), policy.entropy(), net["critic"](hidden)[0]))
        position += action.item() - 1
        rewards.append(-abs(position))
    returns = torch.tensor(np.cumsum(rewards[::-1])[::-1].copy(), dtype=torch.float32)
    log_probs, entropies, values = map(torch.cat, zip(*saved, strict=True))
    loss = -(log_probs * (returns - values).detach() + 0.01 * entropies).mean()
    loss += F.huber_loss(values, returns)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    report(loss)
