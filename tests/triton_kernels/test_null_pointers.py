"""A variant that compiled in `pointer is not None` takes null only for an empty array."""

import pytest

from drivers import StandIn
from runtime.helpers import Library, Machine
from support import write
from triton_kernels.helpers import HEAD, VERSIONS, build, manifest, source, toolchain_with, variants

COMPARISONS = """
    NOTHING = tl.constexpr(None)

    @triton.jit
    def load_or_zero(unused, pointer, CHECK: tl.constexpr = True):
        value = 0
        if CHECK:
            if pointer is not None:
                value = tl.load(pointer)
        return value

    @triton.jit
    def forward(pointer, other):
        return load_or_zero(pointer=pointer, unused=other)

    @triton.jit
    def swap(first, second):
        return 1, second, first

    @triton.jit
    def load_second(pair):
        return load_or_zero(pair[0], pair[1])

    @triton.jit
    def fill(out, n, direct, helper, again, nested, returned, in_tuple, looped, aliased,
             unchecked, flagged, dead, DEAD: tl.constexpr):
        total = 0 if NOTHING is direct else tl.load(direct)
        total += load_or_zero(out, helper) + load_or_zero(out, again)
        total += load_or_zero(out, unchecked, False) + forward(nested, out)
        one, first, second = swap(flagged, returned)
        total += load_or_zero(second, first) + load_second((out, in_tuple))
        alias = aliased
        for _ in range(n):
            if looped is not None and n is not None:
                total += load_or_zero(out, alias)
        if n > 0:
            total += tl.load(flagged)
        if DEAD:
            if dead is not None:
                total += 1
        tl.store(out, total)
    """
COMPARED = ["direct", "helper", "again", "nested", "returned", "in_tuple", "looped", "aliased"]
ADD_BIAS = """
    @triton.jit
    def add(out, bias, scale, extra, n, use_extra):
        i = tl.arange(0, 64)
        value = tl.zeros([64], tl.int32)
        if bias is not None:
            value += tl.load(bias + i, mask=i < n)
        if scale is not None:
            value *= tl.load(scale)
        if use_extra:
            value += tl.load(extra)
        tl.store(out + i, value, mask=i < n)
    """


@pytest.mark.parametrize("version", VERSIONS)
def test_comparisons_are_observed_through_helpers_tuples_and_aliases(version):
    write(".", {"k.py": source(HEAD, COMPARISONS)})
    pointer = {"type": "const i32*", "shape": [1]}
    pointers = dict.fromkeys([*COMPARED, "unchecked", "flagged", "dead"], pointer)
    manifest(args={"out": "i32*", "n": "i32", **pointers}, constants={"DEAD": [False, True]})
    expected = [[*COMPARED], [*COMPARED, "dead"]]
    for _ in ["compiled", "cached"]:
        build(*toolchain_with(version))
        for variant, names in zip(variants(), expected, strict=True):
            assert variant["when"] == " and ".join(f"{name} != null" for name in names)


@pytest.mark.parametrize("is_real", [False, pytest.param(True, marks=pytest.mark.gpu)])
def test_a_launch_rejects_null_unless_the_array_is_empty_or_never_compared(is_real):
    write(".", {"k.py": source(HEAD, ADD_BIAS)})
    args = {
        "out": "i32*",
        "bias": {"type": "const i32*", "shape": ["n"]},
        "scale": "const i32*",
        "extra": "const i32*",
        "n": "i32",
        "use_extra": "bool",
    }
    manifest("add", args=args, host_args={"rows": "i32"}, grid=["rows"])
    machine = Machine(Library("k.yaml", "library"), None if is_real else StandIn(cuda=["9.0"]))
    messages = machine.run("""
        new_context(0);
        int32_t zeros[64] = {0}, *x = UPLOAD(zeros);
        FAILS(NO_VARIANT, k_add(kiln_cuda(0), x, NULL, x, x, 8, false, 1));
        FAILS(NO_VARIANT, k_add(kiln_cuda(0), x, x, NULL, x, 8, false, 1));
        OK(k_add(kiln_cuda(0), x, x, x, NULL, 8, false, 1));
        OK(k_add(kiln_cuda(0), x, NULL, x, x, 0, false, 1));
        OK(k_add(kiln_cuda(0), x, x, NULL, x, 8, false, 0));
    """)
    assert messages[0].endswith("needs bias != null or n == 0")
    assert messages[1].endswith("needs scale != null or rows == 0")
