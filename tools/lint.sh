#!/usr/bin/env bash
# ./run lint [FILES OR FOLDERS]: runs every check, and fails at the end if any found something.
set -uo pipefail

chosen=()
for path in "$@"; do chosen+=("$(realpath -e "$path")") || exit 1; done
cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit 1
[[ $# -gt 0 ]] || chosen=("$PWD"/{.ci,bindings,examples,kernels,rocks,run,runtime,scripts,tests,tools})
failed=()

# check PATTERN COMMAND...: runs the command on the chosen files whose paths match, on every core.
check() {
    find "${chosen[@]}" -type f -regextype posix-extended -regex ".*($1)" -print0 |
        xargs -0 -r -n "${batch:-64}" -P "$(nproc)" "${@:2}" 2>&1 | sed '/^[0-9]* warnings\? generated/d' || failed+=("$2")
}

check '\.(c|h|cu|cuh)' clang-format --dry-run -Werror
check '\.(lua|rockspec)' luacheck --quiet --quiet --quiet --formatter plain --codes
check '/vlakern/models/.*\.lua' lua5.4 tools/lint_models.lua
check '\.sh|/run' shellcheck --external-sources
check '\.py' pyflakes3
# clang-tidy 14 cannot parse CUDA 13, so nvcc's own warnings stand in for it there.
batch=1 check '\.c' clang-tidy --quiet -p "$VLAKERN_BUILD" --extra-arg=-Wno-unknown-warning-option

# symbols OPTION SOURCES...: the lines "NAME SOURCE" for the symbols that nm lists in those sources' objects.
symbols() {
    local source
    for source in "${@:2}"; do
        nm --extern-only --just-symbols "$1" "$VLAKERN_BUILD/CMakeFiles/vlakern.dir/$source.o" | sed "s|$| $source|" || return
    done | LC_ALL=C sort
}

# runtime/core/ reaches the other folders only through a context's observer.
check_layers() {
    local used defined
    used=$(symbols --undefined-only runtime/core/*.c) && defined=$(symbols --defined-only runtime/*/*.c) || return
    ! LC_ALL=C join <(echo "$used") <(echo "$defined") |
        awk '$3 !~ /^runtime\/core\// {print $2 ": uses " $1 " from " $3 ", which is above it"}' | grep .
}
check_layers || failed+=(layers)

# The whole source is checked at once (.luarc.json leaves the tests out), and the chosen files' findings are kept.
check_types() {
    local notes=$VLAKERN_BUILD/type-check report
    report=$(lua-language-server --check . --checklevel=Warning --logpath="$notes" --metapath="$notes/meta" |
        sed 's/.*\r//; s/\x1b\[[0-9;]*m//g')
    [[ $report == *"Diagnosis complete"* ]] || { echo "$report" && return 1; }
    ! grep -E '^[^ ]+:[0-9]+:[0-9]+ \[' <<<"$report" | awk '{print ENVIRON["PWD"] "/" $0}' |
        grep -F -f <(printf '%s\n' "${chosen[@]}")
}
[[ -z $(find "${chosen[@]}" -name '*.lua' -not -path "$PWD/tests/*") ]] || check_types || failed+=(lua-language-server)

if [[ ${#failed[@]} -gt 0 ]]; then
    echo "lint: findings from ${failed[*]}" >&2
    exit 1
fi
echo "lint: clean"
