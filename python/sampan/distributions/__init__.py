"""Probability distributions. docs/distributions.md lists them."""

import re as _re
import sys as _sys
from types import ModuleType as _ModuleType
from typing import TYPE_CHECKING

from sampan.distributions import (
    _continuous,
    _derived,
    _discrete,
    _gamma,
    _matrix,
    _multivariate,
    _relaxed,
    _uncommon,
    constraint_registry,
    constraints,
    distribution,
    kl,
    transforms,
    utils,
)
from sampan.distributions._continuous import *  # noqa: F403
from sampan.distributions._derived import *  # noqa: F403
from sampan.distributions._discrete import *  # noqa: F403
from sampan.distributions._gamma import *  # noqa: F403
from sampan.distributions._matrix import *  # noqa: F403
from sampan.distributions._multivariate import *  # noqa: F403
from sampan.distributions._relaxed import *  # noqa: F403
from sampan.distributions._uncommon import *  # noqa: F403
from sampan.distributions.constraint_registry import biject_to as biject_to
from sampan.distributions.constraint_registry import transform_to as transform_to
from sampan.distributions.distribution import *  # noqa: F403
from sampan.distributions.kl import *  # noqa: F403
from sampan.distributions.transforms import *  # noqa: F403

# A type checker follows the star imports, but not a list that is put together.
if not TYPE_CHECKING:
    __all__ = ["biject_to", "constraint_registry", "constraints", "transform_to", "utils"]
    __all__ += _continuous.__all__
    __all__ += _derived.__all__
    __all__ += _discrete.__all__
    __all__ += _gamma.__all__
    __all__ += _multivariate.__all__
    __all__ += _matrix.__all__
    __all__ += _relaxed.__all__
    __all__ += _uncommon.__all__
    __all__ += distribution.__all__
    __all__ += kl.__all__
    __all__ += transforms.__all__


def _add_modules() -> None:
    """Programs also import each class from a module of its own, as `distributions.log_normal`."""
    irregular = {
        "ExpRelaxedCategorical": "relaxed_categorical",
        "ExponentialFamily": "exp_family",
        "FisherSnedecor": "fishersnedecor",
        "LKJCholesky": "lkj_cholesky",
        "LogitRelaxedBernoulli": "relaxed_bernoulli",
        "LowRankMultivariateNormal": "lowrank_multivariate_normal",
        "OneHotCategoricalStraightThrough": "one_hot_categorical",
        "RelaxedOneHotCategorical": "relaxed_categorical",
        "StudentT": "studentT",
    }
    scalar = _continuous, _discrete, _gamma, _relaxed, _uncommon
    for family in (*scalar, _derived, _matrix, _multivariate, distribution):
        for name in family.__all__:
            short = irregular.get(name) or _re.sub(r"\B([A-Z])", r"_\1", name).lower()
            path = f"{__name__}.{short}"
            globals()[short] = module = _sys.modules.setdefault(path, _ModuleType(path))
            setattr(module, name, getattr(family, name))


_add_modules()
