"""Datasets of labelled images."""

from sampan.vision.datasets._benchmarks import CIFAR10, CIFAR100, MNIST, FashionMNIST
from sampan.vision.datasets.folder import DatasetFolder, ImageFolder
from sampan.vision.datasets.vision import FakeData, VisionDataset

__all__ = [
    "CIFAR10",
    "CIFAR100",
    "MNIST",
    "DatasetFolder",
    "FakeData",
    "FashionMNIST",
    "ImageFolder",
    "VisionDataset",
]
