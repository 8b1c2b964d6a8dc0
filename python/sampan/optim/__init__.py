"""Optimizers and learning-rate schedules."""

from sampan.optim import lr_scheduler
from sampan.optim._variants import Adamax, NAdam, RAdam, Rprop
from sampan.optim.adadelta import Adadelta
from sampan.optim.adagrad import Adagrad
from sampan.optim.adam import Adam
from sampan.optim.adamw import AdamW
from sampan.optim.lbfgs import LBFGS
from sampan.optim.optimizer import Optimizer
from sampan.optim.rmsprop import RMSprop
from sampan.optim.sgd import SGD

__all__ = [
    "LBFGS",
    "SGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "NAdam",
    "Optimizer",
    "RAdam",
    "RMSprop",
    "Rprop",
    "lr_scheduler",
]
