# Sourced by the set-up scripts that need packages from another Debian release.

# unpack_debian SUITE FOLDER PACKAGE...
# Unpacks packages and their dependencies into FOLDER. The system's own apt state is not touched.
unpack_debian() {
  local suite=$1 folder=$2 state mirror deb
  shift 2
  # shellcheck disable=SC2016
  mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -m1 '/debian/$') || {
    echo "error: this needs apt with a Debian mirror among its sources" >&2
    return 1
  }
  state=$(mktemp -d)
  mkdir -p "$state/lists/partial" "$state/archives/partial" "$folder"
  touch "$state/status"
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" >"$state/sources.list"
  local apt=(apt-get -qq -y --no-install-recommends -o "Dir::Etc::sourcelist=$state/sources.list"
    -o Dir::Etc::sourceparts=- -o "Dir::State=$state" -o "Dir::State::status=$state/status"
    -o "Dir::Cache=$state" -o Acquire::Languages=none -o "APT::Sandbox::User=$(id -un)")
  "${apt[@]}" update
  "${apt[@]}" install --download-only "$@"
  for deb in "$state"/archives/*.deb; do dpkg -x "$deb" "$folder"; done
  rm -rf "$state"
}
