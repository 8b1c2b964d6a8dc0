"""`torch._inductor`, of which only the settings exist."""

from sampan._as_torch._inductor import config as config
