# shellcheck shell=bash
# What the scripts share: installing packages, building, and running tests. Source it, then:
#
#     need_packages "${BUILD_PACKAGES[@]}" lammps
#     build_project
#
# The build goes to build/, or to $MG_BUILD_DIR.

ROOT=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
BUILD=$(realpath -m "${MG_BUILD_DIR:-$ROOT/build}")
export MG_BUILD_DIR=$BUILD

BUILD_PACKAGES=(gcc libc6-dev make cmake pkg-config python3
    libjansson-dev libdw-dev libelf-dev libiberty-dev zlib1g-dev)
OPENMPI_PACKAGES=(openmpi-bin libopenmpi-dev)
MPICH_PACKAGES=(mpich libmpich-dev)
TEST_PACKAGES=("${BUILD_PACKAGES[@]}" "${OPENMPI_PACKAGES[@]}" "${MPICH_PACKAGES[@]}"
    g++ gfortran binutils libcmocka-dev libjemalloc2 libtcmalloc-minimal4 valgrind gdb clang
    libclang-rt-dev python3-pytest python3-pytest-xdist python3-jsonschema python3-mpi4py
    git iproute2 procps util-linux mount jq dpkg-dev rpm cpio file groff-base libc-devtools)
# llvm has the program that puts names and lines into the reports of sanitizers.
# shellcheck disable=SC2034
SANITIZER_PACKAGES=(clang libclang-rt-dev llvm)
# Either module system will do, and installing one would remove the other.
[[ -d /usr/share/lmod/lmod ]] || TEST_PACKAGES+=(environment-modules)
# Ubuntu's chromium is only a stub for a snap. Without it, the test of the HTML page is skipped.
if grep -qsx ID=debian /etc/os-release; then
    TEST_PACKAGES+=(chromium)
fi

say() {
    printf '==> %s\n' "$*" >&2
}

die() {
    printf '%s: %s\n' "$0" "$*" >&2
    exit 1
}

is_debian_like() {
    command -v apt-get >/dev/null && command -v dpkg-query >/dev/null
}

# On Debian and Ubuntu, installs those of the packages that are missing. Elsewhere it names them.
need_packages() {
    if ! is_debian_like; then
        say "This is not Debian or Ubuntu, so nothing is installed. Under Debian's names, you need:"
        printf '%s\n' "$*" | fold -s -w 90 | sed 's/^/    /' >&2
        say "docs/install.md has other systems' names for them."
        return
    fi

    local package missing=() as_root=()
    for package in "$@"; do
        dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -x installed >/dev/null ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0

    say "Installing ${missing[*]}"
    local advice="have root run: apt-get install ${missing[*]}"
    if ((EUID != 0)); then
        as_root=(sudo)
        if ! command -v sudo >/dev/null || ! sudo true; then
            # On a cluster, modules may well provide what dpkg does not know of.
            say "Cannot become root, so going on without. If that fails, $advice"
            return 0
        fi
    fi
    local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive
        apt-get -qq -o DPkg::Lock::Timeout=120 -o Acquire::Retries=3)
    # One broken repository fails the update, though the others may have all that is needed.
    "${apt[@]}" update || say "apt-get update failed; trying with the lists that there are"
    quietly "${apt[@]}" install -y --no-install-recommends --no-remove "${missing[@]}" ||
        die "the installation failed; $advice"
}

# usage: need_conda_packages PREFIX FILE PACKAGE...
# Installs the packages from conda-forge into PREFIX, unless that has FILE.
need_conda_packages() {
    local prefix=$1 verb=create
    [[ -e $prefix/$2 ]] && return
    command -v micromamba >/dev/null || die "micromamba is needed to install ${*:3}"
    say "Installing ${*:3} in $prefix"
    [[ -d $prefix/conda-meta ]] && verb=install
    quietly micromamba "$verb" -y -p "$prefix" -c conda-forge "${@:3}" || die "cannot install ${*:3}"
}

# Shows a command's output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) || {
        printf '%s\n' "$output" >&2
        return 1
    }
}

# Arguments go to CMake's configure step.
# shellcheck disable=SC2120
build_project() {
    say "Building in $BUILD"
    quietly cmake -S "$ROOT" -B "$BUILD" "$@" || die "CMake cannot configure the build"
    build_target all
}

build_target() {
    quietly cmake --build "$BUILD" --parallel "$(nproc)" --target "$1" || die "the build failed"
}

# Arguments go to ctest.
# shellcheck disable=SC2120
run_unit_tests() {
    say "Running the unit tests in $BUILD"
    build_target unit_tests
    (cd "$BUILD" && ctest --output-on-failure --no-tests=error --parallel "$(nproc)" "$@" |
        sed -E '/^ *Start +[0-9]+:/d')
}

# The python3 on PATH may be pyenv's or conda's, which does not see the distribution's packages.
find_test_python() {
    local python
    for python in /usr/bin/python3 python3; do
        if "$python" -c 'import pytest, xdist, jsonschema' 2>/dev/null; then
            echo "$python"
            return
        fi
    done
    die "no python3 has pytest, pytest-xdist and jsonschema"
}

# Arguments go to pytest. Job tests mostly wait, so there are more workers than cores.
run_pytest() {
    local python workers=$(($(nproc) < 4 ? 2 * $(nproc) : 8))
    python=$(find_test_python) || return
    # Only a folder that is named has its conftest.py read in time to give each worker a /dev/shm.
    [[ " $* " == *[\ /]tests/* ]] || set -- tests/jobs "$@"
    say "Running the job tests"
    (cd "$ROOT" && "$python" -B -m pytest -q -n "$workers" --junitxml="$BUILD/job-tests.xml" "$@")
}

run_job_tests() {
    build_target unit_tests # some job tests use its programs
    run_pytest "$@"
}

# Answers --help with the comment that opens the script.
answer_help() {
    if [[ ${1:-} == -h || ${1:-} == --help ]]; then
        sed -nE '1d; /^#/!q; s/^# ?//p' "$0"
        exit 0
    fi
}
