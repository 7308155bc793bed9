{
  description = "Turns Triton, CUDA, HIP and CPU kernels into reproducible native libraries";

  inputs.nixpkgs.url = "github:NixOS/nixpkgs/nixos-26.05";

  outputs =
    { self, nixpkgs }:
    let
      eachSystem =
        outputsFor:
        nixpkgs.lib.genAttrs [ "x86_64-linux" "aarch64-linux" ] (
          system:
          outputsFor (
            import nixpkgs {
              inherit system;
              overlays = [ self.overlays.default ];
              # For NVIDIA's compilers, in the checks and the shell.
              config.allowUnfree = true;
            }
          )
        );
    in
    {
      overlays.default = import ./nix/overlay.nix;

      lib = {
        buildKernelLibrary = pkgs: (import ./nix { inherit pkgs; }).buildKernelLibrary;
        buildAscendLibrary = pkgs: (import ./nix { inherit pkgs; }).buildAscendLibrary;
      };

      packages = eachSystem (pkgs: {
        default = pkgs.kernelkiln;
      });

      devShells = eachSystem (pkgs: {
        default = pkgs.callPackage ./nix/shell.nix { };
      });

      checks = eachSystem (pkgs: {
        example =
          (pkgs.buildKernelLibrary {
            name = "demo";
            src = ./examples/make/kernels;
            compilers = all: { inherit (all) python cuda; };
          }).tests.cpu;
      });

      templates.default = {
        path = ./examples/nix;
        description = "A kernel library, its tests, and a program that links it";
        welcomeText = "In flake.nix, set `kernelkiln.url` to where you keep kernelkiln. Then: nix run";
      };
    };
}
