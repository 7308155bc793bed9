#!/usr/bin/env bash
# Installs Bazel 7 and 8, buildifier, a remote executor, and the modules that stand in for the registry.
set -euo pipefail
source tests/setup/debian.bash

home=$(realpath -m .toolchain)/bazel
stamp=$(cat "$0" tests/setup/debian.bash src/toolchain/pins/*.txt | sha256sum)
[[ $(cat "$home/installed" 2>/dev/null) == "$stamp" ]] && exit

command -v micromamba >/dev/null || {
  echo "error: the Bazel tests install Bazel with micromamba, which is not on PATH; install it and run this again" >&2
  exit 1
}
conda() { micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "$@"; }

[[ -d $home ]] && chmod -R u+w "$home"
rm -rf "$home"
conda "$home/7" bazel=7.7.1 buildifier=8.5.1

# Bazel 8.7.0 asks for an ijar and a singlejar that were never published. Any will do.
conda "$home/8" libprotobuf=6.33.5 libabseil=20260107 libgrpc=1.78 'openjdk>=21' ijar singlejar
package=$(micromamba search --json --override-channels --channel conda-forge bazel=8.7.0 |
  python3 -c 'import json, sys; print(json.load(sys.stdin)["result"]["pkgs"][0]["url"])')
micromamba install --quiet --yes --prefix "$home/8" "$package"

# A relocatable Python, which stands in for the one that the module extension downloads.
conda "$home/python" python=3.11 pip
tar -C "$home" -cf "$home/python.tar" --exclude=__pycache__ --exclude='terminfo' python/bin python/include python/lib
for pins in src/toolchain/pins/{python,cuda}.txt; do
  "$home/python/bin/python" -m pip download --quiet --no-deps --only-binary :all: --dest "$home/wheels" -r "$pins"
done
rm -rf "$home/python"

for pair in 7:2.4.1 8:2.8.1; do
  python3 -m pip install --quiet --no-deps --no-compile --root-user-action=ignore --only-binary :all: \
    --target "$home/buildstream-${pair%:*}" "buildstream==${pair#*:}"
done

unpack_debian sid "$home/debian" \
  bazel-rules-cc bazel-platforms bazel-skylib bazel-rules-license bazel-rules-shell bazel-features
mkdir -p "$home/modules" "$home/empty-registry"
for pair in rules/cc:rules_cc rules/license:rules_license rules/shell:rules_shell \
  tools/features:bazel_features tools/platforms:platforms tools/skylib:bazel_skylib; do
  cp -rL "$home/debian/usr/share/bazel/${pair%:*}" "$home/modules/${pair#*:}"
done
rm -rf "$home/debian"
# Bazel 8 has no such rule.
sed -i '/native\.cc_proto_library/d' "$home/modules/rules_cc/cc/defs.bzl"
# Bazel itself depends on these, and no test loads them.
for module in apple_support buildozer protobuf rules_java rules_proto rules_python zlib; do
  mkdir "$home/modules/$module"
  echo "module(name = \"$module\")" >"$home/modules/$module/MODULE.bazel"
done

echo "$stamp" >"$home/installed"
