"""The binding inside a process: settings, threads, fork, exit and leaks."""

import gc
import os
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest

import roikit

from .calls import CALLS, every_call, noise, per_image, run_python

# Defines work(): a call that is large enough to be shared among threads.
WORK = """
        import os, threading, time
        x = np.random.default_rng(0).standard_normal((1, 64, 64, 64), np.float32)
        boxes = np.tile(np.float32([0, 3, 3, 60, 60]), (200, 1))
        work = lambda: roikit.roi_align(x, boxes, 7)
        expected = work()
        def work_forever():
            while True:
                work()
"""


def test_info():
    info = roikit.info()
    assert info["version"] == roikit.__version__
    assert info["built"][0] == "cpu"
    assert info["isa"] in ("scalar", "sse42", "avx2", "avx512", "neon")
    assert info["threads"] == roikit.get_num_threads()
    assert all(device.split(":")[0] in info["built"] for device in info["devices"])


def test_set_num_threads():
    default = roikit.get_num_threads()
    roikit.set_num_threads(17)
    assert roikit.get_num_threads() == 17
    for count, error in [(-1, ValueError), (1025, ValueError), (2.0, TypeError)]:
        with pytest.raises(error):
            roikit.set_num_threads(count)
    assert roikit.get_num_threads() == 17
    roikit.set_num_threads(0)
    assert roikit.get_num_threads() == default


def test_importing_starts_no_thread_and_loads_no_framework():
    script = """
        import os, sys
        roikit.roi_align(np.ones((1, 1, 4, 4), np.float32), [[0, 0, 0, 2, 2]], 1)
        frameworks = {"torch", "cupy", "onnxruntime"} & set(sys.modules)
        print(len(os.listdir("/proc/self/task")), frameworks)
    """
    assert run_python(script, OPENBLAS_NUM_THREADS="1") == "1 set()"


def test_the_thread_count_follows_the_variable_or_else_the_affinity_mask():
    script = """
        import os
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        print(roikit.get_num_threads())
    """
    assert run_python(script) == "1"
    assert run_python(script, ROIKIT_NUM_THREADS="5") == "5"


def test_the_variable_caps_the_instruction_set():
    assert run_python("print(roikit._core.isa())", ROIKIT_ISA="scalar") == "scalar"


def test_an_unknown_instruction_set_is_an_error():
    script = """
        try:
            roikit.roi_align(np.ones((1, 1, 4, 4), np.float32), [[0, 0, 0, 2, 2]], 1)
        except ValueError as error:
            print(roikit._core.isa(), error)
    """
    assert run_python(script, ROIKIT_ISA="mmx").startswith("None ROIKIT_ISA")


def test_eight_threads_at_once():
    x, boxes = noise((1, 64, 64, 64)), np.tile(np.float32([0, 3, 3, 60, 60]), (50, 1))
    jobs = [lambda: [roikit.roi_align(x, boxes, 7)], *(call.expected for call in CALLS)]
    expected = [job() for job in jobs]
    with ThreadPoolExecutor(8) as pool:
        futures = [pool.submit(job) for job in jobs * 8]
    for future, arrays in zip(futures, expected * 8, strict=True):
        assert all(map(np.array_equal, future.result(), arrays))


def test_the_lock_is_released_during_a_call():
    x, boxes = noise((1, 64, 64, 64)), np.tile(np.float32([0, 3, 3, 60, 60]), (50, 1))
    out = np.empty((50, 64, 7, 7), np.float32)
    go, done = threading.Event(), []
    other = threading.Thread(target=lambda: done.append(go.wait()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # now only a call that releases the lock lets `other` run
    try:
        other.start()
        go.set()
        for _ in range(5000):
            roikit.roi_align(x, boxes, 7, out=out)
            if done:
                break
        assert done
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_fork_during_a_call():
    script = """
        threading.Thread(target=work_forever, daemon=True).start()
        for _ in range(10):
            child = os.fork()
            if child == 0:
                import signal
                signal.alarm(60)
                os._exit(0 if np.array_equal(work(), expected) else 1)
            assert os.waitpid(child, 0)[1] == 0
            assert np.array_equal(work(), expected)
        print("done")
    """
    assert run_python(WORK + script, ROIKIT_NUM_THREADS="3") == "done"


@pytest.mark.parametrize("delay", [0, 0.003, 0.02])
def test_interpreter_exit_during_a_call(delay):
    script = f"""
        for _ in range(3):
            threading.Thread(target=work_forever, daemon=True).start()
        time.sleep({delay})
        print("done")
    """
    assert run_python(WORK + script, ROIKIT_NUM_THREADS="3") == "done"


@every_call
def test_calls_leak_nothing(call):
    maps, boxes = call.maps(), call.boxes()
    bad_boxes = boxes + np.float32("nan")
    out = call.forward(maps, boxes)
    watched = [*maps, boxes, bad_boxes, out, maps]

    def exercise():
        call.both(maps, boxes, device="cpu")
        call.both(maps, per_image(boxes))
        call.forward(maps, boxes.astype(np.longdouble), out=out, dtype=np.float32)
        call.forward([memoryview(level) for level in maps], boxes, out=memoryview(out))
        for bad in ({"out": out[1:]}, {"layout": "?"}, {"quantization": (1, None)}, {}):
            with suppress(ValueError, TypeError):
                call.forward(maps, bad_boxes, **bad)

    def growth():
        before = tracemalloc.get_traced_memory()[0]
        for _ in range(20):
            exercise()
        gc.collect()
        return tracemalloc.get_traced_memory()[0] - before

    exercise()
    gc.collect()
    counts = [sys.getrefcount(item) for item in watched]
    tracemalloc.start()
    try:
        # Python's caches grow too, but only for a while. No object is smaller than 24 bytes.
        assert any(growth() < 20 * 24 for _ in range(50))
    finally:
        tracemalloc.stop()
    assert [sys.getrefcount(item) for item in watched] == counts


def test_each_of_pythons_allocations_may_fail():
    pytest.importorskip("_testcapi")
    script = """
        import sys, _testcapi
        maps = [np.ones((1, 8, 8, 3), np.float32).transpose(0, 3, 1, 2) for _ in range(2)]
        boxes, shapes = np.float32([[0, 1, 1, 5, 5]]), [level.shape for level in maps]
        def both():
            patches = roikit.multiscale_roi_align(maps, boxes, (2, 3), [1, 0.5])
            return roikit.multiscale_roi_align_backward(patches, boxes, shapes, [1, 0.5])[0]
        def references():
            return [sys.getrefcount(item) for item in (*maps, boxes, *shapes)]
        expected, before, failures = both(), references(), 0
        for turn in range(200):
            result = expected
            _testcapi.set_nomemory(turn, turn + 1)
            try:
                result = both()
            except MemoryError:
                failures += 1
            finally:
                _testcapi.remove_mem_hooks()
            assert np.array_equal(result, expected)
        assert references() == before
        print(failures)
    """
    assert 10 < int(run_python(script)) < 200


def test_workspaces_do_not_pile_up_as_threads_come_and_go():
    script = """
        def resident_after(count):
            for _ in range(count):
                thread = threading.Thread(target=work)
                thread.start()
                thread.join()
            return int(open("/proc/self/statm").read().split()[1])
        before = resident_after(10)
        print(resident_after(100) - before)
    """
    assert int(run_python(WORK + script)) * os.sysconf("SC_PAGESIZE") < 8 << 20
