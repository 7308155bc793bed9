"""An image is offered only to the drivers and devices that load it."""

import json
import struct

import pytest

from drivers import StandIn
from runtime.helpers import KERNELS, Library, Machine
from support import ROOT, run, tool_path, write

LAUNCH = "gpu_fill(kiln_cuda(0), NULL, 1, 1)"
PTX = ".version {}\n.target sm_80\n.address_size 64\n.visible .entry k() {{ ret; }}\n"


def build_prebuilt(source, target):
    kernel = f"{{source: {source}, args: {{}}, grid: [1], block: [1]}}"
    write(".", {"k.yaml": f"name: t\ntargets: [{target}]\nkernels: {{k: {kernel}}}"})
    return Library("k.yaml", "out")


def test_the_error_names_the_minimum_driver(gpu_library):
    main = f"""
        FAILS(NO_DEVICE, {LAUNCH});
        FAILS(NO_DEVICE, gpu_preload(kiln_cuda(0)));
        int32_t zero = 0, *null = NULL;
        FAILS(TARGET, gpu_kiln_call(kiln_cuda(0), 0, 0, (void*[]){{&null, &zero, &zero}}));
        /* Triton's own ptxas is from CUDA 12. */
        OK(gpu_optional(kiln_cuda(0), NULL, NULL, 1, 1));
    """
    driver = StandIn(cuda=["9.0"], cuda_version=12040)
    messages = gpu_library.run(main, driver=driver)
    expected = "CUDA 13.0 (release 580) or later, but the installed one is for CUDA 12.4"
    assert [expected in message for message in messages] == [True] * 3
    assert len(driver.calls("load")) == 1


def test_ptx_needs_the_driver_of_its_own_version():
    write(".", {"k.ptx": PTX.format("8.7")})
    library = build_prebuilt("k.ptx", "sm_80")
    older, equal = (StandIn(cuda=["8.7"], cuda_version=version) for version in [12070, 12080])
    [message] = library.run("FAILS(NO_DEVICE, t_k(kiln_cuda(0)));", driver=older)
    assert "CUDA 12.8 (release 570)" in message
    library.run("OK(t_k(kiln_cuda(0)));", driver=equal)


def test_an_image_that_the_driver_loads_is_preferred():
    targets = ["--target", "sm_80", "--target", "sm_86"]
    library = Library(KERNELS / "gpu.yaml", "out", *targets, "--kernel", "optional")
    # As if Triton used a newer ptxas from sm_86 on, as it does from sm_90 or sm_100.
    index = json.loads((library.bundle / "index.json").read_text())
    for variant in index["functions"][0]["variants"]:
        assert variant["image"]["requires"] == {"cuda_driver": 12000}
        if variant["target"] == "sm_86":
            variant["image"]["requires"]["cuda_driver"] = 13000
    (library.bundle / "index.json").write_text(json.dumps(index))
    library.generate()
    for version, expected in [(12000, 80), (13000, 86)]:
        driver = StandIn(cuda=["8.6"], cuda_version=version)
        library.run("OK(gpu_optional(kiln_cuda(0), NULL, NULL, 1, 1));", driver=driver)
        assert [launch["arch"] for launch in driver.calls("launch")] == [expected]


def test_a_bundle_with_no_requirements_still_loads():
    library = Library(ROOT / "examples/akg/kernels.yaml", "out")
    library.bundle = ROOT / "tests/data/stored/0.1.0/akg"
    name = library.generate().header.stem
    driver = StandIn(cuda=["9.0"], cuda_version=12000)
    library.run(f"OK({name}_preload(kiln_cuda(0)));", driver=driver)
    assert len(driver.calls("load")) == 3


def test_jetson_and_discrete_gpus_share_no_cubins():
    def build(*targets):
        options = [f"--target={target}" for target in targets]
        return Library(KERNELS / "gpu.yaml", "-".join(targets), *options, "--kernel", "fill")

    discrete = build("sm_80")
    [message] = discrete.run(f"FAILS(TARGET, {LAUNCH});", driver=StandIn(cuda=["8.7=Orin"]))
    assert "built for sm_80, which cannot run on Orin (sm_87); add its target" in message
    discrete.run(f"OK({LAUNCH});", driver=StandIn(cuda=["8.7"], cuda_version=13020))
    both = build("sm_80", "sm_87")
    for device, expected in [("8.7", 87), ("8.9", 80)]:
        driver = StandIn(cuda=[device])
        both.run(f"OK({LAUNCH});", driver=driver)
        assert [launch["arch"] for launch in driver.calls("launch")] == [expected]


@pytest.mark.parametrize("feature", ["xnack+", "xnack-", "sramecc+", "sramecc-"])
def test_an_hsaco_runs_only_under_its_target_features(feature):
    write(".", {"k.cl": "kernel void k() {}"})
    flags = ["--target=amdgcn-amd-amdhsa", f"-mcpu=gfx90a:{feature}", "-nogpulib", "-O2"]
    run(tool_path("clang"), *flags, "k.cl", "-o", "k.hsaco")
    library = build_prebuilt("k.hsaco", "gfx90a")
    opposite = feature.translate(str.maketrans("+-", "-+"))
    library.run("OK(t_k(kiln_hip(0)));", driver=StandIn(hip=[f"gfx90a:{feature}"]))
    driver = StandIn(hip=[f"gfx90a:{opposite}"])
    [message] = library.run("FAILS(TARGET, t_k(kiln_hip(0)));", driver=driver)
    assert f"the image needs {feature}, but the device has {opposite}" in message


def test_an_hsaco_with_no_target_features_runs_under_all(gpu_library):
    for features in ["sramecc-:xnack+", "sramecc+:xnack-"]:
        driver = StandIn(hip=[f"gfx90a:{features}"])
        gpu_library.run("OK(gpu_fill(kiln_hip(0), NULL, 1, 1));", driver=driver)


def test_small_descriptors_are_patched_on_blackwell_up_to_cuda_13_1():
    targets = ["--target", "sm_90a", "--target", "sm_100a"]
    library = Library(KERNELS / "gpu.yaml", "out", *targets, "--kernel", "host_tma")
    # Rows of 256 bytes: just under 128 KiB, exactly that, and 16 rows spread over more.
    main = """
        static _Alignas(16) float x[4];
        OK(gpu_host_tma(kiln_cuda(0), x, 0, x, 511, 64));
        OK(gpu_host_tma(kiln_cuda(0), x, 0, x, 512, 64));
        OK(gpu_host_tma(kiln_cuda(0), x, 0, x, 16, 4096));
    """
    unpatched = 0xEEEEEEEEEEEEEEEE
    for device, version, expected in [
        ("10.0", 13010, unpatched & ~(1 << 21)),
        ("10.0", 13020, unpatched),
        ("9.0", 13010, unpatched),
    ]:
        driver = StandIn(cuda=[device], cuda_version=version)
        Machine(library, driver).run(main)
        maps = [launch["params"][0] for launch in driver.calls("launch")]
        words = [struct.unpack_from("<Q", tensor_map, 8)[0] for tensor_map in maps]
        assert words == [expected, unpatched, unpatched]
