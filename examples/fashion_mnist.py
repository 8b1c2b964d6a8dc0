"""Train a small convolutional network on Fashion-MNIST, to over 90% test accuracy.

On Debian and Ubuntu, `apt install dataset-fashion-mnist` provides the data.
"""

import argparse
import gzip
import struct
import time
from pathlib import Path

import numpy as np

import sampan as torch
from sampan import nn
from sampan.nn import functional as F
from sampan.utils.data import DataLoader, TensorDataset


def read_idx(path: Path) -> torch.Tensor:
    """Read a gzipped IDX file of bytes: a type code, the rank, the sizes, then the data."""
    data = gzip.decompress(path.read_bytes())
    rank = data[3]
    shape = struct.unpack_from(f">{rank}I", data, 4)
    return torch.tensor(np.frombuffer(data, np.uint8, offset=4 + 4 * rank).reshape(shape))


def read_split(folder: Path, split: str) -> TensorDataset:
    """Images of shape (1, 28, 28), scaled to about zero mean and unit variance, with labels."""
    images = read_idx(folder / f"{split}-images-idx3-ubyte.gz")
    labels = read_idx(folder / f"{split}-labels-idx1-ubyte.gz")
    return TensorDataset(images.unsqueeze(1).float().sub_(73).div_(90), labels.long())


def stage(inputs: int, outputs: int) -> nn.Module:
    """A convolution, then pooling to half the height and width."""
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1, bias=False),
        nn.MaxPool2d(2),
        nn.BatchNorm2d(outputs),
        nn.ReLU(),
    )


def accuracy(model: nn.Module, dataset: TensorDataset) -> float:
    """The share of images that the model labels correctly."""
    model.eval()
    with torch.no_grad():
        batches = DataLoader(dataset, batch_size=250)
        correct = sum(int((model(x).argmax(1) == y).sum()) for x, y in batches)
    return correct / len(dataset)


def main() -> None:
    """Train, and print the test accuracy after each epoch."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data",
        type=Path,
        default=Path("/usr/share/datasets/fashion-mnist"),
        metavar="DIR",
        help="the folder of the four gzipped IDX files (default: %(default)s)",
    )
    parser.add_argument("--epochs", type=int, default=3, help="passes over the data (default: 3)")
    arguments = parser.parse_args()
    if arguments.epochs < 1:
        parser.error("--epochs must be at least 1")
    try:
        train, test = read_split(arguments.data, "train"), read_split(arguments.data, "t10k")
    except (OSError, EOFError, ValueError) as error:
        raise SystemExit(
            f"Cannot read the data: {error}\nInstall dataset-fashion-mnist, or pass --data DIR."
        ) from None

    torch.manual_seed(0)
    model = nn.Sequential(
        stage(1, 32),
        stage(32, 64),
        nn.Flatten(),
        nn.Linear(64 * 7 * 7, 128),
        nn.ReLU(),
        nn.Linear(128, 10),
    )
    batches = DataLoader(train, batch_size=128, shuffle=True)
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, max_lr=3e-3, epochs=arguments.epochs, steps_per_epoch=len(batches)
    )
    start = time.perf_counter()
    for epoch in range(1, arguments.epochs + 1):
        model.train()
        for images, labels in batches:
            optimizer.zero_grad()
            F.cross_entropy(model(images), labels).backward()
            optimizer.step()
            schedule.step()
        score, seconds = accuracy(model, test), time.perf_counter() - start
        print(f"epoch {epoch}: test accuracy {score:.2%} after {seconds:.0f} s", flush=True)


if __name__ == "__main__":
    main()
