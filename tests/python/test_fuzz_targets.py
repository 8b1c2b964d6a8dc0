"""Keeps the targets of `./dev fuzz` working, without the fuzzer."""

import importlib
import random

import pytest

from fuzz_targets import NAMES


@pytest.mark.parametrize("name", NAMES)
def test_seeds_are_accepted_and_some_changes_are_refused(name, tmp_path):
    target, pick = importlib.import_module(f"fuzz_targets.{name}"), random.Random(0)
    seeds = list(target.seeds(whole_table=False) if name == "program" else target.seeds())
    assert all(target.check(seed, tmp_path) for seed in seeds)

    def changed(seed):
        at = pick.randrange(len(seed))
        structured = hasattr(target, "mutate") and target.mutate(seed, pick.random())
        return structured or seed[:at] + pick.randbytes(1) + seed[at + 1 :]

    outcomes = {target.check(changed(pick.choice(seeds)), tmp_path) for _ in range(100)}
    assert outcomes == {False, True}
