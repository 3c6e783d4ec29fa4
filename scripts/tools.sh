# shellcheck shell=bash
# Sourced by the other scripts. Uses what is installed, and puts what is missing under $EVOFA_TOOLS.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
EVOFA_TOOLS=${EVOFA_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/evofa}
export PATH=$EVOFA_TOOLS/toolchain/bin:$EVOFA_TOOLS/wasm-pack/bin:$EVOFA_TOOLS/binaryen/bin:$EVOFA_TOOLS/firefox/bin:$EVOFA_TOOLS/bin:$PATH:$HOME/.cargo/bin
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target}
# shellcheck disable=SC2034
WASM=(--locked --target wasm32-unknown-unknown)

has_command() { command -v "$1" >/dev/null; }

exit_with_error() {
  echo "error: $1" >&2
  exit 1
}

# require_command COMMAND DEBIAN-PACKAGE...
require_command() {
  has_command "$1" || install_debian_packages "${@:2}"
}

install_debian_packages() {
  has_command apt-get || exit_with_error "please install $*, then run this again"
  local as_root=(env DEBIAN_FRONTEND=noninteractive)
  [ "$(id -u)" = 0 ] || as_root=(sudo "${as_root[@]}")
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" apt-get install -y -qq "$@"
}

# install_conda_packages ENVIRONMENT PACKAGE...    Returns 1 if there is no conda client.
install_conda_packages() {
  local client
  client=$(command -v micromamba || command -v mamba || command -v conda) || return 1
  "$client" create -y -q -p "$EVOFA_TOOLS/$1" --override-channels -c conda-forge "${@:2}" && hash -r
}

is_rust_ready() {
  has_command rustc && [ -d "$(rustc --print sysroot)/lib/rustlib/wasm32-unknown-unknown" ] &&
    [ "$(rustc --version | cut -d. -f2)" -ge 95 ]
}

set_up_rust() {
  require_command cc build-essential
  is_rust_ready && return
  install_conda_packages toolchain rust=1.96.0 rust-std-wasm32-unknown-unknown=1.96.0 && return
  has_command rustup || exit_with_error "please install rustup (https://rustup.rs) or micromamba, then run this again"
  rustup target add wasm32-unknown-unknown && is_rust_ready && return
  export RUSTUP_TOOLCHAIN=1.96.0
  rustup toolchain install "$RUSTUP_TOOLCHAIN" --target wasm32-unknown-unknown
}

set_up_site() {
  set_up_rust
  require_command python3 python3
  # The tool and the crate must have the same version.
  local version
  version=$(sed -n 's/^wasm-bindgen = "=\([0-9.]*\)".*/\1/p' Cargo.toml)
  [ "$(wasm-bindgen --version 2>/dev/null)" = "wasm-bindgen $version" ] ||
    CARGO_TARGET_DIR=$EVOFA_TOOLS/install CARGO_PROFILE_RELEASE_OPT_LEVEL=1 \
      cargo install --root "$EVOFA_TOOLS" wasm-bindgen-cli --version "$version"
  hash -r
}

set_up_wasm_opt() {
  # Debian 12's version lacks this pass.
  [[ "$(wasm-opt --help 2>/dev/null)" == *reorder-functions-by-name* ]] || install_conda_packages binaryen binaryen ||
    cargo install --root "$EVOFA_TOOLS" wasm-opt
  hash -r
}

set_up_firefox() {
  has_command firefox || install_conda_packages firefox firefox || install_debian_packages firefox-esr
  # conda-forge's build uses the system's libraries.
  firefox --version &>/dev/null || install_debian_packages libgtk-3-0 libasound2 libx11-xcb1
}

set_up_tests() {
  set_up_site
  has_command wasm-pack || install_conda_packages wasm-pack wasm-pack || cargo install --root "$EVOFA_TOOLS" wasm-pack
  require_command chromedriver chromium chromium-driver
  set_up_firefox
  require_command npm nodejs npm
  npm ci --no-audit --no-fund --silent
  python3 -c 'import ensurepip' 2>/dev/null || install_debian_packages python3-venv
  [ -x "$EVOFA_TOOLS/python/bin/pip" ] || python3 -m venv "$EVOFA_TOOLS/python"
  export PATH=$EVOFA_TOOLS/python/bin:$PATH
  pip install -q -r tests/requirements.txt
}
