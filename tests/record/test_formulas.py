"""A grid, a shape or a value is an expression only where the launching code says so."""

import pytest

from record.helpers import record_program


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    return record_program("grids.py", tmp_path_factory.mktemp("grids"))[1]


@pytest.mark.parametrize(
    ("kernel", "grid"),
    [
        ("closure", ["cdiv(n, BLOCK)"]),
        ("helper", ["(n + BLOCK - 1) / BLOCK"]),
        ("ceiling", ["cdiv(n, 128)"]),
        ("single", [1]),
        ("top_level", ["cdiv(n, 64)"]),
    ],
)
def test_a_grid_that_follows_from_the_arguments_needs_no_host_argument(kernels, kernel, grid):
    assert kernels[kernel]["grid"] == grid
    assert "host_args" not in kernels[kernel]


@pytest.mark.parametrize(
    ("kernel", "grid", "hosts"),
    [
        ("rows", ["count"], {"count": 6}),
        ("attribute", ["heads", "n"], {"heads": 3}),
        ("handed_over", ["cdiv(total, BLOCK)"], {"total": 240}),
        ("branch", ["count"], {"count": 2}),
        ("in_a_loop", ["size / 120"], {"size": 240}),
        # In these two, `n` has the right value, but not by the code's doing.
        ("equal_by_chance", ["x_size0"], {"x_size0": 6}),
        ("reassigned", ["x_numel / 120"], {"x_numel": 240}),
        ("opaque", ["grid_x", "n"], {"grid_x": 4}),
        ("mutated", ["grid_0"], {"grid_0": 2}),
        ("partial", ["grid_x"], {"grid_x": 15}),
        ("by_hand", ["grid_x"], {"grid_x": 1}),
        ("two_sites", ["grid_x"], {"grid_x": 1}),
    ],
)
def test_the_caller_passes_what_the_arguments_do_not_give(kernels, kernel, grid, hosts):
    assert kernels[kernel]["grid"] == grid
    assert list(kernels[kernel]["host_args"]) == list(hosts)
    assert hosts.items() <= kernels[kernel]["tests"][0].items()


def test_the_codes_own_checks_become_requirements(kernels):
    assert kernels["single"]["requires"] == ["n <= 256"]


def test_two_arguments_that_were_one_variable_must_stay_equal(kernels):
    assert kernels["square"]["grid"] == ["M * M / 1000"]
    assert kernels["square"]["requires"] == ["M == N"]


def test_shapes_strides_and_constants_follow_the_code(kernels):
    args = kernels["rows"]["args"]
    assert args["x"]["shape"] == ["count", "cols"]
    assert args["x"]["strides"] == ["stride", "step"]
    assert args["step"]["specialize"] == [1]
    assert args["BLOCK"]["value"] == "min(4096, next_pow2(cols))"
    assert kernels["rows"]["configs"] == [
        {"options": {"num_warps": 4}, "when": "BLOCK == 64"},
        {"options": {"num_warps": 8}, "when": "BLOCK == 128"},
    ]


def test_a_shape_that_the_code_does_not_give_is_left_to_each_test(kernels):
    assert kernels["opaque"]["args"]["x"] == "const fp32*"
    assert kernels["opaque"]["tests"][0]["x"] == [6, 40]
