"""How the command reports that it could not finish."""

# The status that a shell gives a program ended by Ctrl-C.
INTERRUPTED = 130


class UserError(Exception):
    """A problem that the user can fix, shown as one line and no traceback."""
