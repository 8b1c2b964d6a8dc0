"""The operation table: one module per schema family, each with a list called CASES.

harness/case.py describes an entry, and test_operations.py holds the checks that each goes through.
"""

import importlib
import pkgutil


def all_cases():
    modules = (importlib.import_module(f"table.{m.name}") for m in pkgutil.iter_modules(__path__))
    return [case for module in modules for case in module.CASES]
