"""The public rules. docs/bazel.md is the manual."""

load("//rules/private:ascend.bzl", _ascend_library = "ascend_library")
load("//rules/private:embed.bzl", _kiln_embed = "kiln_embed")
load("//rules/private:library.bzl", _KilnLibraryInfo = "KilnLibraryInfo", _kiln_library = "kiln_library")
load("//rules/private:op.bzl", _kiln_op = "kiln_op")
load("//rules/private:test.bzl", _kiln_test = "kiln_test")
load("//rules/private:toolchains.bzl", _kiln_binaries = "kiln_binaries", _kiln_compiler = "kiln_compiler", _kiln_compilers = "kiln_compilers")

kiln_library = _kiln_library
kiln_test = _kiln_test
kiln_embed = _kiln_embed
kiln_op = _kiln_op
ascend_library = _ascend_library
KilnLibraryInfo = _KilnLibraryInfo

kiln_binaries = _kiln_binaries
kiln_compiler = _kiln_compiler
kiln_compilers = _kiln_compilers
