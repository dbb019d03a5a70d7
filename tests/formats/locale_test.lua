-- Files under a locale in which "I" is not the capital of "i", and decimals have a comma.
local lu = require "luaunit"
local support = require "tests.support"

local tests = {}

local SCRIPT = [[
local vk = require "vlakern"
assert(os.setlocale "tr_TR.UTF-8")
assert(("I"):lower() ~= "i" and tostring(0.5) == "0,5")
local function saved(name, text) return io.open(name, "w"):write(text):close() and name end
local cpu = {device = "cpu"}

local g, found = vk.graph.read(saved("edges.csv", "TargetID,SourceID,WEIGHT\n1,2,0.5\n"), cpu)
assert(g:edge_index {base = 1}[1]:item() == 2 and found.weights:item() == 0.5)
assert(vk.graph.read(saved("a.mtx", "%%MATRIXMARKET MATRIX COORDINATE INTEGER GENERAL\n1 1 1\n1 1 5\n"), cpu))
local alignment = require "vlakern.formats.alignment".read(saved("a.fasta", ">q\nmi-k\n>a\nMVIK\n"))
assert(alignment.rows[1] == "MIK" and alignment.rows[2] == "MViK")
local cloud = {points = vk.full({1, 3}, 0.5, cpu), fields = {INTENSITY = vk.ones({1}, cpu)}}
assert(#vk.pose.write_cloud("SCAN.BIN", cloud) == 0)
vk.pose.write_cloud("scan.ply", cloud, {ascii = true})
assert(io.open "scan.ply":read "a":find "\n0%.5 0%.5 0%.5 1\n")

assert(not pcall(vk.load, "missing.npy"))
assert(tostring(0.5) == "0,5", "the host's locale was not restored")
]]

function tests.test_turkish()
   local folder = support.temporary_folder()
   if support.run {"localedef", "-i", "tr_TR", "-f", "UTF-8", folder .. "/tr_TR.UTF-8"}.status ~= 0 then
      support.skip "the locales' sources are not installed"
   end
   local result = support.script(SCRIPT, {cwd = folder, env = {LOCPATH = folder}})
   lu.assertEquals({result.status, result.stderr}, {0, ""})
end

return tests
