# The entry point without flakes: import ./nix { inherit pkgs; }
{
  pkgs ? import <nixpkgs> { },
  kernelkiln ? pkgs.buildPackages.kernelkiln or (pkgs.buildPackages.callPackage ./package.nix { }),
}:
{
  inherit kernelkiln;
  buildKernelLibrary = pkgs.callPackage ./build-kernel-library.nix { inherit kernelkiln; };
  buildAscendLibrary = pkgs.callPackage ./build-ascend-library.nix { inherit kernelkiln; };
}
