"""TVM ships no CPU schedule for these operators. They are built for this CPU, with the boxes and
channels of each stage spread over the threads."""

from functools import partial

import tvm
from tvm import te, topi

from bench.job import Entry, Job
from bench.peers import Level, by_level

VERSION = f"TVM {tvm.__version__}"


def _enter(level: Level) -> Entry:
    job, arrays = level.job, [level.features, level.boxes]
    workload = job.workload
    inputs = [te.placeholder(array.shape) for array in arrays]
    shared = (*inputs, workload.output_size, level.scale)
    if job.operator == "roi_pool":
        output = topi.vision.roi_pool(*shared)
    else:
        output = topi.vision.roi_align(*shared, job.full_mode, workload.sampling_ratio, True)
    schedule = tvm.s_tir.Schedule(te.create_prim_func([*inputs, output]))
    for block in schedule.get_child_blocks(schedule.get_sblock("root")):
        schedule.parallel(schedule.fuse(*schedule.get_loops(block)[:2]))
    target = {"kind": "llvm", "mcpu": tvm.target.codegen.llvm_get_system_cpu()}
    function = tvm.compile(schedule.mod, tvm.target.Target(target)).jit()["main"]
    result = tvm.runtime.empty((len(level.rows), *workload.output_shape[1:]), "float32")
    run = partial(function, *map(tvm.runtime.tensor, arrays), result)
    return Entry(run, lambda: (run(), result.numpy())[-1])


def prepare(job: Job, _threads: int) -> dict[str, Entry]:
    kinds = {"roi_align avg", "roi_align max", "roi_pool max"}
    if job.kind not in kinds or job.direction != "forward":
        return {}
    rules = {"half_pixel": "none"} if job.operator == "roi_align" else {"convention": "tvm"}
    return {"TVM": by_level(job, _enter, rules)}
