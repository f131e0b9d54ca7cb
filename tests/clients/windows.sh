#!/usr/bin/env bash
# Builds for Windows with MinGW, and runs the demo and some suites under Wine.
#   windows.sh LIBRARY [FILTER...]    LIBRARY is the source of Rust's standard library
# The standard library is built too, so that rustup need not be able to fetch the target.
set -euo pipefail
cd "$(dirname "$0")/../.."
library=$1 target=x86_64-pc-windows-gnu build=$PWD/target/windows
filters=("${@:2}")
((${#filters[@]})) || filters=(windows:: advice:: frozen:: transparency:: serving::a_command_that serving::retention)

export RUSTC_BOOTSTRAP=1 __CARGO_TESTS_ONLY_SRC_ROOT=$library
mkdir -p "$build/startup"
for object in rsbegin rsend; do
  rustc --target $target --emit obj -o "$build/startup/$object.o" "$library/rtstartup/$object.rs"
done
suite=$(
  CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUSTFLAGS="-L $build/startup" cargo build --quiet --locked \
    -Zbuild-std --target $target --target-dir "$build" --test suite --bench compare \
    --profile quick --config profile.quick.package.armtap.opt-level=0 \
    --message-format json-render-diagnostics | grep -oP '"executable":"\K[^"]*/suite-[^"]*'
)
x86_64-w64-mingw32-gcc -shared -o "$build/bcryptprimitives.dll" tests/rig/process-prng.c

# shellcheck disable=SC2016 # expanded inside the namespace
tests/rig/with-fake-azure bash -euo pipefail -c '
  export WINEDEBUG=-all WINEPREFIX=$HOME/wine
  trap "wineserver --kill; wineserver --wait" EXIT
  wineboot --init >/dev/null 2>&1
  cp "$1" "$WINEPREFIX/drive_c/windows/system32"
  wine "$2" demo | grep "max_surge = \"10%\""
  timeout 1200 wine "${@:3}" | tee tests.txt
  grep -q "test result: ok. [1-9]" tests.txt
' - "$build/bcryptprimitives.dll" "$build/$target/quick/armtap.exe" "$suite" --quiet "${filters[@]}"
