"""Builds the C example outside the checkout in each way that docs/c.md shows, from its text."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGE = (ROOT / "docs" / "c.md").read_text()
ANSWER = "11 12 21 22"


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)


def block(language, words):
    (found,) = (text for text in blocks(language) if words in text)
    return found


def shell(script, folder, **variables):
    environment = os.environ | {"ROIKIT_REQUIRE": "", "CMAKE_GENERATOR": "Ninja"} | variables
    return subprocess.check_output(
        ["sh", "-ec", script], cwd=folder, env=environment, text=True
    ).strip()


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installation of the development build, moved, with nothing left where it was."""
    folder = tmp_path_factory.mktemp("install")
    build = ROOT / os.environ.get("BUILD", "build")
    shell(f"cmake --install '{build}' --prefix first && mv first moved", folder)
    return folder / "moved"


@pytest.fixture(scope="module")
def libraries(prefix):
    (archive,) = prefix.rglob("libroikit.a")
    return archive.parent


@pytest.fixture
def project(tmp_path):
    shutil.copy(ROOT / "examples" / "c" / "roi_align.c", tmp_path)
    return tmp_path


@pytest.fixture
def pkg_config(libraries):
    return {"PKG_CONFIG_PATH": str(libraries / "pkgconfig"), "LD_LIBRARY_PATH": str(libraries)}


def build_with_cmake(project, lines, options):
    head = "cmake_minimum_required(VERSION 3.21)\nproject(user C)\n"
    (project / "CMakeLists.txt").write_text(head + lines)
    shell(f"cmake -B build {options} && cmake --build build --target roi_align", project)
    assert shell("build/roi_align", project) == ANSWER


@pytest.mark.parametrize("kind", ["static", "shared"])
def test_find_package(project, prefix, kind):
    lines = block("cmake", "find_package").replace("roikit::shared", f"roikit::{kind}")
    build_with_cmake(project, lines, f"-DCMAKE_PREFIX_PATH='{prefix}'")
    assert ("libroikit" in shell("readelf -d build/roi_align", project)) == (kind == "shared")


def test_fetch_content(project):
    lines = block("cmake", "FetchContent").replace("/path/to/roikit", str(ROOT))
    build_with_cmake(project, lines, "-DROIKIT_GPU=OFF")


def test_pkg_config(project, pkg_config):
    assert shell(block("sh", "pkg-config"), project, **pkg_config) == ANSWER


def test_pkg_config_for_a_static_program(project, pkg_config):
    command = "cc -static roi_align.c $(pkg-config --static --cflags --libs roikit) && ./a.out"
    assert shell(command, project, **pkg_config) == ANSWER


def test_the_page_continues_the_example(project, pkg_config):
    source = project / "roi_align.c"
    body, end, _ = source.read_text().rpartition("}")
    check = "if (status.code != ROIKIT_OK) { puts(status.message); return 1; }\n"
    source.write_text("#include <stdlib.h>\n" + body + check.join([*blocks("c"), end]))
    assert shell(block("sh", "pkg-config"), project, **pkg_config).startswith(ANSWER)


@pytest.mark.parametrize("compiler", ["cc -x c -std=c99", "c++ -x c++ -std=c++11"])
def test_the_header_is_strict_c_and_cpp(tmp_path, pkg_config, compiler):
    (tmp_path / "user").write_text(
        "#include <roikit.h>\n#include <string.h>\n"
        "int main(void) { return strcmp(roikit_version(), ROIKIT_VERSION); }\n"
    )
    flags = "-pedantic -Wall -Wextra -Werror"
    command = f"{compiler} {flags} user $(pkg-config --cflags --libs roikit) && ./a.out"
    shell(command, tmp_path, **pkg_config)


def test_the_shared_library_exports_the_header_and_nothing_else(prefix, libraries):
    header = (prefix / "include" / "roikit.h").read_text()
    declared = re.findall(r"^ROIKIT_API .*?(roikit_\w+)\(", header, re.MULTILINE)
    exported = shell("nm -D --defined-only --format=just-symbols libroikit.so", libraries)
    assert sorted(exported.split()) == sorted(declared)


def test_the_static_library_keeps_to_its_prefixes(libraries):
    symbols = shell("nm -g --defined-only --format=just-symbols libroikit.a", libraries).split()
    assert [name for name in symbols if not name.startswith(("roikit_", "rk_"))] == []


def test_the_shared_library_needs_only_libc(libraries):
    needed = re.findall(r"NEEDED.*\[(.*?)\.so", shell("readelf -d libroikit.so", libraries))
    assert "libc" in needed
    assert {name for name in needed if name.startswith("lib")} <= {
        "libc",
        "libm",
        "libdl",
        "libpthread",
    }
