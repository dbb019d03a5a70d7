-- Complexes from one alignment a chain, against AlphaFold-Multimer's pairing.
local lu = require "luaunit"
local internal = require "vlakern.internal"
local jobs = require "vlakern.formats.job"
local support = require "tests.support"

local tests = {}

local DATA = "tests/data/screens/"
local SEQUENCES, PATHS = {}, {}
for name in ("abc"):gmatch "." do
   SEQUENCES[name] = support.read(DATA .. name .. ".a3m"):match "\n(%u+)"
   PATHS[SEQUENCES[name]] = DATA .. name .. ".a3m"
end

local function chains_of(names)
   local chains = {}
   for i, name in names:gmatch "()(.)" do chains[i] = SEQUENCES[name] end
   return chains
end

local function spelled(row) return {row:gsub("%l", "")} end

function tests.test_rows_are_alphafolds()
   local cases = 0
   for names, expected in pairs(internal.json_decode(support.read(DATA .. "paired.json"))) do
      local parts, got = jobs.paired(chains_of(names), PATHS).parts, {}
      for place, entity in ipairs(parts.entities) do
         local own = {paired = {}, own = {}}
         for i, row in ipairs(parts.paired) do own.paired[i] = spelled(row[place]) end
         for i, row in ipairs(entity.own) do own.own[i] = spelled(row) end
         for _ = 1, entity.copies do got[#got + 1] = own end
      end
      lu.assertEquals(got, expected, names)
      cases = cases + 1
   end
   lu.assertEquals(cases, 4)
end

local A, B = ">q\nMKV\n>sp|P00001|A_HUMAN\nMKI\n>x\nMRV\n", ">q\nGW\n>y\nAW\n>tr|Q00001|B_HUMAN\nGaF\n"

local function rows(a, b, mode, chains)
   local function saved(texts)
      local paths = {}
      for i, text in ipairs(type(texts) == "table" and texts or {texts}) do
         paths[i] = support.temporary("x.a3m", text)
      end
      return paths
   end
   return table.concat(jobs.paired(chains or {"MKV", "GW"}, {MKV = saved(a), GW = saved(b)}, mode).rows, " ")
end

function tests.test_each_mode()
   lu.assertEquals(rows(A, B), "MKVGW MKIGaF MRV-- ---AW")
   lu.assertEquals(rows(A, B, "paired"), "MKVGW MKIGaF")
   lu.assertEquals(rows(A, B, "unpaired"), "MKVGW MKV-- MKI-- MRV-- ---GW ---AW ---GaF")
   lu.assertEquals(rows(A, B, "paired", {"MKV", "MKV"}), "MKVMKV MKIMKI MRVMRV")
   lu.assertEquals(rows(A, nil), "MKVGW MKI-- MRV--")
end

function tests.test_a_chains_files_are_joined()
   lu.assertEquals(rows({">q\nMKV\n>x\nMRV\n", A, A}, B .. ">tr|Q00002|B_HUMAN\n-F\n"),
      "MKVGW MKIGaF MRV-- ---AW ----F")
end

function tests.test_equal_rows_of_a_stockholm_file_keep_their_species()
   local stockholm = "# STOCKHOLM 1.0\nq MKV\nsp|P00002|A_PANTR/1-3 MKI\nsp|P00001|A_HUMAN/1-3 MKI\n//\n"
   lu.assertEquals(rows(stockholm, B, "paired"), "MKVGW MKIGaF")
end

function tests.test_a_species_with_too_many_rows_is_not_paired()
   local one = ">sp|P00001|A_HUMAN\nMKI\n"
   lu.assertEquals(rows(">q\nMKV\n" .. one:rep(600), B, "paired"), "MKVGW MKIGaF")
   lu.assertEquals(rows(">q\nMKV\n" .. one:rep(601), B, "paired"), "MKVGW")
end

function tests.test_mistakes_are_named()
   support.assert_raises("its query is not the chain's sequence", rows, B, B)
   support.assert_raises("describes a complex", rows, "#3\t2\n" .. A, B)
   support.assert_raises("mode must be", rows, A, B, "both")
   support.assert_raises("at least one sequence", jobs.paired, {}, {})
end

return tests
