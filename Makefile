VENV ?= .venv
BUILD ?= build
JOBS ?= 1
export PATH := $(abspath $(VENV))/bin:$(PATH)

.PHONY: build
build:
	cmake -S . -B $(BUILD) -G Ninja --log-level=NOTICE -DROIKIT_PYTHON=ON \
	    -DPython_EXECUTABLE=$(abspath $(VENV))/bin/python -DCMAKE_EXPORT_COMPILE_COMMANDS=ON $(CMAKE_ARGS)
	cmake --build $(BUILD) -j $(JOBS) $(if $(TARGETS),--target $(TARGETS))
	cmake --install $(BUILD) --component python --prefix python
