set -euo pipefail
export PATH=/usr/bin:/bin HOME=/homeless-shelter CC=cc
for input in ${nativeBuildInputs-}; do PATH=$input/bin:$PATH; done
for input in ${buildInputs-}; do CC+=" -I$input/include -L$input/lib -Wl,-rpath,$input/lib"; done
eval "$script"
