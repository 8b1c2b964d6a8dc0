"""One module for each parser.

seeds() gives valid inputs. check(data, folder) feeds the parser one input, says whether it was
accepted, and raises for anything but a documented refusal. mutate(data, seed), where there is one,
changes an input by its structure, or gives None to leave that to the fuzzer.
"""

import contextlib

NAMES = ("checkpoint", "safetensors", "program", "idx", "einsum")


@contextlib.contextmanager
def refusals(*kinds):
    """Swallows these exceptions, but not a lack of memory or of stack, nor a garbled message."""
    try:
        yield
    except kinds as error:
        cause = error
        while cause is not None:
            if "MemoryError" in type(cause).__name__:
                raise
            cause = cause.__cause__
        if isinstance(error, RecursionError | UnicodeError) or not str(error):
            raise
