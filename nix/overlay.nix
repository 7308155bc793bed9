final: _prev: {
  kernelkiln = final.callPackage ./package.nix { };
  buildKernelLibrary = final.callPackage ./build-kernel-library.nix { };
  buildAscendLibrary = final.callPackage ./build-ascend-library.nix { };
}
