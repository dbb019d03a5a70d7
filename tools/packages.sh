# Installs the system packages that are missing, under their Debian and Ubuntu names. Sourced by ./run and .ci/run.
# shellcheck shell=bash disable=SC2034

BUILD_PACKAGES=(gcc g++ cmake ninja-build pkg-config lua5.4 liblua5.4-dev libopenblas-dev libjansson-dev libzip-dev
    libpng-dev libturbojpeg0-dev zlib1g-dev lua-argparse)
MPI_PACKAGES=(libopenmpi-dev openmpi-bin)
TEST_PACKAGES=(lua-unit curl ca-certificates)
LINT_PACKAGES=(clang-format clang-tidy libomp-dev lua-check shellcheck pyflakes3)
ROCK_PACKAGES=(luarocks make zip unzip)

stop() {
    echo "run: $*" >&2
    exit 1
}

# Looks for what the package provides, so that a copy from anywhere else counts too.
provided() {
    case $1 in
    ninja-build) command -v ninja ;;
    ca-certificates) [[ -s /etc/ssl/certs/ca-certificates.crt ]] ;;
    libopenmpi-dev) command -v mpicc ;;
    openmpi-bin) command -v mpirun ;;
    lua-check) command -v luacheck ;;
    libomp-dev) clang-tidy --checks=misc-redundant-expression /dev/null -- -x c -include omp.h ;;
    liblua5.4-dev) pkg-config --exists lua5.4 || pkg-config --exists 'lua >= 5.4' ;;
    libopenblas-dev) pkg-config --exists openblas ;;
    libjansson-dev) pkg-config --exists jansson ;;
    libzip-dev | libpng-dev) pkg-config --exists "${1%-dev}" ;;
    libturbojpeg0-dev) pkg-config --exists libturbojpeg ;;
    zlib1g-dev) pkg-config --exists zlib ;;
    lua-argparse) lua5.4 -e 'require "argparse"' ;;
    lua-dkjson) lua5.4 -e 'require "dkjson"' ;;
    lua-unit) lua5.4 -e 'require "luaunit"' ;;
    *) command -v "$1" ;;
    esac >/dev/null 2>&1
}

missing_of() {
    local package
    for package in "$@"; do provided "$package" || echo "$package"; done
}

need() {
    local missing as_root=()
    mapfile -t missing < <(missing_of "$@")
    [[ ${#missing[@]} -gt 0 ]] || return 0
    command -v apt-get >/dev/null || stop "install your system's counterparts of these Debian packages: ${missing[*]}"
    if [[ $EUID -ne 0 ]]; then
        command -v sudo >/dev/null || stop "as root, run: apt-get install ${missing[*]}"
        as_root=(sudo)
    fi
    echo "run: installing ${missing[*]}" >&2
    "${as_root[@]}" apt-get update -qq >&2
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq --no-install-recommends "${missing[@]}" </dev/null >/dev/null
    mapfile -t missing < <(missing_of "$@")
    [[ ${#missing[@]} -eq 0 ]] || stop "installed, but still not usable with Lua 5.4: ${missing[*]}"
}

# from_conda_forge create|install PREFIX PACKAGES...
from_conda_forge() {
    provided micromamba || stop "micromamba is needed, to fetch ${*:3} from conda-forge"
    if provided apt-get; then need ca-certificates; fi
    echo "run: installing ${*:3} from conda-forge into $2" >&2
    micromamba "$1" --yes --prefix "$2" --channel conda-forge "${@:3}" >/dev/null
}

# Debian has no package of it. The version is fixed, as each release finds other things.
need_language_server() {
    PATH=$1/bin:$PATH
    provided lua-language-server || from_conda_forge create "$1" lua-language-server=3.17.1
}
