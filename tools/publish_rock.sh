#!/usr/bin/env bash
# ./run publish: in the folder that is named, writes the release's rockspec for a repository, packs it and uploads it.
set -euo pipefail

root=$(dirname "$(dirname "$(realpath "${BASH_SOURCE[0]}")")")
folder=$1 url=git+${2#git+}
name=$(basename "$root"/rocks/vlakern-[0-9]*.rockspec .rockspec)
version=${name#vlakern-}
tag=v${version%-*}

if ! git ls-remote --exit-code --tags "${url#git+}" "$tag" >/dev/null; then
    echo "run: $2 has no tag $tag; make it with: git tag $tag && git push $2 $tag" >&2
    exit 1
fi
mkdir -p "$folder"
cd "$folder"
rm -f "$name.src.rock"
URL=$url TAG=$tag lua5.4 -e 'io.write((io.read "a":gsub("%-%-[^\n]*\nsource = %b{}", function()
    return ("source = {url = %q, tag = %q}"):format(os.getenv "URL", os.getenv "TAG") end)))' \
    <"$root/rocks/$name.rockspec" >"$name.rockspec"
luarocks --lua-version 5.4 pack "$name.rockspec"
[[ ${3:-} == --no-upload ]] || luarocks --lua-version 5.4 upload "${@:3}" "$name.rockspec" "$name.src.rock"
