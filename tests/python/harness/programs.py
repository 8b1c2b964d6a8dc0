"""Seeded random programs, to hold the compiler to eager's answers.

`python -m harness.programs FIRST COUNT` runs many, from tests/python.
"""

import contextlib
import random
import sys

import numpy as np

import sampan as torch
from sampan.nn import functional as F

UNARY = [
    torch.tanh,
    torch.sin,
    torch.sigmoid,
    torch.neg,
    F.silu,
    F.gelu,
    F.softplus,
    lambda x: x * 0.5 + 1,
    lambda x: 1 - x,
    lambda x: x.clone(),
    lambda x: x.contiguous(),
    lambda x: x.detach(),
    lambda x: torch.add(x, x, alpha=-0.25),
    lambda x: torch.full_like(x, 0.75),
    lambda x: torch.ones_like(x) * x,
    lambda x: x.double().sin().to(x.dtype),
    lambda x: F.dropout(x, 0.25),
    lambda x: x + torch.randn_like(x),
]
BINARY = [
    torch.add,
    torch.sub,
    lambda a, b: a * torch.tanh(b),
    lambda a, b: a / (b * b + 1),
    lambda a, b: torch.addcmul(a, torch.sin(a), torch.cos(b), value=0.5),
]
# A rounding error could flip these, so they are for programs whose every bit must agree.
STEPPED = [
    lambda a, b: torch.where(a > b, a, b * 2),
    lambda a, b: torch.relu(a) + b.floor(),
    lambda a, b: (a.half() * b.half() + 1).to(a.dtype),
    lambda a, b: (a.bfloat16() + 0.3).tanh().to(a.dtype) + b,
    lambda a, b: ((a.clamp(-9, 9) * 3).to(torch.int8) * 50 + 7).to(a.dtype) / 64 + b,
    lambda a, b: a.masked_fill(~((a > 0) & (a < 1)), 0.5) - b,
    lambda a, b: (a.clamp(-9, 9).long() + (b > 0)).to(a.dtype),
    lambda a, b: torch.maximum(a, b) // 0.75,
]


@contextlib.contextmanager
def deferring_everything(above=-1):
    """Without this, compiled calls on a few elements run at once, and no pass sees them."""
    before = torch._C._set_trifle_elements(above)
    try:
        yield
    finally:
        torch._C._set_trifle_elements(before)


class Program:
    """The same seed makes the same choices, whatever the sizes."""

    def __init__(self, seed, device="cpu"):
        self.seed, self.device = seed, device
        pick = random.Random(seed)
        self.exact = pick.random() < 0.4
        self.large = pick.random() < 0.08
        self.dtype = pick.choice([torch.float32, torch.float64]) if self.exact else torch.float64
        self.order = pick.choice([0, 0, 1, 1, 1, 2]) if not self.exact else 0
        self.backward_inside = pick.random() < 0.3
        self.budget = pick.choice([None, None, None, 0, 20_000])
        self.length = pick.randint(3, 30)

    def inputs(self, round, nudge):
        rng = np.random.default_rng([self.seed, round])
        choices = (
            [(8, 16, 24), (16, 33, 48), (64, 100, 130)] if self.large else [(1, 2, 3, 5, 9)] * 3
        )
        shape = [int(rng.choice(sizes)) for sizes in choices]
        if not self.large and rng.random() < 0.3:
            shape[2] = int(rng.choice([0, 97, 600]))

        def make(*sizes):
            values = rng.standard_normal(sizes) * (1 + nudge)
            return torch.tensor(values, dtype=self.dtype, device=self.device)

        shared = make(shape[0] + 1, *shape[1:])
        plain = [shared[1:], shared[:-1], make(*shape[::-1]).permute(2, 1, 0)]
        leaves = [make(*shape), make(shape[2]), make(shape[1], 1), make(shape[2], shape[2]) / 4]
        return plain, [leaf.requires_grad_(self.order > 0) for leaf in leaves]

    def view(self, pick, x):
        kind = pick.randrange(7)
        if x.ndim != 3:
            return x
        return [
            lambda: x.transpose(0, 1).contiguous().transpose(0, 1),
            lambda: x.reshape(-1).tanh().view(x.shape) if x.numel() else x,
            lambda: x[:1].expand(x.shape),
            lambda: x.flip(1),
            lambda: torch.cat([x[:, 1:], x[:, :1]], 1),
            lambda: x.transpose(1, 2).sin().transpose(1, 2),
            lambda: x[torch.arange(x.shape[0] - 1, -1, -1, device=x.device)],
        ][kind]()

    def by_rows(self, pick, x, other, gain, weight):
        dim = pick.randrange(-x.ndim, 0)
        if x.numel() == 0 or x.shape[-1] != len(gain):
            return x + x.sum(dim, keepdim=True)
        return [
            lambda: x - x.mean(dim, keepdim=True),
            lambda: x + x.sum((0, 1) if x.ndim == 3 else 0).tanh(),
            lambda: x * x.sum().cos(),
            lambda: x.softmax(dim) + other,
            lambda: F.layer_norm(x, x.shape[-1:], gain, eps=0.1),
            lambda: F.layer_norm(x + gain + x.sin(), x.shape[-1:], gain, gain, eps=0.1),
            lambda: F.rms_norm(h := x + x.cos(), x.shape[-1:], eps=0.1) + h,
            lambda: x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 0.1),
            lambda: (x @ weight + other).tanh(),
            lambda: F.linear(x, weight, gain).sin(),
            lambda: (x @ x.mT / 8).softmax(-1) @ x if x.ndim > 1 else x,
            lambda: (
                F.batch_norm(x.mT, gain.detach(), gain.detach().exp(), gain).sin().mT
                if x.ndim == 3
                else x
            ),
        ][pick.randrange(12)]()

    def mutate(self, pick, target, other):
        kind, whole = pick.randrange(7), pick.random() < 0.5
        source = other.tanh().broadcast_to(target.shape)
        part = slice(None) if whole else pick.choice([slice(1, None), slice(0, None, 2)])
        [
            lambda: target[part].add_(source[part]),
            lambda: target[..., part].mul_(0.5),
            lambda: target[part].copy_(source[part]),
            lambda: target[:, part].fill_(0.25),
            lambda: target.__setitem__(slice(1, None), target[:-1].clone()),
            lambda: target[0].sub_(target[-1] * 0.5),
            lambda: target.transpose(0, 2)[part].neg_(),
        ][kind]()

    def forward(self, plain, leaves):
        pick = random.Random(self.seed + 1)
        x, gain, _, weight = leaves
        values = [*leaves[:3], x * 1.5] + ([] if self.order else plain)
        # Only what backward has no use for may be overwritten.
        writable = [] if self.order else list(plain)
        for _ in range(self.length):
            a, b = pick.choice(values[-4:]), pick.choice(values)
            roll = pick.random()
            if roll < 0.3:
                values.append(pick.choice(UNARY)(a))
            elif roll < 0.55:
                values.append(pick.choice(BINARY)(a, b))
            elif roll < 0.65:
                values.append(self.view(pick, a))
            elif roll < 0.82 and self.exact:
                values.append(pick.choice(STEPPED)(a, b))
            elif roll < 0.82:
                values.append(self.by_rows(pick, a, b, gain, weight))
            elif roll < 0.98:
                fresh = not writable or pick.random() < 0.5
                target = a + x if fresh else pick.choice(writable)
                for _ in range(pick.randint(1, 2)):
                    self.mutate(pick, target, b)
                values.append(target)
                writable += [] if self.order else [target]
            else:
                values.append(a + (1 if b.numel() and b.flatten()[0].item() > 0.1234 else 2))
        return [values[-1], *pick.sample(values, 2)]

    def gradients(self, outputs, leaves):
        loss = sum(output.sin().sum() for output in outputs) + (leaves[0] * 0.5).sum()
        if self.order == 2:
            (first,) = torch.autograd.grad(loss, leaves[0], create_graph=True)
            loss = loss + first.cos().sum()
        loss.backward()

    def results(self, wrap, round, nudge=0.0):
        plain, leaves = self.inputs(round, nudge)
        torch.manual_seed(round)

        def function():
            outputs = self.forward(plain, leaves)
            if self.order and self.backward_inside:
                self.gradients(outputs, leaves)
            return outputs

        outputs = wrap(function)()
        if self.order and not self.backward_inside:
            self.gradients(outputs, leaves)
        grads = [leaf.grad for leaf in leaves if leaf.grad is not None]
        return [*outputs, *plain, *grads, torch.rand(1, device=self.device)]


def check(seed, device="cpu"):
    """Runs one program on two sets of sizes, and again on the first, which reuses its plans.

    Returns whether it was so sensitive to rounding that the usual tolerance did not serve.
    """
    program, chaotic = Program(seed, device), False
    for round in (0, 1, 0):
        want = program.results(lambda f: f, round)
        with deferring_everything(-1 if seed % 4 else 60):
            got = program.results(lambda f: torch.compile(f, memory_budget=program.budget), round)
        for index, (g, w) in enumerate(zip(got, want, strict=True)):
            where = f"seed {seed}, round {round}, result {index}"
            assert (g.dtype, g.shape, g.stride()) == (w.dtype, w.shape, w.stride()), where
            g, w = g.detach().cpu().numpy(), w.detach().cpu().numpy()
            if program.exact:
                np.testing.assert_array_equal(g, w, where)
                continue
            allowed = 1e-9 * max(1.0, np.abs(w).max(initial=0))
            if not np.allclose(g, w, rtol=0, atol=allowed):
                # A few programs are chaotic. They may move as far as eager's own result does when
                # the inputs change by some hundred roundings.
                moved = program.results(lambda f: f, round, nudge=1e-13)[index]
                allowed += np.abs(moved.detach().cpu().numpy() - w).max() * 10
                np.testing.assert_allclose(g, w, rtol=0, atol=allowed, err_msg=where)
                chaotic = True
    return chaotic


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    sensitive = [number for number in range(first, first + count) if check(number)]
    print(f"{count} programs agree; these only within their sensitivity to rounding: {sensitive}")
