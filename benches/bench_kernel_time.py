"""Kernel time of a built library beside the JIT's, for the same config and assumptions."""

import yaml

from support import ROOT, WORKLOAD, run

NEEDS_GPU = True


def with_the_jits_assumptions(folder):
    """The workload aligns only its pointers, where the JIT also notes sizes that 16 divides."""
    manifest = yaml.safe_load((WORKLOAD / "layers.yaml").read_text())
    for kernel in manifest["kernels"].values():
        kernel["aligned"] += [name for name, kind in kernel["args"].items() if kind == "i32"]
        kernel["source"] = str(WORKLOAD / kernel["source"])
        del kernel["reference"], kernel["tests"]
    path = folder / "layers.yaml"
    path.write_text(yaml.safe_dump(manifest, sort_keys=False))
    return path


def main(folder):
    import torch
    import triton
    from triton.tools.tensor_descriptor import TensorDescriptor

    from on_gpu import Call, compare, load, random

    def build(manifest, source):
        out = folder / source.stem
        run("kiln", "build", manifest, "--out", out, "--target", "sm_90a")
        return out, load(source)

    def measure(out, function, kernel, grid, args, host_args=None, wrap=lambda args, _: args):
        call = Call(out, function, **args, **(host_args or {}))
        config = call.variant["constants"] | call.variant["options"]
        given = wrap(args, config)
        output = args.get("out", args.get("c"))
        work = f"kernel time, {out.name}.py: {function}"
        compare(work, call, "the JIT", lambda: kernel[grid](**given, **config), output, "equal")

    out, layers = build(with_the_jits_assumptions(folder), WORKLOAD / "layers.py")
    rows, cols, size = 8192, 4096, 4096
    x, y, result = (random(rows, cols) for _ in range(3))
    args = {"x": x, "y": y, "out": result, "alpha": 0.5, "n": x.numel()}
    measure(out, "scale_add_fp16", layers.scale_add, lambda m: [m["n"] // m["BLOCK"]], args)
    args = {"x": x, "out": result, "stride": cols, "cols": cols}
    measure(out, "softmax_fp16", layers.softmax, [rows], args, {"rows": rows})
    args |= {"weight": random(cols), "eps": 1e-5}
    measure(out, "rms_norm_fp16", layers.rms_norm, [rows], args, {"rows": rows})
    matmul = {name: random(size, size) for name in "abc"} | dict.fromkeys("MNK", size)
    measure(out, "matmul_fp16", layers.matmul, lambda m: [size // m["BM"], size // m["BN"]], matmul)
    heads, length = 32, 2048
    args = {name: random(heads, length, 128) for name in ("q", "k", "v", "out")}
    args |= {"length": length, "scale": 0.09, "DIM": 128, "CAUSAL": True}
    grid = lambda m: [length // m["BM"], heads]  # noqa: E731
    measure(out, "attention_fp16", layers.attention, grid, args, {"heads": heads})

    example = ROOT / "examples/tma-matmul"
    out, tma = build(example / "kernels.yaml", example / "matmul.py")
    triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.uint8, device="cuda"))
    workers = torch.cuda.get_device_properties().multi_processor_count
    matmul["workers"] = workers

    def descriptors(args, config):
        blocks = {"a": ("BM", "BK"), "b": ("BN", "BK"), "c": ("BM", "BN")}
        return args | {
            name: TensorDescriptor.from_tensor(args[name], [config[axis] for axis in block])
            for name, block in blocks.items()
        }

    measure(out, "matmul_fp16", tma.host_descriptors, [workers], matmul, wrap=descriptors)
    measure(out, "matmul_on_device_fp16", tma.device_descriptors, [workers], matmul)

    example = ROOT / "examples/paged-attention"
    out, paged = build(example / "kernels.yaml", example / "attention.py")
    sequences, max_pages, kv_heads, group = 64, 128, 8, 4
    pages = sequences * max_pages
    args = {name: random(sequences, kv_heads * group, 128) for name in ("query", "out")}
    args |= {name: random(pages, 16, kv_heads, 128) for name in ("keys", "values")}
    args |= {
        "page_table": torch.randperm(pages, dtype=torch.int32, device="cuda"),
        "lengths": torch.randint(1, 16 * max_pages, [sequences], dtype=torch.int32, device="cuda"),
        "slopes": None,
        "scale": 0.09,
    }
    args |= {"kv_heads": kv_heads, "group": group, "max_pages": max_pages, "DIM": 128, "PAGE": 16}
    host_args = {"sequences": sequences, "pages": pages}
    measure(out, "attention", paged.paged_attention, [sequences, kv_heads], args, host_args)
