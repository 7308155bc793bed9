# docs/nix.md describes the arguments and the result.
{
  kernelkiln,
  lib,
  runCommandCC,
  writeText,
}:
{
  name,
  src,
  ascend,
  socVersion,
  host ? [ ],
  device ? null,
  flags ? [ ],
}:
let
  sources =
    map (file: "--host=${file}") host ++ (if device == null then [ ] else [ "--device=${device}" ]);
in
runCommandCC name { nativeBuildInputs = [ kernelkiln ]; } ''
  mkdir -p $out/lib
  cd ${lib.escapeShellArg "${src}"}
  ascend-link ${lib.escapeShellArgs ([ "--soc-version=${socVersion}" ] ++ sources ++ flags)} \
    --toolchain ${
      writeText "toolchain.yaml" (builtins.toJSON { inherit ascend; })
    } --out $out/lib/${name}.so
''
