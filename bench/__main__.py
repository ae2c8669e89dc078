"""Times roikit beside its peers and the memory floor, and prints the tables."""

import argparse
import os
import pkgutil
import sys
import time
from pathlib import Path

from bench import results
from bench.suites import SUITES
from bench.timing import Options, UnavailableError, WrongResultError


def parse_arguments() -> argparse.Namespace:
    listing = "\n".join(
        f"  {name:15}{suite.help}{'' if suite.by_default else ' (only when named)'}"
        for name, suite in SUITES.items()
    )
    parser = argparse.ArgumentParser(
        prog="python -m bench",
        description=__doc__,
        epilog=f"suites:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    defaults = Options()
    parser.add_argument("suites", nargs="*", metavar="SUITE", help="the suites to run")
    parser.add_argument("-r", "--rows", default="*", help="comma-separated patterns: 'fpn-*,c4'")
    parser.add_argument("-o", "--ours", action="store_true", help="roikit and the floor alone")
    parser.add_argument("-n", "--turns", type=int, default=defaults.turns, help="per contestant")
    parser.add_argument("-t", "--threads", type=int, default=defaults.threads)
    parser.add_argument("--seed", type=int, default=defaults.seed)
    parser.add_argument("--seconds", type=float, default=defaults.seconds, help="of the sweep")
    parser.add_argument("--megabytes", type=int, default=defaults.megabytes, help="of its jobs")
    parser.add_argument(
        "--envs",
        type=Path,
        default=os.environ.get("ROIKIT_BENCH_ENVS"),
        metavar="FOLDER",
        help="holds environments named mnn, tvm, mmcv and tensorflow (default: $ROIKIT_BENCH_ENVS)",
    )
    parser.add_argument(
        "--save",
        nargs="?",
        type=Path,
        const=results.PUBLISHED,
        metavar="FILE",
        help="merge the tables into FILE; by default the one that the docs are written from",
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"no suite {', '.join(sorted(unknown))}; there are {', '.join(SUITES)}")
    if min(arguments.turns, arguments.threads, arguments.megabytes) < 1:
        parser.error("--turns, --threads and --megabytes must be at least 1")
    if arguments.save == results.PUBLISHED and (arguments.ours or arguments.rows != "*"):
        parser.error("the docs show whole tables: with --rows or --ours, give --save a FILE")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    options = Options(
        rows=tuple(arguments.rows.split(",")),
        turns=arguments.turns,
        threads=arguments.threads,
        seed=arguments.seed,
        peers=not arguments.ours,
        environments=arguments.envs,
        seconds=arguments.seconds,
        megabytes=arguments.megabytes,
    )
    faults = []
    for name in arguments.suites or [name for name, suite in SUITES.items() if suite.by_default]:
        start = time.perf_counter()
        try:
            for table in pkgutil.resolve_name(SUITES[name].function)(options):
                if table.rows:
                    print(table.markdown(), end="\n\n", flush=True)
                    if arguments.save:
                        results.merge(arguments.save, [table])
        except (UnavailableError, ModuleNotFoundError) as reason:
            print(f"({name} was not run: {reason})\n", flush=True)
        except WrongResultError as fault:
            faults.append(f"wrong result: {fault}")
        else:
            print(f"({name} took {time.perf_counter() - start:.0f} s)\n", flush=True)
    if faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
