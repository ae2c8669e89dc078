"""Writes docs/support.md from the table of cases: cd tests/python && python -m operators.support"""

from collections import defaultdict
from pathlib import Path

from .cases import CASES, FLOAT_TYPES
from .checks import stages
from .layouts import LAYOUTS, VIEWS
from .recordings.plan import framework_of
from .variants import CONVENTIONS, VARIANTS

PAGE = Path(__file__).parents[3] / "docs/support.md"
TEMPLATE = """\
# Support

This page is generated from the tests' table of {count:,} cases
(`cd tests/python && python -m operators.support`). Every case is compared with a float64 reference,
in each of its passes, on each back end that the machine has: every CPU instruction set, OpenCL and
CUDA. [gpu.md](gpu.md) says on which devices they have been run.

| Operator | Mode | Conventions | Gradients | Types | Layouts | Also compared with |
|---|---|---|---|---|---|---|
{rows}

- **Conventions.** Any other pairing of mode and convention is refused. Operators with a single
  definition go by the default, `torchvision`. "All" is {conventions}.
- **Types.** "Float" is {floats}. "8-bit" is `uint8` and `int8`, forward
  only, with an output of the same type or of `float32`.
- **Layouts.** "All" is {layouts} (blocks of {blocks} channels), dense or as
  views: {views}.
- **Also compared with** names the frameworks whose own outputs the tests use.
  [conventions.md](conventions.md) has their versions and every difference.

## Running the cases

```sh
pytest tests/python/operators                              # on every back end present
ROIKIT_TEST_BACKENDS=avx2,cuda pytest tests/python/operators  # on these; an absent one fails
```

The back ends are `scalar`, `sse42`, `avx2`, `avx512`, `neon`, `opencl` (or `opencl:N`) and `cuda`,
which needs PyTorch or CuPy.
"""
IN_TORCHVISION = {"roi_align", "multiscale_roi_align", "ps_roi_align", "ps_roi_pool"}


def listed(names):
    return ", ".join(f"`{name}`" for name in dict.fromkeys(names))


def peers(variants):
    names = {framework_of(variant) for variant in variants} - {None}
    operator, mode = variants[0].operator, variants[0].mode
    if (operator in IN_TORCHVISION and mode == "avg") or (operator, mode) == ("roi_pool", "max"):
        names.add("torchvision")
    return ", ".join(sorted(names)) or "none"


def row(operator, mode, cases):
    variants = [case.problem.variant for case in cases]
    conventions = [name for name in CONVENTIONS if name in {v.convention for v in variants}]
    passes = {name for variant in variants for name in stages(variant)}
    types, layouts = {case.problem.dtype for case in cases}, {case.layout for case in cases}
    floats = "float" if types >= set(FLOAT_TYPES) else listed(sorted(types))
    cells = [
        f"`{operator}`",
        mode + (", with indices" if "indices" in passes else ""),
        "all" if conventions == list(CONVENTIONS) else ", ".join(conventions),
        "maps, boxes" if "box_backward" in passes else "maps",
        floats + (", 8-bit" if types >= {"uint8", "int8"} else ""),
        "all" if layouts == {*LAYOUTS, *VIEWS} else listed(sorted(map(str, layouts))),
        peers(variants),
    ]
    return f"| {' | '.join(cells)} |"


def page():
    groups = defaultdict(list)
    for case in CASES:
        groups[case.problem.variant.operator, case.problem.variant.mode].append(case)
    order = [variant.operator for variant in VARIANTS]
    keys = sorted(groups, key=lambda key: order.index(key[0]))
    blocks = sorted({layout.block for layout in LAYOUTS + VIEWS} - {0})
    return TEMPLATE.format(
        count=len(CASES),
        rows="\n".join(row(*key, groups[key]) for key in keys),
        conventions=listed(CONVENTIONS),
        floats=listed(FLOAT_TYPES),
        layouts=listed(layout.axes for layout in LAYOUTS),
        blocks=", ".join(map(str, blocks)),
        views=", ".join(dict.fromkeys(layout.view for layout in VIEWS if layout.view != "dense")),
    )


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
