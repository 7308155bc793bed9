let
  inherit (builtins)
    concatStringsSep
    listToAttrs
    replaceStrings
    stringLength
    substring
    ;
in
rec {
  genAttrs =
    names: make:
    listToAttrs (
      map (name: {
        inherit name;
        value = make name;
      }) names
    );
  getLib = package: package.lib or package;
  optionalString = condition: text: if condition then text else "";
  removePrefix =
    prefix: text:
    if substring 0 (stringLength prefix) text == prefix then
      substring (stringLength prefix) (-1) text
    else
      text;
  escapeShellArg = word: "'${replaceStrings [ "'" ] [ "'\\''" ] (toString word)}'";
  escapeShellArgs = words: concatStringsSep " " (map escapeShellArg words);
  licenses = genAttrs [ "asl20" "mit" ] (name: {
    shortName = name;
  });
  platforms.linux = [
    "aarch64-linux"
    "x86_64-linux"
  ];
}
