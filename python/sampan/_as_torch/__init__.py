"""Makes `torch`, `torchvision` and `safetensors.torch` mean Sampan."""

from __future__ import annotations

import functools
import importlib
import os
import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from sampan._as_torch import _placeholders, _private, _safetensors
from sampan._as_torch._placeholders import lacks
from sampan._as_torch._version import VERSIONS, Version

# The first prefix that fits an alias gives the module that it stands for.
_TARGETS = {
    "torch._dynamo.eval_frame": "sampan.compiler._compile",
    "torch._dynamo.config": "sampan._as_torch._inductor.config",
    "torch._dynamo": "sampan._as_torch._dynamo",
    "torch._inductor": "sampan._as_torch._inductor",
    "torch.functional": "sampan._as_torch._functional",
    "torch.mps": "sampan._as_torch._absent_device",
    "torch.xpu": "sampan._as_torch._absent_device",
    "torch.utils._pytree": "sampan._as_torch._pytree",
    "torch.version": "sampan._as_torch._version",
    "torch": "sampan",
    "torchvision": "sampan.vision",
}

# Modules of PyTorch's that programs import from, by the one of Sampan's that has their names.
_MERGED = {
    "torch.cuda": "torch.cuda.memory torch.cuda.random",
    "torch.cuda.amp": "torch.cuda.amp.autocast_mode torch.cuda.amp.grad_scaler",
    "torch.nn.modules.pixelshuffle": "torch.nn.modules.fold",
    "torch.nn.parallel": "torch.nn.parallel.data_parallel torch.nn.parallel.distributed",
    "torch.nn.utils": "torch.nn.utils.spectral_norm torch.nn.utils.weight_norm",
    "torch.optim": "torch.optim.adamax torch.optim.asgd torch.optim.nadam torch.optim.radam "
    "torch.optim.rprop torch.optim.sparse_adam",
    "torch.utils.data": "torch.utils.data._utils torch.utils.data._utils.collate",
    "torch.utils.tensorboard": "torch.utils.tensorboard.writer",
    "torchvision.datasets": "torchvision.datasets.cifar torchvision.datasets.mnist",
    "torchvision.models.mobilenet": "torchvision.models.mobilenetv2",
    "torchvision.transforms": "torchvision.transforms.transforms",
}


def _renamed(name: str, old: str, new: str) -> str | None:
    return new + name.removeprefix(old) if f"{name}.".startswith(f"{old}.") else None


def _target(alias: str) -> str | None:
    return next(filter(None, (_renamed(alias, *pair) for pair in _TARGETS.items())), None)


def _exists(real: str) -> bool:
    try:
        return real in sys.modules or find_spec(real) is not None
    except ModuleNotFoundError:  # a package above it is missing
        return False


def _stand_in(alias: str, name: str) -> Any:
    """An attribute that Sampan's own module does not have."""
    if (found := _private.find(alias, name)) is not None:
        return found
    # `_utils` and `_utils.collate` are both their parent.
    for inner in name, f"_utils.{name}":
        if f"{alias}.{inner}" in sys.modules:
            return sys.modules[f"{alias}.{inner}"]
    if (placeholder := _placeholders.find(alias, name)) is not None:
        return placeholder
    if f"{alias}.{name}" in _TARGETS or _placeholders.has_module(f"{alias}.{name}"):
        return importlib.import_module(f"{alias}.{name}")
    raise AttributeError(lacks(f"{alias}.{name}"))


def _explain_missing(module: ModuleType, alias: str) -> None:
    vars(module).setdefault("__getattr__", lambda name: _stand_in(alias, name))
    if _placeholders.has_module(alias):
        vars(module).setdefault("__path__", [])


def _register_loaded() -> None:
    """Importing an alias would rebind its parent's attribute, which may be a function by now."""
    for name, module in list(sys.modules.items()):
        if name.startswith("sampan.") and "._" not in name:
            alias = _renamed(name, "sampan.vision", "torchvision") or "torch" + name[6:]
            if "." in alias and alias.partition(".")[0] in sys.modules:
                for each in alias, *_MERGED.get(alias, "").split():
                    sys.modules.setdefault(each, module)
                _explain_missing(module, alias)


def _fill_package(package: ModuleType, real: ModuleType) -> None:
    """A top-level package is a module of its own, since its version is not Sampan's."""
    alias = package.__name__

    def forward(name: str) -> Any:
        if not hasattr(real, name):
            return _stand_in(alias, name)
        # It was imported just now, when it was first named.
        _register_loaded()
        return vars(package).setdefault(name, getattr(real, name))

    vars(package).update(vars(real) | vars(package))
    vars(package).update(__getattr__=forward, __version__=Version(VERSIONS[alias]))
    if alias == "torch":
        # Programs compare and parse `str(dtype)` and `type()`.
        real._types._Constant._package = alias
        # Programs save their settings with their weights, and must not lose a run over that.
        vars(package)["save"] = functools.partial(real.save, _strict=False)


class _Finder:
    """Finds and loads the aliases, and their packages' metadata."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if (real := _target(name)) is None:
            return None
        if _placeholders.has_module(name) or _exists(real):
            return ModuleSpec(name, self, is_package=name in VERSIONS)  # type: ignore[arg-type]
        # A library that only asks, through importlib.util.find_spec, expects None.
        if sys._getframe(2).f_globals["__name__"] == "importlib.util":
            return None
        raise ModuleNotFoundError(lacks(name), name=name)

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        alias = module.__name__
        target = str(_target(alias))
        real = importlib.import_module(target) if _exists(target) else module
        if alias in VERSIONS:
            _fill_package(module, real)
        else:
            sys.modules[alias] = real
            _explain_missing(real, alias)
        _register_loaded()

    def find_distributions(self, context: Any) -> Iterator[Any]:
        from importlib.metadata import Distribution

        class Stated(Distribution):
            def __init__(self, name: str) -> None:
                self.text = f"Metadata-Version: 2.1\nName: {name}\nVersion: {VERSIONS[name]}\n"

            def read_text(self, filename: str) -> str | None:
                return self.text if filename == "METADATA" else None

            def locate_file(self, path: Any) -> Any:
                raise FileNotFoundError(path)

        return (Stated(name) for name in VERSIONS if (context.name or name).lower() == name)


def export_to_children() -> None:
    """Has every process of this interpreter that starts from now on install the aliases."""
    startup = os.path.join(os.path.dirname(__file__), "startup")
    others = [each for each in os.environ.get("PYTHONPATH", "").split(os.pathsep) if each]
    os.environ["PYTHONPATH"] = os.pathsep.join(dict.fromkeys([startup, *others]))
    os.environ["SAMPAN_AS_TORCH"] = sys.prefix


def install() -> None:
    if any(isinstance(finder, _Finder) for finder in sys.meta_path):
        return
    for name in VERSIONS:
        if sys.modules.get(name) is not None:
            raise RuntimeError(
                f"install_as_torch: {name} has been imported already, and its tensors would not "
                "mix with Sampan's; restart Python and call this first"
            )
    sys.meta_path.insert(0, _Finder())
    _safetensors.install()
    export_to_children()
