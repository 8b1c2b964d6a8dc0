"""Where programs tune PyTorch's compiler. What they set is kept, and Sampan's reads none of it."""

import types

cpp = types.SimpleNamespace()
triton = types.SimpleNamespace()
