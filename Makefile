# Each target installs what it needs into .venv and .deps. docs/building.md lists them.

PYTHON ?= python3
# An environment given as VENV=... is used as it is.
VENV = .venv
BUILD ?= build
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
# Compiling for every card takes minutes, so only the wheel does.
ROIKIT_CUDA_ARCHITECTURES ?= native

bin := $(abspath $(VENV))/bin
export PATH := $(bin):$(PATH)
export ONNXRUNTIME_ROOT ?= $(abspath .deps/onnxruntime)
# Both would report their use over the network.
export ORT_DISABLE_TELEMETRY := 1
export OPENVINO_TELEMETRY_OPTOUT := 1

export PYTHONPATH := $(abspath python)
pytest := python -m pytest -q -rfEs

.PHONY: build build-tests build-fuzz demo bench fuzz lint format wheel clean
.PHONY: test test-c test-python test-torch test-mmcv test-detectron2 test-onnx test-docs test-install
.DELETE_ON_ERROR:

# ---- Environments ----

packages = $(if $(filter file,$(origin VENV)),$(1:%=$(VENV)/%.installed))

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/%.installed: $(wildcard requirements/*.txt) | $(VENV)/pyvenv.cfg
	$(bin)/python -m pip install -q --no-compile -c requirements/constraints.txt -r requirements/$*.txt
	touch $@

.deps/onnxruntime.installed: conda_options = --no-deps
.deps/%.installed: requirements/conda-%.txt
	@command -v micromamba >/dev/null || { echo "$* comes from conda-forge: install micromamba"; false; }
	rm -rf .deps/$*
	micromamba create -y -q -p $(abspath .deps/$*) --override-channels -c conda-forge $(conda_options) -f $<
	touch $@

.deps/oldest.installed: requirements/oldest.txt
	$(PYTHON) -m venv --clear .deps/oldest
	.deps/oldest/bin/python -m pip install -q --no-compile -r $<
	touch $@

# ---- The library and the Python package, which is then importable from python/ ----

configure = cmake -S . -B $(1) -G Ninja --log-level=NOTICE
define build_package
$(call configure,$(1)) -DROIKIT_PYTHON=ON -DPython_EXECUTABLE=$(bin)/python \
    -DCMAKE_EXPORT_COMPILE_COMMANDS=ON $(2) $(CMAKE_ARGS)
cmake --build $(1) -j $(JOBS)
cmake --install $(1) --component python --prefix $(3)
endef

build: $(call packages,build)
	$(call build_package,$(BUILD),-DROIKIT_CUDA_ARCHITECTURES="$(ROIKIT_CUDA_ARCHITECTURES)",python)

# A package of its own, so that nobody waits for the GPU compilers or for other CPUs' kernels.
demo_options = -DROIKIT_GPU=OFF -DROIKIT_ONNXRUNTIME=OFF \
    '-DROIKIT_ISAS=neon;$(if $(shell grep -s -m1 avx512vl /proc/cpuinfo),avx512,avx2)'
demo: $(call packages,demo)
	mkdir -p build-demo/package/roikit && cp python/roikit/*.py build-demo/package/roikit
	$(call build_package,build-demo,$(demo_options),build-demo/package)
	PYTHONPATH=build-demo/package python examples/demo.py

bench: $(call packages,frameworks) build
	python -m bench $(ARGS)

# ---- Tests that need only a C compiler and Python ----

ctest = ctest -j $(JOBS) --output-on-failure --no-tests=error --test-dir

test: test-c test-python

build-tests: build
	$(call configure,$(BUILD)) -DROIKIT_TESTS=ON
	cmake --build $(BUILD) -j $(JOBS)

test-c: build-tests
	$(ctest) $(BUILD)

test-python: $(call packages,test) build
	$(pytest) tests/python/binding tests/python/operators tests/python/gpu

# ---- Tests that need PyTorch, ONNX Runtime or conda-forge ----

test-torch: $(call packages,frameworks) build
	$(pytest) tests/python/torch_ops

# The import comes first so that a broken environment fails, where the tests would skip.
test-mmcv: .deps/mmcv.installed build
	.deps/mmcv/bin/python -c 'import mmcv.ops'
	.deps/mmcv/bin/$(pytest) tests/python/torch_ops --ignore tests/python/torch_ops/test_detectors.py

test-detectron2: .deps/detectron2.installed build
	.deps/detectron2/bin/$(pytest) tests/python/torch_ops/test_detectron2.py

test-onnx: $(call packages,frameworks) .deps/oldest.installed .deps/onnxruntime.installed build
	ROIKIT_REQUIRE=onnxruntime $(pytest) tests/python/onnx_runtime
	ROIKIT_REQUIRE=onnxruntime .deps/oldest/bin/$(pytest) \
	    $(patsubst %,tests/python/onnx_runtime/test_%.py,nodes mmcv session)

test-docs: $(call packages,frameworks) .deps/onnxruntime.installed build
	$(pytest) tests/docs
	python -m bench align backward sweep --ours -n 1 -r 'small,[0-9]' --megabytes 1

test-install: $(call packages,wheel) build wheel
	WHEEL=$$(echo dist/*.whl) $(pytest) tests/python/packaging tests/c/test_linking.py

# ---- The C tests in other builds, which need requirements/apt.txt ----

builds := asan tsan avx512 aarch64 armv7 embedded
.PHONY: $(builds:%=test-%) $(builds:%=build-%)

# Instrumenting every inlined copy of a kernel would take minutes for each instruction set.
sanitize = -DCMAKE_C_COMPILER=clang -DCMAKE_BUILD_TYPE=Debug \
    -DCMAKE_C_FLAGS_DEBUG="-O1 -gline-tables-only -Dalways_inline=unused -Wno-pass-failed" \
    -DCMAKE_C_FLAGS="$(addprefix -fsanitize=,$(1)) -fno-sanitize-recover=all $(2)"
# Small outputs are streamed too, so that the sanitizers see that path.
streaming := -DRK_STREAMED_BYTES=8192
options_asan := -DROIKIT_SIMDE=ON $(call sanitize,address undefined,$(streaming))
options_fuzz := -DROIKIT_SIMDE=ON \
    $(call sanitize,address undefined fuzzer-no-link,-fno-sanitize-coverage=trace-cmp $(streaming))
options_tsan := $(call sanitize,thread)
options_avx512 := -DROIKIT_SIMDE=ON
options_aarch64 := --toolchain cmake/toolchains/aarch64.cmake
options_armv7 := --toolchain cmake/toolchains/armv7.cmake
options_embedded := -DROIKIT_EMBEDDED=ON

test-avx512 test-embedded: export ROIKIT_TEST_EFFORT ?= 0.3
test-asan test-tsan test-aarch64 test-armv7: export ROIKIT_TEST_EFFORT ?= 0.1
test-asan test-avx512: export ROIKIT_TEST_ISA = avx512
test-aarch64 test-armv7: export ROIKIT_TEST_ISA = neon
# The pool starts afresh in a child of fork, which the sanitizer would otherwise forbid.
test-tsan: export TSAN_OPTIONS = die_after_fork=0
test-tsan: selection = -R 'threads|repeatable'
# Under qemu this one would take many minutes, and maps past one window are in another test too.
test-aarch64 test-armv7: selection = -E large

$(builds:%=build-%) build-fuzz: build-%: $(call packages,build)
	$(call configure,$@) -DROIKIT_TESTS=ON -DROIKIT_GPU=OFF -DROIKIT_ONNXRUNTIME=OFF \
	    -DROIKIT_REQUIRE= $(options_$*) $(CMAKE_ARGS)
	cmake --build $@ -j $(JOBS) $(if $(filter fuzz,$*),--target fuzz)

$(builds:%=test-%): test-%: build-%
	$(ctest) $< $(selection)

FUZZ ?= -seed=1 -runs=50000
fuzz: build-fuzz
	mkdir -p $</corpus
	$</tests/c/fuzz -max_len=512 -len_control=0 -timeout=60 -verbosity=0 -print_final_stats=1 \
	    -artifact_prefix=$</ $(FUZZ) $</corpus

# ---- Linters ----

c_sources = $(shell find bench examples include plugins python src tests -name '*.[ch]' -o -name '*.c[clu]')

# The program itself: its launcher needs pkg_resources, which setuptools has dropped.
clang_tidy = $(VENV)/lib/python*/site-packages/clang_tidy/data/bin/clang-tidy

lint: $(call packages,lint) .deps/onnxruntime.installed build-tests
	clang-format --dry-run -Werror $(c_sources)
	ruff check .
	ruff format --check .
	mypy
	@echo $(filter %.c,$(c_sources)) | xargs -n 1 -P $(JOBS) $(clang_tidy) --quiet -p $(BUILD)

format: $(call packages,lint)
	clang-format -i $(c_sources)
	ruff format .

# ---- The release: a source package, and a wheel built from it with every part ----

manylinux := $(abspath .deps/manylinux)
wheel: $(call packages,wheel) .deps/manylinux.installed .deps/onnxruntime.installed
	rm -rf build-wheel dist
	PATH=$(manylinux)/bin:$$PATH CMAKE_PREFIX_PATH=$(manylinux) CUDA_HOME=$(manylinux) \
	    CC=x86_64-conda-linux-gnu-gcc NVCC_CCBIN=x86_64-conda-linux-gnu-g++ \
	    CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) ROIKIT_REQUIRE=cuda,opencl,onnxruntime \
	    $(bin)/python -m build --no-isolation --outdir build-wheel
	auditwheel repair --only-plat --plat manylinux_2_28_x86_64 --wheel-dir dist build-wheel/*.whl
	auditwheel show dist/*.whl
	cp build-wheel/*.tar.gz dist

clean:
	rm -rf build build-* dist python/roikit/*.so
