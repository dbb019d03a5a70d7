local lu = require "luaunit"
local vk = require "vlakern"
local amino_acids = require "vlakern.formats.amino_acids"
local jobs = require "vlakern.formats.job"
local support = require "tests.support"

local tests = {}

local COMPLEX = table.concat({"#3,4\t2,1", ">101\t102", "MKVACDE", ">102", "---ACDE", ">b", "---ACwwD-", ">101",
   "MKV----", ">a", "gMRV----", ">p\tq", "M-VkkAC-Eyy", ">a", "gMRV----", ">other", "gMRV----", ">empty", "-------"},
   "\n")
local COMPLEX_ROWS = {"MKVMKVACDE", "M-VM-VkkAC-E", "MKVMKV----", "gMRVgMRV----", "gMRVgMRV----", "------ACDE",
   "------ACwwD-"}

local function read(text, name) return jobs.read(support.temporary(name or "job.a3m", text)) end

local function refused(message, text, name) support.assert_raises(message, read, text, name) end

function tests.test_one_chain_drops_duplicates()
   for _, header in ipairs {"", "#4\t1\n"} do
      local job = read(header .. ">q\nMKVL\n>a\nMRaaV-\n>b\nMRV-\n", "my.protein.a3m")
      lu.assertEquals(job, {chains = {"MKVL"}, rows = {"MKVL", "MRaaV-"}, duplicates = 1, aligned = true,
         name = "my.protein"})
   end
   lu.assertEquals(read("# STOCKHOLM 1.0\nq MK-V\na MRAV\n//\n", "job.sto").rows, {"MKV", "MRaV"})
end

function tests.test_a_complex_has_its_paired_rows_first()
   local job = read(COMPLEX)
   lu.assertEquals({job.chains, job.rows, job.duplicates}, {{"MKV", "MKV", "ACDE"}, COMPLEX_ROWS, 1})
end

function tests.test_a_complex_as_it_is_saved()
   local wrapped = COMPLEX:gsub("MKVACDE", "MKVA\nCDE")
   for _, text in ipairs {"\xEF\xBB\xBF" .. COMPLEX:gsub("\n", "\r\n"), COMPLEX:gsub("\t", "  "), wrapped,
      (COMPLEX:gsub("\n>10", "\n\0>10"))} do
      lu.assertEquals(read(text).rows, COMPLEX_ROWS)
   end
end

function tests.test_a_complex_with_no_paired_row_gets_its_query()
   lu.assertEquals(read("#2,2\t1,1\n>101\nMK--\n>a\nMR--\n>102\n--AC\n").rows, {"MKAC", "MK--", "MR--", "--AC"})
end

function tests.test_a_monomer_model_gets_rows_for_each_copy()
   local job = read "#2\t2\n>101\nMK\n>a\nMgR\n"
   lu.assertEquals(jobs.for_monomer_model(job).rows, {"MKMK", "MK--", "MgR--", "--MK", "--MgR"})
   lu.assertEquals(job.rows, {"MKMK", "MgRMgR"})
end

function tests.test_the_limits_of_a_complex()
   local lines = {"#1,1,1\t1,1,1\n>query\nMKV"}
   for row, count in pairs {["AC-"] = 1100, ["D--"] = 1500, ["--E"] = 2100} do
      for i = 1, count do lines[#lines + 1] = (">%d\n%s"):format(i, row) end
   end
   local counts = {}
   for _, row in ipairs(read(table.concat(lines, "\n")).rows) do counts[row] = (counts[row] or 0) + 1 end
   lu.assertEquals(counts, {MKV = 1, ["AC-"] = 1023, ["D--"] = 1024, ["--E"] = 2047})
end

function tests.test_chains_joined_by_colons()
   local job = read("> my pair, 2:1 \nMKV:ac\nde:MKV*\n", "job.fasta")
   lu.assertEquals({job.name, job.aligned, job.chains}, {"my pair, 2:1", false, {"MKV", "MKV", "ACDE"}})
   lu.assertEquals(job.rows, {"MKVMKVACDE", "MKVMKV----", "------ACDE"})
   lu.assertEquals(jobs.without_alignment(read(COMPLEX)).rows, job.rows)
   job = read("MK:MK\n", "dimer.txt")
   lu.assertEquals({job.name, job.chains, job.rows}, {"dimer", {"MK", "MK"}, {"MKMK"}})
end

function tests.test_mistakes()
   refused("line 1: the lengths add up to 5, and the query has 4", "#2,3\t1,1\n>q\nMKVL\n")
   refused("line 4: 'a' has 3 aligned columns, and the query has 4", "#2,2\t1,1\n>q\nMKVL\n>a\nMKvV\n")
   for _, header in ipairs {"#2,2\t1", "#2,2\t1,0", "#0,4\t1,1", "#2,,2\t1,1,1"} do
      refused("each chain needs a length and a number of copies", header .. "\n>q\nMKVL\n")
   end
   refused("more numbers of copies than lengths", "#4\t1,1\n>q\nMKVL\n")
   refused("more than 100000 residues", "#4\t4611686018427387904\n>q\nMKVL\n")
   refused("the first row that covers chain 2", "#2,2\t1,1\n>q\nMKV-\n")
   refused("line 4: another complex starts here", ("#2\t2\n>q\nMK\n"):rep(2))
   refused("each chain between ':' needs residues", ">q\nMK::V\n")
   refused("must be alone in its file", ">a\nMK:V\n>b\nMK:L\n")
   refused("holds '|'", ">a\nMK:DNA|ACGT\n")
   refused("join a complex's chains by ':'", ">a\nMKV\n>b\nMKV\n", "dimer.fasta")
   refused("join a complex's chains by ':'", ">a\nMKV\n>b\nACDE\n", "pair.fasta")
end

function tests.test_the_readers_load_by_themselves()
   for _, name in ipairs {"job", "alignment"} do
      local path = support.temporary("protein", "MK")
      local source = ("print(require('vlakern.formats.%s').read(%q).rows[1])"):format(name, path)
      lu.assertEquals(support.script(source).stdout, "MK\n")
   end
end

function tests.test_deepminds_rows_for_a_complex()
   local expected = vk.load(support.case "fold/multimer.expected.safetensors", {device = "cpu"})
   local types, deletions = {}, {}
   for i, row in ipairs(jobs.read(support.case "fold/multimer.a3m").rows) do
      types[i], deletions[i] = {}, {}
      for insertion, letter in row:gsub("[BZUJO]", {B = "D", Z = "E", U = "C", J = "X", O = "X"}):gmatch "(%l*)(%L)" do
         table.insert(types[i], (amino_acids.LETTERS .. "X-"):find(letter, 1, true) - 1)
         table.insert(deletions[i], #insertion)
      end
   end
   support.assert_equal(types, expected.msa)
   support.assert_equal(deletions, expected.deletions)
end

return tests
