#!/usr/bin/env bash
# Uses the vlakern that is installed under the prefix that is named, from an empty folder, on the default device.
set -euo pipefail
prefix=$1
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset LUA_PATH LUA_CPATH LUA_PATH_5_4 LUA_CPATH_5_4

# expect TEXT COMMAND...: the command succeeds, and prints the text.
expect() {
    local output
    output=$("${@:2}") && [[ $output == *"$1"* ]] && return
    echo "expected '$1' from ${*:2}, got: $output" >&2
    return 1
}

lua=$prefix/share/lua/5.4
LUA_PATH="$lua/?.lua;$lua/?/init.lua" LUA_CPATH="$prefix/lib/lua/5.4/?.so" expect "tensor([2., 2.]" lua5.4 -e '
    local vk = require "vlakern"
    assert(require("vlakern.models.evoformer").block and require "vlakern.models.gat")
    print(vk.ones {2, 2}:sum(1))'

# Programs that were linked against 0.1.0 ask for the first name.
for name in libvlakern.so libvlakern.so.0; do
    expect "$name" find -L "$prefix/lib" -type f -name "$name"
done

PATH=$prefix/bin:$PATH
expect "default: " vlakern --version
expect "vk.matmul(" vlakern repl <<<'vk.help(vk.matmul)'
printf '>pair\nMKV:ACDE\n' >pair.fasta
expect "DeepMind's https://" bash -c '! vlakern fold pair.fasta results --data . 2>&1'
TMPDIR=$work expect "/demo.html" vlakern fold --num-recycle 0
expect "TFLOP/s" vlakern evoformer --seqs 4 --residues 8 --blocks 1
expect "NAME.contacts" vlakern esm --help
expect "logits: " vlakern gat
expect "moved " vlakern pose
