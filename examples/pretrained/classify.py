"""Classify pictures with one of timm's ResNets."""

import argparse
from collections.abc import Callable
from pathlib import Path

from PIL import Image

import hub
import sampan as torch
from sampan import Tensor, nn
from sampan.vision import models, transforms

ARCHITECTURES = ("resnet18", "resnet34", "resnet50", "resnet101", "resnet152")


def load(name: str) -> tuple[nn.Module, Callable[[Image.Image], Tensor]]:
    """The network, and what makes a picture into the input that it was trained on."""
    config = hub.read_config(name)
    if (architecture := config.get("architecture")) not in ARCHITECTURES:
        raise ValueError(f"{name} is a {architecture!r}, not one of {', '.join(ARCHITECTURES)}")
    model = getattr(models, architecture)(num_classes=config["num_classes"])
    recipe = config["pretrained_cfg"]
    side, filter_ = recipe["input_size"][-1], transforms.InterpolationMode(recipe["interpolation"])
    steps = [
        transforms.Resize(int(side / recipe["crop_pct"]), filter_),
        transforms.CenterCrop(side),
        transforms.ToTensor(),
        transforms.Normalize(recipe["mean"], recipe["std"]),
    ]
    return hub.adopt(model, hub.read_weights(name)), transforms.Compose(steps)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", nargs="+", type=Path)
    parser.add_argument("--model", default="timm/resnet18.a1_in1k", help="a name or a folder")
    parser.add_argument("--labels", type=Path, help="a file that names a class on each line")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()

    model, prepare = load(options.model)
    model.to(options.device)
    classes = model.fc.out_features
    labels = [f"class {i}" for i in range(classes)]
    if options.labels and len(labels := options.labels.read_text().splitlines()) != classes:
        parser.error(f"{options.labels} has {len(labels)} lines, for {classes} classes")
    for path in options.pictures:
        with Image.open(path) as picture, torch.no_grad():
            logits = model(prepare(picture.convert("RGB"))[None].to(options.device))[0]
        chances, best = logits.softmax(0).topk(min(3, classes))
        guesses = zip(best.tolist(), chances.tolist(), strict=True)
        print(f"{path}: " + ", ".join(f"{labels[i]} ({chance:.1%})" for i, chance in guesses))


if __name__ == "__main__":
    main()
