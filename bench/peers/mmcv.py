import mmcv.ops

from bench.job import Entry, Job
from bench.peers import Level, by_level
from bench.peers.autograd import enter

VERSION = f"mmcv {mmcv.__version__}"


def prepare(job: Job, _threads: int) -> dict[str, Entry]:
    kinds = {"roi_align avg", "roi_align max", "roi_align_rotated avg"}
    if job.kind not in kinds or job.direction == "boxes":
        return {}
    workload = job.workload
    last = (job.full_mode, True) if job.operator == "roi_align" else (True, False)

    def one(level: Level) -> Entry:
        function = getattr(mmcv.ops, job.operator)
        return enter(function, level, workload.output, level.scale, workload.sampling_ratio, *last)

    return {"mmcv": by_level(job, one, {})}
