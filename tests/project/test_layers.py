"""The source keeps the shape that docs/architecture.md describes."""

import re

from support import ROOT

STEPS = {"ascend", "compile", "generate", "manifest", "pack", "record", "smoke"}
LAYERS = [
    {"cache", "depfile", "diagnostic", "digest", "files", "process", "yaml"},
    {"model"},
    {"bundle", "cases", "plan", "toolchain", "tuning"},
    STEPS,
    {"pipeline"},
    {"cli"},
]
HEIGHT = {module: height for height, layer in enumerate(LAYERS) for module in layer}


def sources():
    for path in sorted((ROOT / "src").rglob("*.rs")):
        module = path.relative_to(ROOT / "src").parts[0].removesuffix(".rs")
        if module not in {"lib", "bin"} and path.stem != "tests":
            yield module, path, path.read_text().split("#[cfg(test)]\nmod tests {")[0]


def imports(text):
    groups = re.findall(r"crate::(\w+|\{[^}]*\})", text)
    return {word for group in groups for word in re.findall(r"(?<!::)\b\w+", group)} & set(HEIGHT)


def test_imports_point_down():
    wrong = [
        f"{path} imports {other}"
        for module, path, text in sources()
        for other in imports(text) - {module}
        if HEIGHT[other] > HEIGHT[module] or {module, other} <= STEPS
    ]
    assert wrong == []


def test_only_the_process_module_starts_programs():
    spawns = re.compile(r"\.(spawn|output|status)\(\)")
    assert {module for module, _, text in sources() if spawns.search(text)} == {"process"}


def test_the_model_does_no_io():
    texts = [text for module, _, text in sources() if module == "model"]
    assert texts
    assert not any("std::fs" in text or imports(text) & {"files", "process"} for text in texts)
