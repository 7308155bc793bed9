"""The manifest must state the effect of a hook that the JIT runs before each launch."""

import pytest

from support import run, write
from triton_kernels.helpers import HEAD, VERSIONS, build, error, manifest, source, toolchain_with

KERNEL = """
    import torch

    def clear(args, reset_only=False):
        args["out"].zero_()

    CONFIGS = [triton.Config({{"B": 32}}), triton.Config({{"B": 64}}, {config})]

    @triton.autotune(CONFIGS, [], {tuner})
    @triton.heuristics({{}})
    @triton.jit
    def fill(out, counts, n, B: tl.constexpr):
        tl.atomic_add(out + tl.arange(0, B), 1)

    {statement}
    """
DESCRIPTOR_KERNEL = """
    from triton.tools.tensor_descriptor import TensorDescriptor

    def set_block(args):
        if isinstance(args["out"], TensorDescriptor):
            args["out"].block_shape = [args["ROWS"], 64]

    @triton.autotune([triton.Config({"ROWS": n}, pre_hook=set_block) for n in (16, 32)], [])
    @triton.jit
    def fill(out, ROWS: tl.constexpr):
        out.store([0, 0], tl.zeros([ROWS, 64], tl.float32))
    """
CLEARING_HOOKS = [
    {"config": "pre_hook=clear"},
    {"statement": "fill.fn.fn.add_pre_run_hook(lambda out, *_, **__: out.fill_(0))"},
    {"tuner": "reset_to_zero=['out']"},
    {"tuner": "pre_hook=clear"},
]


def write_project(role, block=64, config="", tuner="", statement="", **keys):
    kernel = KERNEL.format(config=config, tuner=tuner, statement=statement)
    write(".", {"k.py": source(HEAD, kernel)})
    output = {"type": "i32*", "shape": [64], "role": role}
    manifest(args={"out": output, "counts": "i32*", "n": "i32"}, constants={"B": block}, **keys)


@pytest.mark.parametrize(
    ("version", "hook"),
    [
        (version, hook)
        for version in VERSIONS
        for hook in CLEARING_HOOKS[: 3 + (version == "pinned")]
    ],
)
def test_an_output_that_a_hook_clears_needs_the_zeroed_role(version, hook):
    write_project("out", **hook)
    message = error(*toolchain_with(version))
    assert "clears `out`" in message and "role: zeroed" in message


def test_the_launcher_or_the_caller_may_clear_it():
    for role in ["zeroed", "inout"]:
        write_project(role, config="pre_hook=clear")
        build()


def test_only_the_hook_of_the_selected_config_counts():
    write_project("out", block=32, config="pre_hook=clear")
    build()
    write_project("out", block=16, config="pre_hook=clear")
    assert "role: zeroed" in error()


def test_hooks_that_do_not_initialize_an_output_are_accepted():
    tuner = "restore_value=['out'], post_hook=lambda args, exception: clear(args)"
    write_project("out", config="pre_hook=lambda args: args['counts'].zero_()", tuner=tuner)
    build()


@pytest.mark.parametrize(
    ("role", "body", "message"),
    [
        ("zeroed", "args['out'].fill_(-1)", "fills `out` with a nonzero value"),
        ("out", "args['out'][:args['n']].zero_()", "may initialize `out`"),
        ("out", "args['n'] == 0 or clear(args)", "run-time value of `n`"),
        ("out", "torch.nn.init.zeros_(args['out'])", "may initialize `out`"),
    ],
)
def test_an_effect_that_the_launcher_cannot_reproduce_is_an_error(role, body, message):
    write_project(role, config=f"pre_hook=lambda args: {body}")
    assert message in error()


@pytest.mark.parametrize("version", ["pinned", "3.9.0"])
def test_a_descriptor_must_have_the_block_shape_that_the_hook_sets(version):
    write(".", {"k.py": source(HEAD, DESCRIPTOR_KERNEL)})
    output = {"type": "fp32*", "shape": [64, 64], "role": "out"}
    manifest(args={"out": {**output, "descriptor": ["ROWS", 64]}}, constants={"ROWS": 32})
    build(*toolchain_with(version))
    manifest(args={"out": {**output, "descriptor": [16, 64]}}, constants={"ROWS": 32})
    assert "sets the block shape of `out` to [32, 64]" in error(*toolchain_with(version))


@pytest.mark.gpu
def test_the_zeroed_role_reproduces_the_hook_on_a_device():
    write(".", {"reference.py": "def fill(out):\n    out[...] = 4\n"})
    keys = {"grid": [4], "reference": "reference.py:fill", "tests": [{"n": 1, "counts": [1]}]}
    write_project("zeroed", config="pre_hook=clear", **keys)
    run("kiln", "test", "k.yaml", "--out", "out", "--no-device", "fail")
