# A shell with the binaries, Triton and CUDA.
{
  callPackage,
  kernelkiln,
  mkShell,
}:
mkShell {
  packages = [ kernelkiln ];
  KILN_TOOLCHAIN = callPackage ./toolchain.nix { } (all: {
    inherit (all) python cuda;
  });
}
