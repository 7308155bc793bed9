"""Generates programs of several modules, and prints what two ways of importing them give.

Run as a script, with a range of seeds. Each import happens in a fork.
"""

import importlib
import json
import os
import random
import sys
import textwrap
import types
from pathlib import Path

STATE = """
import functools, os

class Config:
    size = 1
    def configure(self, size):
        self.size = size

class Registry:
    def __init__(self):
        self.items = {}
    def register(self, function):
        self.items["size"] = function
        return function

class Base:
    shared = [2]
    level = 3

def set_level(level):
    global LEVEL
    LEVEL = level

def set_attribute(owner, name, value):
    setattr(owner, name, value)

def call_now(function):
    function()
    return function

def create_counter():
    count = 0
    def add(step):
        nonlocal count
        count += step
    return add, lambda: count

@functools.cache
def get_settings():
    return {"size": 4}

config, registry, LEVEL, TABLE = Config(), Registry(), 5, {"size": 6}
NESTED = {"other": {}, "table": TABLE}
add, get_count = create_counter()
"""
HEADER = """
import importlib, os, sys, torch, state
from state import Base, TABLE as ALIAS, config, registry
"""
WRITES = [
    "config.configure({value})",
    "state.config.size = {value}",
    "state.Config.size = {value}",
    "state.set_level({value})",
    "state.LEVEL += {value}",
    "sys.modules['state'].LEVEL = {value}",
    "sys.modules[config.__module__].LEVEL = {value}",
    "vars(state)['LEVEL'] = {value}",
    "state.set_attribute(state, 'LEVEL', {value})",
    "state.set_attribute(Base, 'level', {value})",
    "state.OPTIONAL = {value}",
    "ALIAS['size'] = {value}",
    "state.NESTED['table'].update(size={value})",
    "for table in state.NESTED.values():\n    table['size'] = {value}",
    "for key in ['other', 'table']:\n    state.NESTED[key]['size'] = {value}",
    "table = ALIAS\ntable['size'] = {value}",
    "owner = state if {value} else Base\nowner.LEVEL = 7",
    "Base.shared.append({value})",
    "Base().shared.insert(9, {value})",
    "class Child{index}(Base):\n    level = {value}",
    "@registry.register\ndef get_size(size={value}):\n    return size",
    "@state.call_now\ndef set_up():\n    state.set_level({value})",
    "def set_up():\n    from state import TABLE\n    TABLE['size'] = {value}\nset_up()",
    "state.add({value})",
    "state.get_settings()['size'] = {value}",
    "os.environ['SIZE'] = str({value})",
    "os.environ.update(SIZE=str({value}))",
    "LOCAL = {value}",
    "globals()['LOCAL'] = {value}",
    "import plugin{plugin}",
    "from plugin{plugin} import *",
    "importlib.import_module('plugin{plugin}')",
]
READS = [
    "config.size",
    "state.LEVEL",
    "Base.level",
    "getattr(state, 'OPTIONAL', 0)",
    "int(hasattr(state, 'OPTIONAL'))",
    "ALIAS['size']",
    "state.NESTED['table']['size']",
    "sum(Base.shared)",
    "sum(child.level for child in Base.__subclasses__())",
    "registry.items.get('size', int)()",
    "state.get_count()",
    "state.get_settings()['size']",
    "int(os.getenv('SIZE', 0))",
    "globals().get('LOCAL', 0)",
    "int(vars(state).get('OPTIONAL') is None)",
]
CONTEXTS = [
    *["{body}"] * 6,
    "if torch.cuda.device_count() > 1:\n{indented}",
    "if torch.cuda.device_count() < 1:\n{indented}",
    "if torch.cuda.get_device_capability() >= (9, 0):\n{indented}",
    "try:\n    torch.rank()\nexcept:\n{indented}",
    "try:\n{indented}\nexcept Exception:\n    state.set_level(0)",
    "for _ in range(torch.rank()):\n{indented}",
]
PLUGIN_COUNT = 3


def generate_module(generator, first_plugin, statement_count):
    statements = [HEADER]
    for index in range(statement_count):
        number = generator.randrange(10, 1000)
        value = generator.choice([number] * 4 + ["torch.rank()", generator.choice(READS)])
        plugin = generator.randint(first_plugin, PLUGIN_COUNT)
        body = generator.choice(WRITES).format(value=value, index=number, plugin=plugin)
        indented = textwrap.indent(body, "    ")
        statements.append(generator.choice(CONTEXTS).format(body=body, indented=indented))
        if not first_plugin:
            statements.append(f"VALUE{index} = {generator.choice(READS)}")
    return "\n".join(statements) + "\n"


def generate_program(seed):
    generator = random.Random(seed)
    files = {f"plugin{it}.py": generate_module(generator, it + 1, 2) for it in range(PLUGIN_COUNT)}
    reads = "".join(f"VALUE_LAST{index} = {read}\n" for index, read in enumerate(READS))
    main = generate_module(generator, 0, 8) + reads
    return {**files, f"plugin{PLUGIN_COUNT}.py": "", "state.py": STATE, "k.py": main}


def import_plainly(directory):
    """With a mock of PyTorch, on a machine with two GPUs."""
    torch = sys.modules["torch"] = types.ModuleType("torch")
    torch.rank = lambda: 2
    torch.cuda = types.SimpleNamespace(device_count=lambda: 2, get_device_capability=lambda: (9, 0))
    sys.path.insert(0, str(directory))
    return importlib.import_module("k")


def import_as_build(directory):
    from kiln_python import frameworks, importer

    frameworks.answers["torch.cuda.get_device_capability"] = lambda: (9, 0)
    return importer.import_file(str(directory / "k.py"))


def print_values(import_program, directory):
    if child := os.fork():
        assert os.waitpid(child, 0)[1] == 0
        return
    variables = vars(import_program(directory)).items()
    values = {name: it for name, it in variables if type(name) is str and name.startswith("VALUE")}
    print(json.dumps(values), flush=True)
    os._exit(0)


if __name__ == "__main__":
    importlib.import_module("kiln_python.importer")
    for seed in range(*map(int, sys.argv[1:])):
        directory = Path(str(seed)).absolute()
        directory.mkdir()
        for name, text in generate_program(seed).items():
            (directory / name).write_text(text)
        print_values(import_plainly, directory)
        print_values(import_as_build, directory)
