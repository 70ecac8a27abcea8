"""Loading a package's public names on first use."""

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import lazy_loader


class _Package(ModuleType):
    def __setattr__(self, name: str, value: object) -> None:
        # Importing power.py must not hide the function `power` behind its own file.
        if not (isinstance(value, ModuleType) and callable(vars(value).get(name))):
            super().__setattr__(name, value)


def attach(package: str, file: str) -> tuple[Callable[[str], Any], Callable[[], list[str]], list[str]]:
    """The `__getattr__`, `__dir__` and `__all__` of the names in a package's stub."""
    sys.modules[package].__class__ = _Package
    return lazy_loader.attach_stub(package, file)
