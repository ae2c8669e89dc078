"""enable() and disable(): roikit in place of other libraries' RoI operators."""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from . import detectron2, mmcv, torchvision

# What to do once a module has been imported. Each function leaves its undoing on the stack.
_TAKEOVERS: dict[str, Callable[[Any, ExitStack], None]] = {
    "torchvision": torchvision.take_over,
    "detectron2.layers.roi_align_rotated": detectron2.take_over_rotated,
    "detectron2.modeling.poolers": detectron2.take_over_pooler,
    "mmcv.ops": mmcv.take_over_operators,
    "mmdet.models.roi_heads.roi_extractors": mmcv.take_over_extractor,
}

_undo = ExitStack()


class _TakeOverAfterLoading(Loader):
    def __init__(self, loader: Loader) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        if is_enabled():
            _TAKEOVERS[module.__name__](module, _undo)


class _ImportWatcher(MetaPathFinder):
    """Catches the libraries that are imported after enable(), which imports none itself."""

    def find_spec(
        self, name: str, path: Any, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _TAKEOVERS:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target)
            if spec is not None:
                # A folder of the same name that is no package has no loader.
                spec.loader = spec.loader and _TakeOverAfterLoading(spec.loader)
                return spec
        return None


_watcher = _ImportWatcher()


def is_enabled() -> bool:
    return _watcher in sys.meta_path


def enable() -> None:
    """Runs the RoI operators and poolers of torchvision, detectron2, mmcv and mmdet on roikit.

    It holds for the whole process: for models that exist already, and for libraries that are
    imported later. A call that roikit does not cover still goes to the library's own code.
    """
    if is_enabled():
        return
    with ExitStack() as undo:
        for name, take_over in _TAKEOVERS.items():
            if getattr(sys.modules.get(name), "__file__", None):
                take_over(sys.modules[name], undo)
        sys.meta_path.insert(0, _watcher)
        undo.callback(sys.meta_path.remove, _watcher)
        _undo.push(undo.pop_all())


def disable() -> None:
    """Undoes enable(). A forward pass that has already run can still be differentiated."""
    _undo.close()
