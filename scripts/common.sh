# shellcheck shell=bash
# What the other scripts share. All of it writes to standard error, which leaves standard output
# to the program.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

say() { printf 'kvproof: %s\n' "$*" >&2; }

# Installs those of the given Debian packages that are missing.
install_packages() {
  local package missing=() as_root=()
  if ! command -v apt-get >/dev/null; then
    say "this is not Debian or Ubuntu, so nothing is installed; it needs: $*"
    return
  fi
  for package; do
    if [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>&1) != installed ]]; then
      missing+=("$package")
    fi
  done
  ((${#missing[@]} > 0)) || return 0
  say "installing with apt-get: ${missing[*]}"
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get -qq update >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get -qq install --yes --no-install-recommends "${missing[@]}" >/dev/null
}

# And those given, in the same call.
# shellcheck disable=SC2120
install_build_packages() {
  install_packages g++ cmake ninja-build libabsl-dev libbenchmark-dev libcli11-dev libgmock-dev \
    libgtest-dev libpugixml-dev librapidcheck-dev libz3-dev libzip-dev nlohmann-json3-dev "$@"
}

# Builds targets of the release preset in build/, silently if they are up to date.
build() {
  install_build_packages
  if [[ ! -f $root/build/build.ninja ]]; then
    say "building in $root/build; the first time takes a few minutes"
    cmake -S "$root" --preset release >&2
  fi
  if [[ $(ninja -C "$root/build" -n "$@") != *'no work to do'* ]]; then
    ninja -C "$root/build" "$@" >&2
  fi
}

# The Python tools live here, apart from the user's own.
venv=$root/.cache/venv

install_python_headers() { install_packages python3-dev python3-venv; }

# Installs into $venv those of the given requirements that are missing.
install_python_packages() {
  if [[ ! -x $venv/bin/pip ]]; then
    install_python_headers
    python3 -m venv "$venv"
  fi
  "$venv/bin/pip" install --quiet --disable-pip-version-check "$@" >&2
}

# shellcheck disable=SC2034
{
  lint_packages=(clang-22 clang-format-19 clang-tidy-22 clang-tools-19 git shellcheck)
  python_linters=(mypy==2.5.0 ruff==0.17.8)
}
actionlint=$root/.cache/actionlint/bin/actionlint

install_actionlint() {
  [[ -x $actionlint ]] ||
    micromamba create --yes --quiet --prefix "${actionlint%/bin/*}" --channel conda-forge actionlint=1.7.12
}

# The requirement for an engine that is put under test.
pinned() { grep -o "$1==[0-9.]*" "$root/pyproject.toml"; }

# Those that pyproject.toml pins.
install_engines() {
  install_python_packages "$(pinned vllm)"
  install_sglang_without_kernels
  export PYTHONPATH=$KVPROOF_SGLANG
}

# In a folder of its own, which KVPROOF_SGLANG then names. The two engines pin different versions of
# torch, so it runs on vLLM's dependencies.
install_sglang_without_kernels() {
  export KVPROOF_SGLANG
  KVPROOF_SGLANG=$root/.cache/$(pinned sglang | tr -s = -)
  [[ -d $KVPROOF_SGLANG ]] ||
    install_python_packages --no-deps --no-compile --target "$KVPROOF_SGLANG" "$(pinned sglang)"
  install_python_packages gguf 'meteorjson>=3.13,<4'
}

# vLLM in a folder of its own, which KVPROOF_VLLM then names, with none of its libraries of kernels.
install_vllm_without_kernels() {
  export KVPROOF_VLLM
  KVPROOF_VLLM=$root/.cache/$(pinned vllm | tr -s = -)
  [[ -d $KVPROOF_VLLM ]] ||
    install_python_packages --no-deps --no-compile --target "$KVPROOF_VLLM" "$(pinned vllm)"
  local kernels='flashinfer|apache-tvm|tilelang|nvidia-|quack|tokenspeed|humming|xgrammar|torchaudio|torchcodec|pynv'
  sed -n 's/^Requires-Dist: //p' "$KVPROOF_VLLM"/vllm-*.dist-info/METADATA |
    grep -Eiv "extra ==|^($kernels)" >"$KVPROOF_VLLM/requirements.txt"
  install_python_packages --no-compile --requirement "$KVPROOF_VLLM/requirements.txt"
}

install_python_test_packages() {
  install_python_packages 'nanobind>=3.1,<4' cloudpickle greenlet ml_dtypes numpy pytest pytest-xdist pyyaml
}

# Builds the Python package in build/python, and puts it on the PYTHONPATH.
build_python_package() {
  install_python_test_packages
  build kvproof
  if ! grep -q '^KVPROOF_PYTHON:BOOL=ON' "$root/build/CMakeCache.txt"; then
    cmake "$root/build" -DKVPROOF_PYTHON=ON -DPython_EXECUTABLE="$venv/bin/python" >&2
  fi
  build _core
  export PYTHONPATH=$root/build/python${PYTHONPATH:+:$PYTHONPATH}
}
