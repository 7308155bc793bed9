"""Which variant a call takes, with and without tuning, and what it says when there is none."""

import json

import pytest

from drivers import StandIn
from runtime.helpers import KERNELS, Library, Machine
from support import run, write


@pytest.fixture
def tagged():
    return Library(KERNELS / "cpu.yaml", "out", "--kernel", "tagged")


def labels(library):
    (function,) = json.loads((library.bundle / "index.json").read_text())["functions"]
    return [variant["label"] for variant in function["variants"]]


def write_tuning(*picks):
    write(".", {"tuning.json": json.dumps({"format": 1, "picks": picks})})
    return "tuning.json"


def test_a_misfit_names_the_conditions_of_the_closest_variants(cpu_library):
    large, misaligned = cpu_library.run("""
        _Alignas(16) int32_t tags[2];
        FAILS(NO_VARIANT, host_tagged(kiln_cpu(), tags, 31, 5));
        FAILS(NO_VARIANT, host_tagged(kiln_cpu(), tags + 1, 30, 5));
    """)
    assert large.startswith("host_tagged: no variant fits: `cpu TAG=30")
    assert large.count("needs n <= TAG, but n is 31") == 3
    assert misaligned.count("needs") == 1
    assert misaligned.endswith("needs out aligned to 16, but out % 16 is 4")


def test_calls_by_number(tagged):
    messages = tagged.run("""
        _Alignas(16) int32_t tag = 0;
        int32_t *out = &tag, n = 15, chosen;
        uint64_t mode = 0;
        void* args[] = {&out, &n, &mode};
        OK(host_kiln_select(kiln_cpu(), 0, -1, args, &chosen));
        CHECK(tag == 0);
        printf("%d\\n", chosen);
        OK(host_kiln_call(kiln_cpu(), 0, 5, args));
        CHECK(tag == 30 && strlen(host_kiln_digest()) == 64);
        FAILS(NO_VARIANT, host_kiln_select(kiln_cpu(), 0, 0, args, &chosen));
        FAILS(ARGUMENT, host_kiln_call(kiln_cpu(), 0, 6, args));
        FAILS(ARGUMENT, host_kiln_call(kiln_cpu(), 0, -2, args));
        FAILS(ARGUMENT, host_kiln_call(kiln_cpu(), 1, -1, args));
        FAILS(ARGUMENT, host_kiln_call(kiln_cpu(), UINT32_MAX, -1, args));
    """)
    assert {"TAG=20", "mode=0"} <= set(labels(tagged)[int(messages[0])].split())
    assert messages[1] == f"host_tagged: `{labels(tagged)[0]}` needs n <= TAG, but n is 15"


def test_tuning_picks_only_among_variants_that_fit(tagged):
    def pick(bucket, *tags):
        general = [label for label in labels(tagged) if "mode=0" not in label]
        variants = [label for tag in tags for label in general if f"TAG={tag}" in label]
        where = {"function": "tagged", "device": "cpu", "arch": "cpu", "tune_by": ["n / 4"]}
        return {**where, "bucket": [bucket], "variants": variants}

    tagged.generate(tuning=write_tuning(pick(0, 30), pick(2, 10, 30), pick(5, 20), pick(-1, 20)))
    tags = tagged.run("""
        int32_t sizes[] = {3, 4, 10, 11, 20, 21, -1, -5};
        _Alignas(16) int32_t tag;
        for (int i = 0; i < 8; i++) {
          OK(host_tagged(kiln_cpu(), &tag, sizes[i], 0));
          printf("%d\\n", tag);
        }
    """)
    assert tags == ["30", "10", "10", "30", "20", "30", "20", "10"]

    stale = {**pick(0, 30), "variants": ["cpu TAG=40"]}
    done = run("gen-header", tagged.bundle, "--out", "x", "--tuning", write_tuning(stale), status=1)
    assert "tune `tagged` again" in done.stderr


def test_tuning_follows_the_devices_name_and_else_its_architecture():
    manifest = f"""
        name: gpu
        targets: [sm_80]
        kernels:
          nothing:
            source: {KERNELS}/features.cu
            args: {{}}
            host_args: {{n: i32}}
            constants: {{THREADS: [128, 64, 32]}}
            block: [THREADS]
            grid: [1, "cdiv(n, THREADS)"]
    """
    write(".", {"kernels.yaml": manifest})
    library = Library("kernels.yaml", "out")
    where = {"function": "nothing", "arch": "sm_80", "tune_by": [], "bucket": []}
    names = {"A": 1, 'B "??/': 2}
    picks = [{**where, "device": d, "variants": [labels(library)[v]]} for d, v in names.items()]
    library.generate(tuning=write_tuning(*picks))
    driver = StandIn(cuda=['8.0=B "??/', "8.0=A", "8.0=C", "8.6=A"])
    Machine(library, driver).run("""
        for (int device = 0; device < 4; device++) {
          new_context(device);
          OK(gpu_nothing(kiln_cuda(0), 1));
        }
        /* The pick's grid would be too large. */
        new_context(0);
        OK(gpu_nothing(kiln_cuda(0), 128 * 65535));
    """)
    assert [launch["block"][0] for launch in driver.calls("launch")] == [32, 64, 64, 128, 128]
