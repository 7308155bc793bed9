{ lib, rustPlatform }:
let
  inherit (builtins.fromTOML (builtins.readFile ../Cargo.toml)) package;
in
rustPlatform.buildRustPackage {
  pname = package.name;
  inherit (package) version;

  # Only what Cargo reads, so that editing a page or a rule rebuilds nothing.
  src = builtins.path {
    name = "kernelkiln-source";
    path = ../.;
    filter =
      path: _type:
      builtins.match "/(Cargo\\.(toml|lock)|build\\.rs|examples|(src|examples/quickstart)(/.*)?)" (
        lib.removePrefix (toString ../.) path
      ) != null
      && baseNameOf path != "__pycache__";
  };
  cargoLock.lockFile = ../Cargo.lock;

  # The flake's checks run the binaries on real compilers.
  doCheck = false;

  meta = {
    inherit (package) description;
    license = [
      lib.licenses.mit
      lib.licenses.asl20
    ];
    mainProgram = "kiln";
    platforms = lib.platforms.linux;
  };
}
