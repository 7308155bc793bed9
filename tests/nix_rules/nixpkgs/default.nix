# The names that kernelkiln takes from nixpkgs, built on the host's own programs.
# The tests write host.json, which says where those are, and let the sandbox see them.
{
  system ? builtins.currentSystem,
  overlays ? [ ],
  config ? { },
}:
let
  host = builtins.fromJSON (builtins.readFile ./host.json);
  lib = import ./lib.nix;

  runCommandCC =
    name: attributes: script:
    derivation (
      removeAttrs attributes [ "passthru" ]
      // {
        inherit name system script;
        builder = "/bin/bash";
        args = [ ./builder.sh ];
      }
    )
    // attributes.passthru or { };

  unfree = value: if config.allowUnfree or false then value else throw "the package is unfree";

  stdenv = {
    cc = {
      outPath = "/usr";
      targetPrefix = "";
    };
    hostPlatform.parsed.cpu.name = builtins.head (builtins.split "-" system);
  };

  base = {
    inherit lib runCommandCC stdenv;
    buildPackages = pkgs;
    callPackage =
      file: overrides:
      let
        function = import file;
      in
      function (builtins.intersectAttrs (builtins.functionArgs function) pkgs // overrides);
    writeText = name: text: runCommandCC name { inherit text; } ''printf %s "$text" >$out'';
    writeShellScript =
      name: text:
      runCommandCC name { inherit text; } ''printf '#!/bin/bash\n%s' "$text" >$out && chmod +x $out'';
    symlinkJoin = { name, paths }: builtins.head paths;
    mkShell =
      attributes:
      runCommandCC "shell" (
        removeAttrs attributes [ "packages" ] // { nativeBuildInputs = attributes.packages; }
      ) "export >$out";

    python3.withPackages =
      choose:
      builtins.deepSeq (choose {
        numpy = { };
        triton-cuda = unfree { };
      }) host.python;
    cudaPackages = {
      cudatoolkit = unfree host.cuda;
      backendStdenv = stdenv;
    };
    rocmPackages = lib.genAttrs [ "clr" "rocm-device-libs" ] (_: "/usr");
    addDriverRunpath.driverLink = "/run/opengl-driver";
    zstd = "/usr";

    rustPlatform.buildRustPackage =
      {
        pname,
        version,
        src,
        cargoLock,
        doCheck,
        meta,
      }:
      if host ? prebuilt then
        runCommandCC pname { } "mkdir $out && ln -s ${host.prebuilt} $out/bin"
      else
        runCommandCC "${pname}-${version}" { } ''
          cmp ${cargoLock.lockFile} ${src}/Cargo.lock
          export PATH=${host.rust}/bin:$PATH CARGO_HOME=$PWD CARGO_TARGET_DIR=$PWD/target
          cargo install --debug --frozen --no-track --path ${src} --root $out \
            --config "source.crates-io.replace-with='vendored'" --config "source.vendored.directory='${host.crates}'"
        '';
  };

  pkgs = builtins.foldl' (previous: overlay: previous // overlay pkgs previous) base overlays;
in
pkgs
