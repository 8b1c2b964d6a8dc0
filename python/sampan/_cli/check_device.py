"""`sampan check-device`: the conformance suite."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Sequence

import sampan
from sampan._cli import check_operations, check_runtime
from sampan._cli.errors import UserError


def run(device: sampan.device, words: Sequence[str]) -> int:
    """Run the checks, report each, and return the exit status."""
    if device.type not in sampan._C._accelerator_types():
        raise UserError(f"{device} is not an accelerator")
    module = sampan.get_device_module(device)
    checks: dict[str, Callable[[], None]] = {
        check.__name__.replace("_", " "): functools.partial(check, module, device)
        for check in check_runtime.CHECKS
    }
    for name, operation in check_operations.OPERATIONS.items():
        checks[name] = functools.partial(check_operations.compare, operation, device)
    chosen = [name for name in checks if not words or any(word in name for word in words)]
    if not chosen:
        raise UserError(f"no check has such a name; they are: {', '.join(checks)}")

    properties = module.get_device_properties(device)
    print(f"{device}: {properties.name} ({properties.driver_version})")
    failed = 0
    for name in chosen:
        sampan.accelerator.reset_fallback_counts()
        try:
            with module.device(device), warnings.catch_warnings(action="ignore"):
                checks[name]()
            on_cpu = ", ".join(sampan.accelerator.fallback_counts())
            outcome = f"ok (on the CPU: {on_cpu})" if on_cpu else "ok"
        except Exception as error:
            failed += 1
            outcome = f"FAILED: {type(error).__name__}: {error}"
        print(f"  {name:28}{outcome}", flush=True)
    print(f"{len(chosen) - failed} of {len(chosen)} checks passed")
    return 1 if failed else 0
