-- Many jobs in one run: their inputs, their summary and their failures.
local lu = require "luaunit"
local vk = require "vlakern"
local fold = require "tests.fold.support"
local internal = require "vlakern.internal"
local jobs = require "vlakern.formats.job"
local support = require "tests.support"

local tests = {}

local MSAS = "tests/data/screens"
local MULTIMER = {"--weights", "tests/data/alphafold/multimer.npz", "--max-msa", "6:6", "--num-recycle", 1}
local A, B, C = (function(read) return read "a", read "b", read "c" end)(
   function(name) return support.read(("%s/%s.a3m"):format(MSAS, name)):match "\n(%u+)" end)

local function csv(...) return support.temporary("jobs.csv", "id,sequence\n" .. table.concat({...}, "\n")) end

local function summary(out)
   local rows, names = {}, nil
   for line in support.read(out .. "/summary.csv"):gmatch "[^\n]+" do
      local cells, row = internal.split_row(line, ",", ""), {}
      for i, name in ipairs(names or {}) do row[name] = tonumber(cells[i] or "") or cells[i] or "" end
      rows[#rows + 1], names = names and row, names or cells
   end
   return rows
end

local function column(rows, key)
   local values = {}
   for i, row in ipairs(rows) do values[i] = row[key] end
   return values
end

local function passes(text) return select(2, text:gsub("\npass", "")) end

support.on_devices(tests, "a_job_in_a_screen_is_the_job_alone", function(device)
   local lines = {"ab," .. A .. ":" .. B, "c," .. C, ("abc,%s:%s:%s"):format(A, B, C), "cc," .. C .. ":" .. C}
   local common = {"--msas", MSAS, "--num-seeds", 2, "--device", device}
   local text, out = fold.run(csv(table.unpack(lines)), MULTIMER, common)
   lu.assertStrMatches(text, ".*1 of 4 jobs, %d+ s left; abc:.*; ab:.*3 of 4.*; cc:.*4 of 4 jobs, 0 s left; c:.*")
   local all = fold.contents(out)
   for _, line in ipairs(lines) do
      local _, alone = fold.run(csv(line), MULTIMER, common)
      for name, bytes in pairs(fold.contents(alone)) do
         lu.assertTrue(name == "summary.csv" or name == "index.html" or all[name] == bytes, name)
      end
   end
   local rows = summary(out)
   lu.assertEquals({#rows, rows[6].job, rows[6].rank, rows[6].chains, rows[6].ranked_by}, {6, "c", 4, "", "plddt"})
   for i = 1, 5 do
      local row, scores = rows[i], fold.json(out, "^" .. rows[i].job .. "_scores_rank_001")
      local reversed = row.chains:reverse()
      lu.assertTrue(i == 1 or row.score <= rows[i - 1].score)
      support.assert_close({row.iptm, row.ipsae, row.pdockq2, row.interface_pae / 10}, {
         scores.pairwise_iptm[row.chains], math.max(scores.ipsae[row.chains], scores.ipsae[reversed]),
         math.max(scores.pdockq2[row.chains], scores.pdockq2[reversed]), scores.interface_pae[row.chains] / 10}, 1e-3)
      lu.assertAlmostEquals(row.score, 80 * row.complex_iptm + 20 * row.ptm, 0.011)
      lu.assertNotNil(all[row.structure])
      lu.assertStrContains(all["index.html"], ('<a href="%s.html">'):format(row.job))
   end
end)

function tests.test_a_pull_down_takes_each_chains_alignment()
   local prey = support.temporary("prey.fasta", (">b one\n%s\n>new\nGWEPT\n"):format(B))
   local function pulled(bait, input, ...)
      local out = support.temporary "out"
      local result = fold.try(input, out, MULTIMER, "--bait", bait, ...)
      lu.assertEquals(result.status, 0, result.stderr)
      return result.stdout, out
   end
   local text, out = pulled(support.temporary("bait.fasta", ">a\n" .. A), prey, "--msas", MSAS)
   lu.assertStrContains(text, "; none for chain B")
   lu.assertStrContains(fold.read(out, "a_and_new%.html"), "no alignment for chain B")
   local paired = jobs.paired({A, B}, {[A] = MSAS .. "/a.a3m", [B] = MSAS .. "/b.a3m"})
   local by_name = {}
   for _, row in ipairs(summary(out)) do by_name[row.job] = {row.sequences, row.paired, row.unaligned} end
   lu.assertEquals(by_name.a_and_b, {#paired.rows, #paired.parts.paired - 1, ""})
   lu.assertEquals({by_name.a_and_new[2], by_name.a_and_new[3]}, {0, "B"})
   local _, own = pulled(MSAS .. "/a.a3m", MSAS .. "/b.a3m")
   lu.assertEquals(fold.read(own, "%.pdb$"), fold.read(out, "a_and_b_.*%.pdb$"))
   _, own = pulled(MSAS .. "/a.a3m", MSAS .. "/b.a3m", "--pair-mode", "paired")
   lu.assertEquals(summary(own)[1].sequences, #paired.parts.paired)
end

function tests.test_a_table_may_give_each_alignments_path()
   local out = support.temporary "out"
   fold.try(support.temporary("jobs.csv", ("id,sequence,a3mpath\nright,%s,%s/a.a3m\nwrong,%s,%s/a.a3m\n")
      :format(A, MSAS, B, MSAS)), out, MULTIMER)
   local rows = summary(out)
   lu.assertEquals({rows[1].job, rows[1].sequences}, {"right", #jobs.read(MSAS .. "/a.a3m").rows})
   lu.assertStrContains(rows[2].cause, "its query is not the job's sequence")
end

function tests.test_an_alignment_from_a_pipe()
   local out = support.temporary "out"
   support.output {"sh", "-c", 'cat "$0" | "$@"', MSAS .. "/a.a3m", support.lua, "scripts/fold.lua", "/dev/stdin", out,
      "--device", "cpu", table.unpack(MULTIMER)}
   lu.assertEquals(summary(out)[1].sequences, #jobs.read(MSAS .. "/a.a3m").rows)
end

function tests.test_bad_and_oversized_jobs_fail_alone()
   local out = support.temporary "out"
   local function run(typo)
      return fold.try(csv("good," .. A, "typo," .. typo, "huge," .. ("A"):rep(3000) .. ":" .. A, "lost,GWEPT"), out,
         MULTIMER, "--memory", 0.25, "--msas", MSAS)
   end
   local result = run "MK1"
   local rows = summary(out)
   lu.assertEquals({result.status, column(rows, "job"), column(rows, "status")},
      {1, {"good", "huge", "lost", "typo"}, {"done", "failed", "failed", "failed"}})
   lu.assertStrMatches(table.concat(column(rows, "cause"), "|"),
      "|3014 residues need [%d.]+ GiB.*|.*no alignment there.*|.*line 3.*'1'.*")
   lu.assertStrMatches(result.stderr, "fold: huge failed: .*\nfold: 3 of 4 jobs failed\n")
   lu.assertStrContains(fold.read(out, "index"), "1 job folded, 3 failed")
   result = run(B)
   lu.assertEquals({result.status, passes(result.stdout), column(summary(out), "status")},
      {1, 2, {"done", "done", "failed", "failed"}})
end

function tests.test_a_result_that_cannot_be_written_fails_its_own_job()
   local out = support.temporary "out"
   support.output {"mkdir", "-p", out .. "/first.html"}
   lu.assertEquals(fold.try(csv("first,MKVLA", "second,GWE"), out, MULTIMER).status, 1)
   local rows = summary(out)
   lu.assertEquals({column(rows, "job"), column(rows, "status")}, {{"second", "first"}, {"done", "failed"}})
end

function tests.test_done_jobs_are_left_alone()
   local input, out = csv("one,MKV", "two,GWE", "theirs,ACD"), support.temporary_folder()
   support.write(out .. "/theirs.done.txt", "")
   lu.assertEquals(passes(fold.try(input, out, MULTIMER).stdout), 4)
   local before, again = fold.contents(out), fold.try(input, out, MULTIMER, "--random-seed", 5)
   lu.assertStrContains(again.stdout, "3 done before (2 with other options)")
   lu.assertEquals({again.status, passes(again.stdout), fold.contents(out)}, {0, 0, before})
   support.assert_refused(fold.try(csv "one,MKVL", out, MULTIMER), "holds the results of other sequences")
   support.assert_refused(fold.try(csv "one,MKV", out, MULTIMER, "--rank", "iptm", "--overwrite-existing-results"),
      "needs a complex")
   lu.assertEquals(fold.contents(out), before)
   lu.assertEquals(passes(fold.try(input, out, MULTIMER, "--overwrite-existing-results").stdout), 6)
end

function tests.test_names_stay_text()
   local out = support.temporary "out"
   local names = {'=cmd|"x",y', "../../<script>a</script>", "a b", "a_b", "A_B_2", "index", "é#?%", "caf\xE9"}
   local input = support.temporary("in.fasta", ">" .. table.concat(names, "\nMK:V\n>") .. "\nMK:V\n")
   lu.assertEquals(fold.try(input, out, MULTIMER).status, 0)
   local all, pages = fold.contents(out), {}
   for link in all["index.html"]:gmatch 'href="([^"]*%.html)"' do
      pages[#pages + 1] = link:gsub("%%(%x%x)", function(code) return string.char(tonumber(code, 16)) end)
      lu.assertNotNil(all[pages[#pages]], link)
   end
   lu.assertEquals(pages, {"A_B_2.html", "_._..__script_a__script_.html", "_cmd__x__y.html", "a_b.html", "a_b_3.html",
      "caf_.html", "index_2.html", "é___.html"})
   lu.assertStrContains(all["summary.csv"], ',"\'=cmd|""x"",y",')
   lu.assertNotStrContains(all["index.html"], "<script>a")
   lu.assertNotNil(utf8.len(all["summary.csv"] .. all["index.html"]))
end

support.on_devices(tests, "weights_load_once_and_memory_does_not_grow", function(device)
   local function measured(count)
      local lines = {}
      for i = 1, count do lines[i] = ("j%d,%s:%s"):format(i, A, B) end
      local result = support.script(([[
         local vk, alphafold, loads = require "vlakern", require "vlakern.models.alphafold", 0
         local load_model = alphafold.load
         function alphafold.load(...) loads = loads + 1; return load_model(...) end
         arg = {%q, %q, "--device", %q, "--weights", %q, "--num-recycle", "0", "--msas", %q}
         require("vlakern.command").main(require "vlakern.commands.fold")
         print(loads, vk.memory.stats {device = %q}.peak)]]):format(csv(table.unpack(lines)), support.temporary "out",
         device, MULTIMER[2], MSAS, device))
      local loads, peak = result.stdout:match "(%d+)\t(%d+)\n$"
      lu.assertEquals(loads, "1", result.stderr)
      return tonumber(peak)
   end
   lu.assertTrue(measured(30) < 1.05 * measured(3))
end)

function tests.test_designs_start_from_their_structures()
   local _, first = fold.run(csv(("design,%s:%s"):format(A, B)), MULTIMER)
   local design, designs = fold.read(first, "%.pdb$"), support.temporary_folder()
   local path = support.write(designs .. "/design.pdb", design)
   local function folded(input, ...)
      local text, out = fold.run(input, MULTIMER, ...)
      return fold.read(out, "%.pdb$"), text
   end
   lu.assertEquals(folded(designs), design)
   local guessed, text = folded(designs, "--initial-guess")
   lu.assertStrContains(text, "31 of 31 residues have atoms")
   lu.assertNotEquals(guessed, design)
   lu.assertEquals(folded(csv(("x,%s:%s"):format(A, B)), "--initial-guess", path), guessed)
   lu.assertStrContains(select(2, folded(csv(("x,GW:%s"):format(B)), "--initial-guess", path)),
      "17 of 19 residues have atoms; none for chain A")
   local templated, said = folded(designs, "--template-chains", "B")
   lu.assertStrMatches(said, ".*for chain A: none\n.*for chain B: design.pdb, chain B, covers 17 of 17.*")
   lu.assertNotEquals(templated, design)
   lu.assertEquals(folded(csv(("x,%s:%s"):format(A, B)), "--templates", "--custom-template-path", path,
      "--template-chains", "B"), templated)
   for message, words in pairs {["no chain has the sequence or the length"] = {csv "x,GW", "--initial-guess", path},
      ["--initial-guess needs a file"] = {csv "x,GW", "--initial-guess"},
      ["absent.pdb: No such file"] = {csv("x,GW", "y,GW"), "--initial-guess", "absent.pdb"},
      ["names C, and the job has no such chain"] = {designs, "--template-chains", "C"},
      ["--shard needs I/N with I from 1"] = {designs, "--shard", "0/2"}} do
      support.assert_refused(fold.try(words[1], support.temporary "out", MULTIMER, table.unpack(words, 2)), message)
   end
   support.assert_refused(fold.try(designs, designs .. "/", MULTIMER), "OUT must not be INPUT")
end

-- DeepMind's code hands the last pass's atoms on in the same way, so the recycled distances are the case's.
support.on_devices(tests, "a_guess_is_recycled_as_a_pass_is", function(device)
   local model = require("vlakern.models.alphafold").load("tests/data/alphafold/monomer.npz",
      {device = device, dtype = "float32"})
   local job, embedded = {chains = {A}}, {}
   local function fold_with(guess)
      job.guess = guess
      return model(job, {recycles = 0, sample = false, watch = function(stage, t)
         if stage == "embedded_z" then embedded[#embedded + 1] = t:clone():keep() end
      end})
   end
   local first = fold_with()
   local mask = first.atom_mask:clone()
   mask[3] = 0
   fold_with {positions = first.positions, mask = mask}
   local points = require("vlakern.models.alphafold.atoms").pseudo_beta(
      require("vlakern.models.alphafold.features").types(A, device), first.positions)
   local function recycled(last)
      last.z = vk.zeros({1, 1, embedded[1]:size(3)}, {device = device})
      return model.parts.recycle_z(vk.zeros_like(embedded[1]), last, function(t) return t end)
   end
   local expected = recycled {pseudo_beta = points} - recycled {pseudo_beta = points * 0}
   expected[3], expected[{{}, 3}] = 0, 0
   lu.assertTrue(expected:abs():amax():item() > 0.01)
   support.assert_within(embedded[2] - embedded[1], expected, 1e-5)
end)

return tests
