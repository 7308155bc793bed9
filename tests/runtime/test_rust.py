"""The Rust bindings, and the helper that builds them from build.rs."""

import json
import shutil
from pathlib import Path

from drivers import StandIn
from runtime.helpers import KERNELS, Library
from support import BIN, ROOT, TOOLCHAIN, run, write

RUSTC = ["clippy-driver", "-D", "warnings"]


def test_the_example_builds_runs_and_follows_edits():
    folder = Path("my $kernels #1")
    for part in ("examples/rust", "rules/cargo"):
        shutil.copytree(ROOT / part, folder / part, ignore=shutil.ignore_patterns("target"))
    example = folder / "examples/rust"

    def cargo(*command, **env):
        arguments = ["--locked", "--example", "launch", "--verbose"]
        return run("cargo", *command, *arguments, cwd=example, env={"KILN_BIN": BIN, **env})

    assert "cpu: [1.0, 3.0, 5.0] to 9999" in cargo("run").stdout
    assert "Fresh saxpy" in cargo("build").stderr
    source = example / "kernels/saxpy.c"
    source.write_text(source.read_text().replace("+=", "-="))
    assert "cpu: [1.0, -1.0, -3.0] to -9997" in cargo("run").stdout

    driver = StandIn(cuda=["9.0"])
    run(example / "target/debug/examples/launch", env=driver.env)
    (launch,) = driver.calls("launch")
    assert launch["grid"] == [5, 1, 1]
    assert launch["stream"] != 0


def test_the_helpers_options_reach_kiln(tmp_path):
    script = f"""
        fn main() -> std::io::Result<()> {{
            kernelkiln_build::Build::new("{ROOT}/examples/rust/kernels/kernels.yaml")
                .target("cpu").toolchain("{TOOLCHAIN}").cache("cache").compress()
                .compile()?;
            kernelkiln_build::Build::new("{ROOT}/examples/rust/kernels/kernels.yaml")
                .toolchain("{TOOLCHAIN}").tuning("missing.json").compile()
        }}
    """
    write(".", {"build.rs": script})
    helper = ["--crate-type", "lib", "--crate-name", "kernelkiln_build"]
    run("rustc", "--edition", "2024", *helper, ROOT / "rules/cargo/src/lib.rs")
    run("rustc", "--edition", "2024", "build.rs", "-L.", "--extern", "kernelkiln_build")
    done = run("./build", env={"OUT_DIR": tmp_path / "out", "KILN_TOOLCHAIN": None}, status=1)
    assert "cannot read missing.json" in done.stderr
    assert "libzstd.so.1" in done.stdout
    assert [path.suffix for path in Path("out/kiln-0/bundle/images").iterdir()] == [".so"]
    assert any(Path("cache").iterdir())


def test_every_kind_of_argument_reaches_the_driver(gpu_library):
    run("gen-header", gpu_library.bundle, "--format", "rust", "--out", ".")
    program = """
        mod gpu;

        fn main() -> Result<(), gpu::Error> {
            use std::ptr::{null, null_mut};
            let queue = gpu::Queue::cuda(null_mut());
            unsafe {
                gpu::scalars(queue, null_mut(), 0.125, 1.5, 77, 1.5, -78, true, 1 << 40)?;
                let size = gpu::device_tma_workspace(queue, null(), null_mut(), 32)?;
                let small = queue.with_workspace(std::ptr::without_provenance_mut(256), size - 1);
                let error = gpu::device_tma(small, null(), null_mut(), 32).unwrap_err();
                assert_eq!(error.code, gpu::Error::WORKSPACE);
                println!("{error}");
                gpu::fill(gpu::Queue::hip(null_mut()), null_mut(), 1, 1)?;
                gpu::unload();
            }
            Ok(())
        }
    """
    write(".", {"main.rs": program})
    run("archive", *gpu_library.inputs(), "--out", "libgpu.a")
    run(*RUSTC, "--edition", "2024", "main.rs", "-L.", "-lstatic=gpu")
    driver = StandIn(cuda=["9.0"], hip=["gfx90a"])
    assert run("./main", env=driver.env).stdout.startswith("gpu_device_tma: the workspace has")
    scalars, fill = driver.calls("launch")
    expected = "0000003e 003e 4d000000 c03f b2ffffff 01 0000000000010000"
    assert [param.hex() for param in scalars["params"][1:]] == expected.split()
    assert fill["block"] == [256, 1, 1]


def test_awkward_names_give_valid_rust():
    names = "type self Self queue Ok fn fn_ ffi workspace_size BLOCK"
    kernel = {"source": str(KERNELS / "cpu.c"), "entry": "nothing", "args": {}}
    kernels = {
        "match": {**kernel, "host_args": dict.fromkeys(names.split(), "i32")},
        **dict.fromkeys(["ffi", "Queue", "check"], kernel),
    }
    write(".", {"k.yaml": json.dumps({"name": "names", "targets": ["cpu"], "kernels": kernels})})
    run("gen-header", Library("k.yaml", "out").bundle, "--format", "rust", "--out", ".")
    for edition in ("2018", "2024"):
        run(*RUSTC, "--edition", edition, "--crate-type", "lib", "--emit", "metadata", "names.rs")
    assert "pub unsafe fn match_(" in Path("names.rs").read_text()


def test_tuning_belongs_to_the_c_source(cpu_library):
    arguments = ["--format", "rust", "--tuning", "tuning.json", "--out", "out"]
    assert "--format c" in run("gen-header", cpu_library.bundle, *arguments, status=2).stderr
