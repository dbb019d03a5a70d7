#!/usr/bin/env bash
# ./run rock: makes the folder that is named a LuaRocks server, with vlakern's source rock and its one dependency.
set -euo pipefail

root=$(dirname "$(dirname "$(realpath "${BASH_SOURCE[0]}")")")
server=$1
staging=$(mktemp -d)
trap 'rm -rf "$staging"' EXIT
mkdir -p "$server"
rm -f "$server"/*.rock "$server"/*.rockspec

# pack ROCKSPEC FOLDER FILES...: a source rock is a zip of the rockspec and the archive that it names.
pack() {
    local name
    name=$(basename "$1" .rockspec)
    tar -C "$2" --transform "s,^,${name%-*}/," -czf "$staging/${name%-*}.tar.gz" "${@:3}"
    zip --quiet --junk-paths "$server/$name.src.rock" "$1" "$staging/${name%-*}.tar.gz"
}

# LuaRocks does not see the system's argparse, and may have no network to fetch its own.
argparse=$(lua5.4 -e 'print((package.searchpath("argparse", package.path)))')
version=$(lua5.4 -e 'print(require("argparse").version)')
cat >"$staging/argparse-$version-1.rockspec" <<END
package = "argparse"
version = "$version-1"
source = {url = "file://argparse-$version.tar.gz", dir = "argparse-$version"}
build = {type = "builtin", modules = {argparse = "argparse.lua"}}
END
pack "$staging/argparse-$version-1.rockspec" "$(dirname "$argparse")" --dereference argparse.lua

# LuaRocks looks for a dependency from inside the unpacked source, so --only-server=build/rocks must hold there too.
mkdir -p "$staging/build/rocks"
cp "$server"/argparse-*.rock "$staging/build/rocks"
pack "$root"/rocks/vlakern-[0-9]*.rockspec "$root" CMakeLists.txt LICENSE bindings docs kernels runtime scripts tools \
    -C "$staging" build

luarocks-admin --lua-version 5.4 make-manifest "$server" >/dev/null

# It stays out of the manifest, where "dev" would outrank the release.
REPOSITORY=$root lua5.4 -e 'io.write((io.read "a":gsub([["git%+file://vlakern"]], function()
    return ("%q"):format("git+file://" .. os.getenv "REPOSITORY") end)))' \
    <"$root/rocks/vlakern-dev-1.rockspec" >"$server/vlakern-dev-1.rockspec"
echo "run: packed" "$server"/vlakern-*.rock >&2
