import torchvision

from bench.job import Entry, Job
from bench.peers import Level, by_level
from bench.peers.autograd import enter

VERSION = f"torchvision {torchvision.__version__.partition('+')[0]}"


def prepare(job: Job, _threads: int) -> dict[str, Entry]:
    kinds = {"roi_align avg", "roi_pool max", "ps_roi_align avg", "ps_roi_pool avg"}
    if job.kind not in kinds or job.direction == "boxes":
        return {}

    def one(level: Level) -> Entry:
        function = getattr(torchvision.ops, job.operator)
        return enter(function, level, job.workload.output, level.scale, *job.arguments[1:])

    return {"torchvision": by_level(job, one, {})}
