# From a running PyTorch model to a C++ program, by way of record, tune and build. It needs a GPU.
PYTHON ?= python3
CUDA ?= /usr/local/cuda
CXXFLAGS = -std=c++17 -O2 -Wall -Wextra -Werror
CUDART = $(firstword $(wildcard $(CUDA)/lib64/libcudart.so* $(CUDA)/lib/libcudart.so*))

.DELETE_ON_ERROR:
.PHONY: run
run: main
	./main data

# --save-data stores the weights and activations in model.recorded/, for the check below.
model.yaml: model.py layers.py
	kiln record --save-data --out $@ -- $(PYTHON) model.py data

# This builds every variant, checks each against what the JIT computed, and times them.
tuning.json: model.yaml
	kiln test $< --out out --no-device fail --tune $@

out/lib/libmodel.a: model.yaml tuning.json
	kiln build $< --out out --tuning tuning.json --prune

main: main.cpp out/lib/libmodel.a
	$(CXX) $(CXXFLAGS) -Iout/include -isystem $(CUDA)/include $^ $(CUDART) \
	  -Wl,-rpath,$(dir $(CUDART)) -ldl -lpthread -o $@
