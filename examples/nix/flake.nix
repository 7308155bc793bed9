{
  inputs = {
    nixpkgs.url = "github:NixOS/nixpkgs/nixos-26.05";
    kernelkiln.url = "path:../..";
    kernelkiln.inputs.nixpkgs.follows = "nixpkgs";
  };

  outputs =
    { nixpkgs, kernelkiln, ... }:
    let
      system = "x86_64-linux";
      pkgs = import nixpkgs {
        inherit system;
        # Triton needs NVIDIA's assembler.
        config.allowUnfree = true;
      };

      kernels = kernelkiln.lib.buildKernelLibrary pkgs {
        name = "counting";
        src = ./kernels;
      };
    in
    {
      packages.${system} = {
        inherit kernels;
        default = pkgs.runCommandCC "main" { buildInputs = [ kernels ]; } ''
          mkdir -p $out/bin
          $CC ${./main.c} -lcounting -o $out/bin/main
        '';
        # Builds only on a machine with the system feature `cuda`.
        gpu-test = kernels.tests.cuda;
      };

      checks.${system}.cpu = kernels.tests.cpu;
    };
}
