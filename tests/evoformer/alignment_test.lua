-- Alignments as the search tools write them.
local lu = require "luaunit"
local evoformer = require "vlakern.models.evoformer"
local formats = require "tests.formats.support"
local support = require "tests.support"

local tests = {}

local ROWS = {"MKVLAT", "M-VggLST", "aaBZUOJXc"}
local A3M = ">query\nMKVLAT\n>one description\nM-VggLST\n>two\naaBZUOJXc\n"
local STOCKHOLM = [[
# STOCKHOLM 1.0
#=GF ID query-i1

#=GS one/3-9 DE [subseq from] one
query           --MKV-
one/3-9         --M-Vg
#=GR one/3-9 PP ..8.**
two/1-9         aaBZU.
#=GC RF         ..xxx.

query           -LAT-
one/3-9         gLST-
two/1-9         .OJXc
//
]]

local function read(text)
   return (select(2, support.notes(evoformer.read_alignment, support.temporary("alignment", text))))
end

local function refused(message, text) support.assert_raises(message, read, text) end

function tests.test_dialects()
   for name, text in pairs {
      plain = A3M,
      colabfold = "#6\t1\n" .. A3M,
      hhblits = "#query name\n" .. A3M,
      mmseqs = A3M .. "\0",
      two_databases = ">query\nMKVLAT\n>one\nM-VggLST\n\0>query\nMKVLAT\n>two\naaBZUOJXc\n\0",
      wrapped = ">query\nMKV\nLAT\n\n>one\nM-Vg\ngLST  \n>two\naa BZU OJXc",
      windows = "\xEF\xBB\xBF" .. A3M:gsub("\n", "\r\n"),
      annotated = ">ss_dssp\nCHHHT-\n>sa_dssp\nABCDEE\n>ss_pred PSIPRED\nCCHHEC\n>ss_conf\n987650\n" .. A3M,
      consensus_first = ">query_consensus\nMxVLST\n" .. A3M,
      a2m = ">query\n..MKV..LAT.\n>one\n..M-VggLST.\n>two\naaBZU..OJXc\n",
      aligned_fasta = ">query\n--MKV--LAT-\n>one\n--M-VGGLST-\n>two\nAABZU--OJXC\n",
      lower_case_fasta = ">query\n--mkv--lat-\n>one\n--m-vgglst-\n>two\naabzu--ojxc\n",
      gapped_query = ">query\nMKV-LAT\n>one\nM-VGgLST\n>two\naaBZU-OJXc\n",
      stop_codons = ">query\nMKVLAT*\n>one\nM-VggLST*\n>two\naaBZUOJXc\n",
      stockholm = STOCKHOLM,
      windows_stockholm = STOCKHOLM:gsub("\n", "\r\n"),
   } do
      lu.assertEquals(read(text).rows, ROWS, name)
   end
end

function tests.test_the_true_query_comes_first()
   local query, hit = "MKTAYIAKQRQISFVK", "MKSAYVAKQRdeQLSF-K"
   for name, rows in pairs {["a_boltz.csv"] = {query, hit}, ["a_cons.a3m"] = {query, hit, "--TAYLAKERQISWVK"},
      ["a_hmmalign.a2m"] = {"MKTAYGIAKQRQISFVK", "MKSAY-VAKQRdeQLSF-K"}} do
      lu.assertEquals(read(support.read(formats.awkward(name))).rows, rows, name)
   end
   lu.assertEquals(read ">q\nMKgVL\n>equally long\nMKVaL\n".rows, {"MKGVL", "MK-VaL"})
   lu.assertEquals(read ">q\naM-Kcd\n>one\nMVeK\n".rows, {"AMKCD", "-MveK--"})
   lu.assertEquals(read ">q\nMKgVL\n>dotted\nMKaVL\n>two\nMR.VL\n".rows, {"MKGVL", "MKAVL", "MR-VL"})
end

function tests.test_bases_get_a_warning()
   lu.assertStrContains(support.notes(evoformer.read_alignment, formats.awkward "a_rna.a3m"), "looks like RNA or DNA")
   lu.assertEquals(support.notes(evoformer.read_alignment, formats.awkward "a.a3m.gz"), "")
end

-- With so few letters, sequences part from each other in every block.
function tests.test_stockholm_blocks_join_as_whole_rows_do()
   math.randomseed(3)
   for _ = 1, 100 do
      local rows, fasta, lines = {"AC--A-CA"}, {}, {"# STOCKHOLM 1.0"}
      for i = 2, 40 do
         rows[i] = rows[math.random(i - 1)]:gsub(".", function() return ({"A", "-"})[math.random(12)] end)
      end
      for i, row in ipairs(rows) do fasta[i] = (">%d\n%s"):format(i, row) end
      for first = 1, 8, 2 do
         for place = 1, #rows do
            local i = first == 5 and place > 1 and #rows + 2 - place or place
            lines[#lines + 1] = i .. " " .. rows[i]:sub(first, first + 1)
         end
      end
      lu.assertEquals(read(table.concat(lines, "\n") .. "\n//"), read(table.concat(fasta, "\n")))
   end
end

function tests.test_stockholm_takes_memory_by_its_rows()
   local path, gaps = support.temporary "large.sto", ("-"):rep(4000)
   local file <close> = assert(io.open(path, "w"))
   file:write "# STOCKHOLM 1.0\n"
   for _ = 1, 100 do
      for row = 1, 100 do file:write("row", row, " ", ("ACDEFGHIKL"):sub(row % 2 + 1, row % 2 + 6), gaps, "\n") end
   end
   file:write "//\n":flush()
   local result = support.script(([[
      local alignment, peak = require "vlakern.formats.alignment", 0
      debug.sethook(function() peak = math.max(peak, collectgarbage "count") end, "", 1000)
      local read = alignment.read %q
      print(read.rows[1] == ("CDEFGH"):rep(100), read.rows[2] == ("ACDEFG"):rep(100), read.duplicates, peak < 8000)
   ]]):format(path))
   lu.assertEquals(result.stdout, "true\ttrue\t98\ttrue\n", result.stderr)
end

function tests.test_a_single_sequence()
   for _, text in ipairs {">query\nMKVLAT", "MKVLAT\n", ">query\nmkvlat\n"} do
      lu.assertEquals(read(text).rows, {"MKVLAT"})
   end
end

function tests.test_a_protein_may_be_named_like_an_annotation()
   lu.assertEquals(read(">sa_kinase\nMKVLAT\n").rows, {"MKVLAT"})
end

function tests.test_the_first_of_equal_sequences_is_kept()
   lu.assertEquals(read ">q\nACD\n>a\nAkkC-\n>b\nAeCD\n>c\nAC-\n", {rows = {"ACD", "AkkC-"}, duplicates = 2})
end

function tests.test_real_alignments()
   for name, residues in pairs {short = 73, ["6KWC"] = 191, ["7wux"] = 352} do
      local path = support.case("public/alignments/" .. name .. ".a3m")
      local alignment, _, records = evoformer.read_alignment(path), ("\n" .. support.read(path)):gsub("\n>", "")
      lu.assertEquals({#alignment.rows[1], #alignment.rows + alignment.duplicates}, {residues, records})
   end
end

function tests.test_rows_of_other_lengths_are_refused_with_their_line()
   refused("line 7: 'short' has 5 aligned columns, and the query has 6", A3M .. ">short\nMKVlAT\n")
   refused("line 7: 'empty' has 0 aligned columns", A3M .. ">empty\n")
   refused("line 8: 'two/1-9' has 10 aligned columns, and the query has 11", (STOCKHOLM:gsub("OJXc", "OJX")))
end

function tests.test_other_mistakes()
   refused("line 1 describes a complex (lengths 3,3; copies 1,1)", "#3,3\t1,1\n" .. A3M)
   refused("line 1 describes a complex (lengths 6; copies 2)", "#6\t2\n" .. A3M)
   refused("line 7: another query's alignment starts here", A3M .. "\0>other\nAAAAAA\n")
   refused("line 1 is a complex, with ':' between", support.read(formats.awkward "a_colon.fasta"))
   refused("line 1: it pairs the chains of a complex", support.read(formats.awkward "a_paired_nohdr.a3m"))
   refused("line 1: 'q' holds '–'", ">q\nMKV–AT\n")
   refused("line 1: expected '>' and a name", "CLUSTAL W\n\nquery MKV\n")
   refused("line 1: the query has lower-case letters", ">q\nmkvlat\n>one\nMKVAT\n")
   refused("line 1: the query has no residues", ">q\n---\n>one\nMKV\n")
   refused("it holds no sequence", "")
   refused("cut short", STOCKHOLM:match "^(.-xxx.\n)")
   refused("line 15: a second alignment", STOCKHOLM .. STOCKHOLM)
   refused("UTF-16", "\xFF\xFE>\0q\0")
end

-- Whatever is read must be fit to make features of.
function tests.test_mutations()
   math.randomseed(1)
   local path = support.temporary "mutated"
   local pieces = {"", "\n", ">", "#", "\0", ".", "-", "a", "A", "//", " ", "\255", "%"}
   for round = 1, 2000 do
      local text = round % 2 == 0 and A3M or STOCKHOLM
      for _ = 1, math.random(3) do
         local at = math.random(#text)
         text = text:sub(1, at - 1) .. pieces[math.random(#pieces)] .. text:sub(at + math.random(0, 1))
      end
      if round % 5 == 0 then text = text:sub(1, math.random(#text)) end
      local loaded, result = pcall(evoformer.read_alignment, support.write(path, text))
      if loaded then
         lu.assertEquals(#evoformer.features(result, {device = "cpu"}).msa_feat, #result.rows)
      else
         lu.assertStrContains(result, "vlakern.evoformer.read_alignment: " .. path)
      end
   end
end

return tests
