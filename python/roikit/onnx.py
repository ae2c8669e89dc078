"""ONNX Runtime sessions whose RoI nodes and pyramid poolers run on roikit."""

import os
import re
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import onnxruntime

from . import _core

__all__ = ["PROVIDER", "InferenceSession", "library_path"]

PROVIDER = "RoikitExecutionProvider"

_CPU = "CPUExecutionProvider"
_OLDEST = (1, 25)  # the first whose `providers` takes the name of a plugin
_UNKNOWN_MMCV_NODE = re.compile(r"(mmcv|mmdeploy):(MMCVRoiAlign|MMCVRoIAlignRotated)\(")
_registration = threading.Lock()

_Providers = Sequence[str | tuple[str, dict[Any, Any]]] | None
_ProviderOptions = Sequence[dict[Any, Any]] | None


def library_path() -> str:
    """The provider's shared library, which C and C++ programs can load too."""
    path = Path(_core.__file__).with_name("libroikit_onnxruntime.so")
    if not path.exists():
        raise RuntimeError(
            "this build of roikit has no ONNX Runtime provider. Install the headers of ONNX "
            "Runtime 1.24 or later (conda-forge's onnxruntime-cpp), set ONNXRUNTIME_ROOT to their "
            "prefix, and build roikit again"
        )
    return str(path)


def _count_devices() -> Counter[str]:
    return Counter(device.ep_name for device in onnxruntime.get_ep_devices())


def _register_provider() -> None:
    found = onnxruntime.__version__
    if tuple(map(int, found.split(".")[:2])) < _OLDEST:
        needed = ".".join(map(str, _OLDEST))
        raise RuntimeError(f"roikit.onnx needs ONNX Runtime {needed} or later, not {found}")
    with _registration:
        if PROVIDER not in _count_devices():
            onnxruntime.register_execution_provider_library(PROVIDER, library_path())


def _ahead_of_cpu(names: Sequence[object]) -> Sequence[object]:
    return names[: names.index(_CPU)] if _CPU in names else names


def _with_provider(
    providers: _Providers, options: _ProviderOptions, session: onnxruntime.SessionOptions
) -> tuple[_Providers, _ProviderOptions]:
    """Puts roikit just ahead of the CPU provider, unless the caller has put it earlier."""
    # ONNX Runtime logs a warning for nodes that run on a CPU provider which is only implied.
    entries = list(providers or [_CPU])
    if isinstance(providers, str) or (options and len(options) != len(providers or [])):
        return providers, options  # for ONNX Runtime to refuse
    names = [entry[0] if isinstance(entry, tuple) else entry for entry in entries]
    earlier = _ahead_of_cpu(names)
    if PROVIDER in earlier:
        return providers, options

    def insert(items: Sequence[Any], ours: object) -> list[Any]:
        others = [item for name, item in zip(names, items, strict=True) if name != PROVIDER]
        return [*others[: len(earlier)], ours, *others[len(earlier) :]]

    settings = {"threads": max(session.intra_op_num_threads, 0)}
    if options:
        return insert(entries, PROVIDER), insert(options, settings)
    return insert(entries, (PROVIDER, settings)), None


@contextmanager
def _overriding(options: onnxruntime.SessionOptions) -> Iterator[None]:
    """Makes a second session from options whose providers and file the first one dealt with."""
    path, options.optimized_model_filepath = options.optimized_model_filepath, ""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*already been configured with providers")
            yield
    finally:
        options.optimized_model_filepath = path


class InferenceSession(onnxruntime.InferenceSession):  # type: ignore[misc]
    """onnxruntime.InferenceSession, with roikit's provider just ahead of the CPU provider."""

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: onnxruntime.SessionOptions | None = None,
        providers: _Providers = None,
        provider_options: _ProviderOptions = None,
        **kwargs: Any,
    ) -> None:
        _register_provider()
        options = self._given_options = sess_options or onnxruntime.SessionOptions()
        stock_init: Callable[..., None] = super().__init__

        # Only a stock session can save its graph, or tell which providers the options hold.
        held = options.has_providers() and not providers
        if not held and not options.optimized_model_filepath:
            providers, provider_options = _with_provider(providers, provider_options, options)
        try:
            stock_init(path_or_bytes, options, providers, provider_options, **kwargs)
        except Exception as error:
            # Only on demand: options take a domain once, and may hold mmcv's own library.
            if not _UNKNOWN_MMCV_NODE.search(str(error)):
                raise
            options.register_custom_ops_library(library_path())
            stock_init(path_or_bytes, options, providers, provider_options, **kwargs)

        # roikit is also missing if another provider failed and ONNX Runtime fell back.
        names = self.get_providers()
        if PROVIDER in _ahead_of_cpu(names):
            return
        if held and any(_count_devices()[name] > 1 for name in names):
            raise ValueError(
                "sess_options selects among a provider's devices, so roikit cannot be put in "
                f"order by name: add {PROVIDER} to sess_options too, or pass providers"
            )
        chosen = [(name, self.get_provider_options().get(name, {})) for name in names]
        with _overriding(options):
            stock_init(path_or_bytes, options, *_with_provider(chosen, None, options), **kwargs)

    def set_providers(
        self, providers: _Providers = None, provider_options: _ProviderOptions = None
    ) -> None:
        """As ONNX Runtime's, and roikit stays just ahead of the CPU provider."""
        options = self._given_options
        with _overriding(options):
            super().set_providers(*_with_provider(providers, provider_options, options))
