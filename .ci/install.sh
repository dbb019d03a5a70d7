#!/usr/bin/env bash
# Installs the last commit in each way that docs/install.md gives, and uses each copy with its source gone.
set -euo pipefail
root=$(dirname "$(dirname "$(realpath "${BASH_SOURCE[0]}")")")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset LUA_PATH LUA_CPATH LUA_PATH_5_4 LUA_CPATH_5_4

quietly() { "$@" >"$work/log" 2>&1 || { cat "$work/log" && false; }; }

# The main build has compiled the CUDA code already, and its copy is installed by CMake below.
export VLAKERN_CUDA=OFF
git clone --quiet "$root" checkout
(
    cd checkout
    unset VLAKERN_BUILD
    quietly ./run rock
    quietly luarocks --lua-version 5.4 install --tree "$work/from git" --only-server="$PWD/build/rocks" \
        build/rocks/vlakern-dev-1.rockspec
    quietly luarocks --lua-version 5.4 install --tree "$work/from rock" --only-server=build/rocks vlakern
    quietly ./run install --tree "$work/from run"
    git tag --force "v$(sed -n 's/^version = "\(.*\)-.*/\1/p' rocks/vlakern-[0-9]*.rockspec)" >/dev/null
    quietly ./run publish "file://$PWD" --no-upload
    quietly luarocks --lua-version 5.4 install --tree "$work/from tag" --only-server="$PWD/build/rocks" \
        build/published/vlakern-*.src.rock
)
rm -rf checkout

quietly cmake --install "${VLAKERN_BUILD:-$root/build}" --prefix "$work/elsewhere"
mv elsewhere "from cmake"

for tree in "from git" "from rock" "from run" "from tag" "from cmake"; do
    bash "$root/tests/hosts/try_installed.sh" "$work/$tree"
    echo "installed $tree: works"
done

cp -r "$root/tests/hosts" hosts
quietly cmake -S hosts -B hosts/build -DCMAKE_PREFIX_PATH="$work/from cmake"
quietly cmake --build hosts/build
hosts/build/host_plain | grep -q ': 7 0.5 0 8$'
lua="$work/from cmake/share/lua/5.4"
lines=$(LUA_PATH="$lua/?.lua;$lua/?/init.lua" LUA_CPATH="$work/from cmake/lib/lua/5.4/?.so" hosts/build/host_embed | wc -l)
[[ $lines -eq 1536 ]]
echo "C programs against the CMake package: work"
