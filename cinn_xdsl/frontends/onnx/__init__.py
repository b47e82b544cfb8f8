"""Reads ONNX models. Importing it registers their op mappers."""

import pkgutil
from importlib import import_module

from cinn_xdsl.frontends.onnx import mappers

for _module in pkgutil.iter_modules(mappers.__path__):
    import_module(f"{mappers.__name__}.{_module.name}")
