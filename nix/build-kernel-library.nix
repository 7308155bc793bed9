# docs/nix.md describes the arguments and the result.
{
  addDriverRunpath,
  callPackage,
  kernelkiln,
  lib,
  rocmPackages,
  runCommandCC,
  stdenv,
  zstd,
}:
{
  name,
  src,
  manifest ? "kernels.yaml",
  targets ? [ ],
  shards ? 1,
  compilers ? all: { inherit (all) python; },
  flags ? [ ],
  compress ? false,
  tuning ? null,
  prune ? false,
}:
assert shards >= 1 || throw "buildKernelLibrary: `shards` must be 1 or more";
assert prune -> tuning != null || throw "buildKernelLibrary: `prune` needs `tuning`";
let
  inherit (lib) escapeShellArg escapeShellArgs optionalString;

  toolchain = callPackage ./toolchain.nix { } compilers;
  withCompilers = "--toolchain ${toolchain} --jobs $((NIX_BUILD_CORES > 0 ? NIX_BUILD_CORES : $(nproc)))";
  withTuning = optionalString (tuning != null) "--tuning ${escapeShellArg "${tuning}"}";
  drivers = "${addDriverRunpath.driverLink}/lib";

  step =
    suffix: attributes:
    runCommandCC "${name}${suffix}" (
      {
        nativeBuildInputs = [ kernelkiln ];
      }
      // attributes
    );

  shard =
    index:
    step "-shard-${toString index}" { } ''
      compile-kernel ${escapeShellArg "${src}/${manifest}"} --name ${escapeShellArg name} \
        ${escapeShellArgs (map (target: "--target=${target}") targets ++ flags)} \
        --shard ${toString index}/${toString shards} ${withCompilers} --out $out
    '';
  allShards = builtins.genList shard shards;

  library =
    step ""
      {
        buildInputs = if compress then [ zstd ] else [ ];
        passthru = {
          inherit toolchain;
          shards = allShards;
          ops = lib.genAttrs [ "jax" "python" "tensorflow" "torch" ] op;
          tests = builtins.mapAttrs test {
            cpu = { };
            cuda.requiredSystemFeatures = [ "cuda" ];
            cuda.LD_LIBRARY_PATH = drivers;
            hip.requiredSystemFeatures = [ "rocm" ];
            hip.LD_LIBRARY_PATH = "${rocmPackages.clr}/lib";
          };
        };
      }
      ''
        mkdir -p $out/include $out/lib
        kiln merge ${toString allShards} --out $out/bundle ${optionalString prune "${withTuning} --prune"}
        gen-header $out/bundle --out $out/include ${withTuning}
        bin2obj $out/bundle --out images.o --arch ${stdenv.hostPlatform.parsed.cpu.name} ${optionalString compress "--compress"}
        $CC -O2 -fPIC -ffunction-sections -fdata-sections -c $out/include/${name}.c -o launchers.o
        archive launchers.o images.o --out $out/lib/lib${name}.a
        $CC -shared launchers.o images.o -o $out/lib/lib${name}.so -Wl,-soname,lib${name}.so \
          -Wl,-rpath,${drivers} -ldl -lpthread ${optionalString compress "-lzstd"}
      '';

  # The binaries clear a compiler's environment, which is how nixpkgs' would hear of zstd.
  opToolchain = callPackage ./toolchain.nix {
    ccFlags = optionalString compress "-L${lib.getLib zstd}/lib";
  } compilers;

  op =
    framework:
    step "-${framework}" { } ''
      gen-op ${library}/bundle --framework ${framework} ${optionalString compress "--compressed"} \
        --library ${library}/lib/lib${name}.a --header ${library}/include/${name}.h \
        --toolchain ${opToolchain} --out $out
    '';

  # Apart from the tests, so that computing the expected values holds no GPU.
  cases = step "-cases" { } ''
    gen-harness ${library}/bundle --sources ${escapeShellArg "${src}/${dirOf manifest}"} \
      ${withCompilers} --out $out
  '';

  test =
    backend: attributes:
    step "-test-${backend}" attributes ''
      ln -s ${library}/{bundle,lib} .
      ln -s ${cases} tests
      mkdir $out
      smoke-run . --backend ${backend} --no-device fail --junit $out/junit.xml
    '';
in
library
