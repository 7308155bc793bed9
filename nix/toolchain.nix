# Writes a toolchain file. `choose` picks from nixpkgs' compilers, and may add or replace any.
{
  buildPackages,
  cudaPackages,
  stdenv,
  writeText,
  ccFlags ? "",
}:
choose:
let
  inherit (buildPackages.rocmPackages) clr rocm-device-libs;
  chosen = choose {
    python = "${
      buildPackages.python3.withPackages (packages: [
        packages.numpy
        packages.triton-cuda
      ])
    }/bin/python";
    cuda = buildPackages.cudaPackages.cudatoolkit;
    clang = "${clr}/llvm/bin/clang";
    rocm = buildPackages.symlinkJoin {
      name = "rocm";
      paths = [
        clr
        rocm-device-libs
      ];
    };
  };
  # nvcc refuses a GCC that is newer than itself.
  inherit (if chosen ? cuda then cudaPackages.backendStdenv else stdenv) cc;
  compiler = chosen.cc or "${cc}/bin/${cc.targetPrefix}cc";
  withFlags = buildPackages.writeShellScript "cc" ''exec ${compiler} "$@" ${ccFlags}'';
in
writeText "toolchain.yaml" (
  builtins.toJSON (chosen // { cc = if ccFlags == "" then compiler else withFlags; })
)
