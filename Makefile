# Everything that these targets install goes into .toolchain/, except Debian packages for the tests.

PYTHON ?= python3
COMPILERS := .toolchain/compilers/toolchain.yaml
DEV := .toolchain/dev/bin
PYTEST := $(DEV)/pytest
CRATES := . rules/cargo examples/rust
SEPARATE := tests/make_rules tests/bazel_rules tests/nix_rules tests/ops

# The machines that build these have few cores, and each step already uses them all.
.NOTPARALLEL:
.PHONY: example test lint test-rust test-core test-make test-bazel test-nix test-ops test-gpu bench
.PHONY: binaries release setup clean

example: binaries $(COMPILERS)
	target/debug/kiln test examples/quickstart/kernels.yaml --out build/quickstart \
	  --toolchain $(COMPILERS) || test $$? = 77
	$(CC) -Wall -Wextra -Werror -Ibuild/quickstart/include examples/quickstart/main.c \
	  build/quickstart/lib/libquickstart.a -ldl -lpthread -o build/quickstart-main
	build/quickstart-main

test: lint test-rust test-core test-make test-bazel test-nix test-ops

lint: setup
	for crate in $(CRATES); do \
	  cargo fmt --manifest-path $$crate/Cargo.toml --check && \
	  KILN_BIN=$(CURDIR)/target/debug KILN_TOOLCHAIN=$(CURDIR)/$(COMPILERS) \
	  cargo clippy --manifest-path $$crate/Cargo.toml --target-dir target --locked --all-targets \
	    -- -D warnings || exit; \
	done
	$(DEV)/ruff check .
	$(DEV)/ruff format --check .
	$(DEV)/mypy $(shell find src -name '*.py')
	.toolchain/bazel/7/bin/buildifier -mode=check -lint=warn $(shell git ls-files '*.bzl' '*.bazel')
	.toolchain/nix/bin/nixfmt --check $(shell git ls-files '*.nix')

test-rust:
	cargo test --locked --lib

test-core: setup
	$(PYTEST) -n auto --dist loadfile $(addprefix --ignore=,$(SEPARATE))

test-make: setup-base
	$(PYTEST) tests/make_rules

test-bazel: setup-bazel
	$(PYTEST) tests/bazel_rules

test-nix: setup-nix
	$(PYTEST) tests/nix_rules

test-ops: setup-ops
	$(PYTEST) tests/ops

test-gpu: setup-ops
	$(PYTEST) -m gpu

bench: setup release
	$(DEV)/python benches/run.py $(BENCHMARKS)

binaries:
	cargo build --locked

release:
	cargo build --locked --release

$(COMPILERS): $(wildcard src/toolchain/pins/*.txt) | binaries
	target/debug/kiln toolchain install $(@D)
	touch $@

setup: $(patsubst tests/setup/%.sh,setup-%,$(wildcard tests/setup/*.sh))

# First, since the toolchain file names clang and ROCm only if they are there.
.PHONY: setup-base
setup-base:
	PYTHON=$(PYTHON) bash tests/setup/base.sh
	$(MAKE) --no-print-directory binaries $(COMPILERS)

setup-%: setup-base
	bash tests/setup/$*.sh

clean:
	rm -rf build target .toolchain
