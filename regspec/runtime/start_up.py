"""A quicker start, for a process that is regspec's alone."""

import sys
from importlib import util

# scipy touches every attribute of numpy, which would load these: a twentieth of a short run.
_UNUSED = ("f2py", "testing")


def defer_unused_imports() -> None:
    """They are loaded after all if anything uses them."""
    import numpy as np

    for name in _UNUSED:
        if f"numpy.{name}" not in sys.modules and (spec := util.find_spec(f"numpy.{name}")) and spec.loader:
            spec.loader = util.LazyLoader(spec.loader)
            sys.modules[spec.name] = module = util.module_from_spec(spec)
            spec.loader.exec_module(module)
            setattr(np, name, module)
