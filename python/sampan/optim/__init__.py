"""Optimizers and learning-rate schedules."""

from sampan.optim import lr_scheduler, swa_utils
from sampan.optim._matrix_variants import Adafactor, Muon, SparseAdam
from sampan.optim._variants import ASGD, Adamax, NAdam, RAdam, Rprop
from sampan.optim.adadelta import Adadelta
from sampan.optim.adagrad import Adagrad
from sampan.optim.adam import Adam
from sampan.optim.adamw import AdamW
from sampan.optim.lbfgs import LBFGS
from sampan.optim.optimizer import Optimizer
from sampan.optim.rmsprop import RMSprop
from sampan.optim.sgd import SGD

__all__ = [
    "ASGD",
    "LBFGS",
    "SGD",
    "Adadelta",
    "Adafactor",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "Muon",
    "NAdam",
    "Optimizer",
    "RAdam",
    "RMSprop",
    "Rprop",
    "SparseAdam",
    "lr_scheduler",
    "swa_utils",
]
