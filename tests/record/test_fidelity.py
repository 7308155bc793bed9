"""What affects a launch reaches the manifest, or is reported."""

import pytest

from record.helpers import kernels_in, record
from support import run, write
from triton_kernels.helpers import HEAD, toolchain_with

ENUMS = """
    import enum, torch, triton, triton.language as tl
    import modes
    from hidden import LAST

    class Mode(enum.Enum):
        ADD = "add"

    class Bits(enum.Flag):
        A = 1
        B = 2

    ADD, BOTH = tl.constexpr(Mode.ADD), tl.constexpr(Bits.A | Bits.B)
    HIGH = tl.constexpr(modes.Level.HIGH)

    @triton.autotune([triton.Config({"TUNED": Mode.ADD})], key=[])
    @triton.jit
    def members(x, level, MODE: tl.constexpr, TEXT: tl.constexpr, LEVEL: tl.constexpr,
                BITS: tl.constexpr, ALIAS: tl.constexpr, TUNED: tl.constexpr):
        tl.static_assert(MODE == ADD)
        tl.static_assert(TUNED == ADD)
        tl.static_assert(TEXT == "Mode.ADD")
        tl.static_assert(LEVEL is HIGH)
        tl.static_assert(BITS == BOTH)
        tl.static_assert(ALIAS == LAST)

    @triton.jit
    def unnamed(x, MODE: tl.constexpr): ...

    if __name__ == "__main__":
        x, level = torch.zeros(4), modes.Level.HIGH
        members[(1,)](x, 2, Mode.ADD, "Mode.ADD", level, Bits.A | Bits.B, LAST.value)
        unnamed[(1,)](x, enum.Enum("Local", "ONLY").ONLY)
    """
SETTINGS = """
    import os, torch, triton, triton.language as tl
    from triton.tools.tensor_descriptor import TensorDescriptor

    @triton.jit
    def rounded(tile): ...

    @triton.jit
    def padded(tile): ...

    @triton.jit
    def hooked(x): ...

    @triton.jit
    def unfused(x, enable_fp_fusion: tl.constexpr): ...

    @triton.jit
    def configured(x): ...

    x = torch.zeros(8, 16)
    rounded[(1,)](TensorDescriptor.from_tensor(x, [8, 16], round_f32_to_tf32=True))
    padded[(1,)](TensorDescriptor.from_tensor(x, [8, 16], padding="nan"))
    hooked.add_pre_run_hook(lambda x, **_: x.zero_())
    hooked[(1,)](x)
    unfused[(1,)](x, enable_fp_fusion=False)
    os.environ.update(TRITON_DEFAULT_FP_FUSION="0", TRITON_F32_DEFAULT="ieee")
    configured[(1,)](x)
    """


@pytest.mark.parametrize("triton", ["3.3.1", None, "3.9.0"])
def test_enum_members_build_to_the_same_members_and_text_stays_text(triton):
    files = {
        "main.py": ENUMS,
        "modes.py": "import enum\nLevel = enum.IntEnum('Level', 'LOW HIGH')\n",
        "hidden.py": HEAD + "import enum\nLAST = tl.constexpr(enum.Enum('E', 'Z').Z)",
    }
    write(".", files)
    done = record("main.py", triton=triton, jit=True)
    assert "`unnamed` is left out: `MODE` is a member of an enum, Local," in done.stderr
    assert kernels_in()["members"]["constants"] == {
        "MODE": "Mode.ADD",
        "TEXT": "Mode.ADD",
        "LEVEL": "modes.Level.HIGH",
        "BITS": {"python": "Bits(3)"},
        "ALIAS": {"python": "LAST"},
        "TUNED": "Mode.ADD",
    }
    run("compile-kernel", "kernels.yaml", "--out", "bundle", *toolchain_with(triton or "pinned"))


def test_descriptor_fields_hooks_and_options_are_never_dropped_silently():
    write(".", {"main.py": SETTINGS})
    warnings = record("main.py", triton="3.9.0").stderr
    assert "`rounded` is left out: `tile` is a descriptor with round_f32_to_tf32=True" in warnings
    assert "`padded` is left out: `tile` is a descriptor with padding='nan'" in warnings
    assert "`hooked`: the library does not run its pre-run hook" in warnings
    assert "`configured`: it ran with TRITON_F32_DEFAULT=ieee" in warnings
    kernels = kernels_in()
    assert list(kernels) == ["hooked", "unfused", "configured"]
    for name in ["unfused", "configured"]:
        assert kernels[name]["options"] == {"enable_fp_fusion": False}
