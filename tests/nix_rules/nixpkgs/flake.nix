{
  description = "A stand-in for the few parts of nixpkgs that kernelkiln uses";

  outputs = _: { lib = import ./lib.nix; };
}
