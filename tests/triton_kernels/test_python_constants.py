"""A constant may be a Python value of the kernel's module."""

import pytest

from support import write
from triton_kernels.helpers import (
    HEAD,
    RIGHT,
    VERSIONS,
    WRONG,
    build,
    error,
    holds,
    source,
    toolchain_with,
    variants,
)

KERNEL = """
    import enum
    import modes
    import torch

    class Mode(enum.Enum):
        ADD = 0
        MUL = 1

    ADD = tl.constexpr(Mode.ADD)
    DEVICE = torch.cuda.get_device_properties(0)

    @triton.jit
    def cube(x):
        return x * x * x

    @triton.jit
    def fill(out, A: tl.constexpr, B: tl.constexpr = None):
        tl.store(out, RIGHT if A == B else WRONG)

    @triton.jit
    def use_all(out, MODE: tl.constexpr, FN: tl.constexpr, SHAPE: tl.constexpr, NAN: tl.constexpr):
        tl.static_assert(MODE == ADD)
        value = tl.maximum(FN(tl.full(SHAPE, 2.0, tl.float32)), 0.0, NAN)
        tl.store(out, tl.sum(value).to(tl.int32))
    """


def write_project(constants, entry="fill", source_file="k.py"):
    keys = f"source: {source_file}, args: {{out: i32*}}, grid: [1], constants: {{{constants}}}"
    target = "cpu" if source_file == "k.c" else "sm_90a"
    files = {
        "k.py": source(HEAD, KERNEL),
        "k.c": "void fill(int* out) { struct { int x; } pair = {1}; *out = A; }\n",
        "modes.py": "import enum\nLevel = enum.IntEnum('Level', 'LOW HIGH')\n",
        "k.yaml": f"{{name: k, targets: [{target}], kernels: {{{entry}: {{{keys}}}}}}}",
    }
    write(".", files)


@pytest.mark.parametrize("version", VERSIONS)
def test_enum_members_functions_and_tuples(version):
    constants = "MODE: Mode.ADD, FN: {python: cube}, SHAPE: {python: '(2, 4)'}"
    write_project(f"{constants}, NAN: tl.PropagateNan.ALL", "use_all")
    build(*toolchain_with(version))
    assert variants()[0]["constants"]["MODE"] == "Mode.ADD"


@pytest.mark.parametrize(
    ("constants", "expected"),
    [
        ("A: Mode.ADD, B: {python: Mode(0)}", RIGHT),
        ("A: Mode.ADD, B: 'Mode.ADD'", WRONG),
        ("A: modes.Level.HIGH, B: 2", RIGHT),
        ("A: input.txt, B: 'input.txt'", RIGHT),
        ("A: ADD, B: 'ADD'", RIGHT),
    ],
)
def test_only_an_unquoted_dotted_name_of_the_module_is_evaluated(constants, expected):
    write_project(constants)
    build()
    assert holds(expected)


@pytest.mark.parametrize(
    ("constant", "message"),
    [
        ("Mode.DIV", "cannot evaluate `Mode.DIV`"),
        ("DEVICE.multi_processor_count", "cannot evaluate"),
        ("torch.float16", "torch"),
        ("{python: '1 +'}", "SyntaxError"),
        ("{pyhton: cube}", "`python`"),
        ("tl.flaot16", "unknown type"),
    ],
)
def test_a_name_that_cannot_be_evaluated_is_an_error(constant, message):
    write_project(f"A: {constant}")
    assert message in error()


def test_a_dotted_name_is_text_for_a_c_source():
    write_project("A: pair.x", source_file="k.c")
    build()
    assert variants()[0]["constants"] == {"A": "pair.x"}
    write_project("A: {python: cube}", source_file="k.c")
    assert "k.c is no Triton source" in error()
