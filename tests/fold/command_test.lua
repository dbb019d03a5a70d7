local lu = require "luaunit"
local vk = require "vlakern"
local fold = require "tests.fold.support"
local shell = require "tests.support.shell"
local structure = require "vlakern.formats.structure"
local support = require "tests.support"

local tests = {}

local DATA = "tests/data/alphafold/"
local LETTERS, COMPLEX = DATA .. "letters.a3m", DATA .. "multimer.a3m"
local MONOMER, MULTIMER = {"--weights", DATA .. "monomer.npz"}, {"--weights", DATA .. "multimer.npz"}
local QUICK = {"--max-msa", "4:4", "--num-recycle", 0}

local function count(text, pattern) return select(2, text:gsub(pattern, "")) end

-- Saves the monomer's weights, with `change(name, tensor)` in place of each.
local function changed_weights(path, change)
   local weights = vk.load(DATA .. "monomer.npz", {device = "cpu"})
   for name, t in pairs(weights) do weights[name] = change(name, t) end
   vk.save(path, weights)
   return path
end

-- A folder like ColabFold's cache, with five models that differ.
local function cache()
   local folder = support.temporary_folder()
   support.output {"mkdir", "-p", folder .. "/colabfold/params"}
   for number = 1, 5 do
      changed_weights(("%s/colabfold/params/params_model_%d_ptm.npz"):format(folder, number),
         function(_, t) return t * (1 + number % 3 / 20 - number / 100) end)
   end
   return folder
end

support.on_devices(tests, "deepminds_answers", function(device)
   for name, words in pairs {letters = {MONOMER, "8:14", 1}, multimer = {MULTIMER, "10:9", 2}} do
      local text, out = fold.run(DATA .. name .. ".a3m", words[1], "--max-msa", words[2], "--num-recycle", words[3],
         "--no-sample", "--device", device, "--dtype", "float32")
      local tag = ("rank_001_alphafold2_%s_model_1_seed_000"):format(name == "letters" and "ptm" or "multimer_v3")
      lu.assertEquals(fold.names(out), {"index.html", name .. ".done.txt", name .. ".html",
         name .. "_predicted_aligned_error_v1.json", ("%s_scores_%s.json"):format(name, tag),
         ("%s_unrelaxed_%s.pdb"):format(name, tag), "summary.csv"})
      local expected, positions = vk.load(DATA .. name .. ".expected.safetensors", {device = "cpu"}), {}
      for i, chain in ipairs(structure.read(text:match "wrote +([^\n]+)")) do positions[i] = chain.positions end
      support.assert_within(vk.cat(positions, 1), expected.positions, 1e-4)
      local scores = fold.json(out, "_scores_")
      for _, key in ipairs {"plddt", "pae", "ptm", expected.iptm and "iptm"} do
         support.assert_close(scores[key], expected[key], 0.005)
      end
      lu.assertEquals(fold.json(out, "_v1"),
         {predicted_aligned_error = scores.pae, max_predicted_aligned_error = scores.max_pae})
      lu.assertEquals(count(text, "recycle=%d pLDDT=[%d.]+ pTM=0%.%d"), words[3] + 1)
   end
end)

support.on_devices(tests, "a_seed_gives_the_same_files", function(device)
   local function contents(seed)
      local _, out = fold.run(COMPLEX, MULTIMER, "--max-msa", "6:6", "--num-recycle", 1, "--random-seed", seed,
         "--device", device)
      return {fold.read(out, "%.pdb$"), fold.read(out, "_scores_"), fold.read(out, "_v1"), fold.read(out, "r%.html$")}
   end
   local first = contents(7)
   lu.assertTrue(table.concat(first) == table.concat(contents(7)))
   lu.assertTrue(first[1] ~= contents(8)[1])
end)

support.on_devices(tests, "the_demo", function(device)
   local folder = support.temporary_folder()
   local text = support.output {shell.lua, "scripts/fold.lua", "--device", device, "--num-recycle", 0,
      env = {TMPDIR = folder}}
   lu.assertStrContains(text, "random weights, so the shape means nothing")
   lu.assertStrContains(support.read(text:match "page +([^\n]+)"), "the shape means nothing")
   lu.assertEquals(#fold.names(folder .. "/" .. fold.names(folder)[1]), 7)
end)

function tests.test_models_and_seeds_are_ranked()
   local data = cache() .. "/colabfold"
   for rank, pattern in pairs {auto = "pLDDT=(%S+)", ptm = "pTM=(%S+)"} do
      local text, out = fold.run(LETTERS, "--data", data, QUICK, "--model-order", "4,2,5", "--num-models", 2,
         "--num-seeds", 2, "--random-seed", 9, "--rank", rank)
      local passes = {}
      for tag, line in text:gmatch "pass +alphafold2_ptm_(%S+)([^\n]*)" do
         passes[#passes + 1], passes[tag] = tag, {score = tonumber(line:match(pattern)), ptm = line:match "pTM=(%S+)"}
      end
      lu.assertEquals({table.unpack(passes)},
         {"model_4_seed_009", "model_4_seed_010", "model_2_seed_009", "model_2_seed_010"})
      local ranked = {}
      for _, name in ipairs(fold.names(out)) do ranked[#ranked + 1] = name:match "scores_rank_%d+_.-ptm_(.*)%.json" end
      lu.assertEquals({#ranked, #fold.names(out)}, {4, 13})
      for i, tag in ipairs(ranked) do
         lu.assertTrue(passes[tag].score <= passes[ranked[math.max(1, i - 1)]].score)
         support.assert_close(fold.json(out, "scores_rank_00" .. i).ptm, tonumber(passes[tag].ptm), 0.005)
      end
      lu.assertEquals(fold.json(out, "_v1").predicted_aligned_error, fold.json(out, "scores_rank_001").pae)
   end
end

function tests.test_five_models_from_colabfolds_cache_take_the_memory_of_one()
   local folder = cache()
   local function peak(models)
      local out = support.temporary "out"
      local result = support.script(([[
         arg = {%q, %q, "--device", "cpu", "--max-msa", "4:4", "--num-recycle", "0", %s}
         require("vlakern.command").main(require "vlakern.commands.fold")
         print(require("vlakern").memory.stats {device = "cpu"}.peak)]]):format(LETTERS, out, models),
         {env = {XDG_CACHE_HOME = folder}})
      return tonumber(result.stdout:match "(%d+)\n$"), count(result.stdout, "\nranked")
   end
   local one, five, ranked = peak '"--num-models", "1"', peak ""
   lu.assertEquals(ranked, 5)
   lu.assertTrue(five - one < #support.read(DATA .. "monomer.npz") / 4, five - one)
end

function tests.test_stopping_early()
   local function passes(...) return count(fold.run(...), "\npass") end
   local complex = {COMPLEX, MULTIMER, "--max-msa", "4:4", "--num-recycle", 2, "--num-seeds", 2}
   local function with(...) return table.unpack(table.move({...}, 1, select("#", ...), 9, {table.unpack(complex)})) end
   -- The complex scores about 55, its pLDDT is about 13, and the monomer's about 30.
   lu.assertEquals(passes(with("--stop-at-score", 90)), 6)
   lu.assertEquals(passes(with("--stop-at-score", 30)), 1)
   lu.assertEquals(passes(with("--stop-at-score", 30, "--rank", "plddt")), 6)
   lu.assertEquals(passes(with("--stop-at-score", 30, "--rank", "iptm")), 3)
   lu.assertEquals(passes(with("--recycle-early-stop-tolerance", 100)), 4)
   lu.assertEquals(passes(LETTERS, MONOMER, "--max-msa", "4:4", "--stop-at-score", 5), 1)
   lu.assertEquals(passes(LETTERS, MONOMER, "--max-msa", "4:4", "--stop-at-score", 90), 4)
end

function tests.test_each_pass_in_mmcif()
   local _, out = fold.run(LETTERS, MONOMER, "--max-msa", "4:4", "--num-recycle", 1, "--save-recycles", "--mmcif")
   local last = fold.read(out, "rank_001.*000%.cif$")
   lu.assertTrue(last == fold.read(out, "rank_001.*%.r1%.cif$") and last ~= fold.read(out, "rank_001.*%.r0%.cif$"))
end

function tests.test_many_chains_are_written_in_mmcif()
   local text, out = fold.run(support.temporary("many.fasta", ("G:"):rep(62) .. "G"), MULTIMER, QUICK)
   lu.assertStrContains(text, "writing mmCIF, since PDB's columns cannot hold 63 chains")
   lu.assertStrContains(fold.read(out, "rank_001.*%.cif$"), " GLY AA ")
end

function tests.test_a_fasta_with_an_awkward_name()
   local input = support.temporary("in.fasta", ">../<b>é $(x) 100%" .. ("é"):rep(200) .. "\nMKVLA:ACDE\n")
   for _, weights in ipairs {MONOMER, MULTIMER} do
      local text, out = fold.run(input, weights, QUICK)
      lu.assertStrMatches(text, ".*2 chains %(A 5, B 4%).*no alignment.*ipTM=.*")
      lu.assertEquals(fold.names(out)[2], "_.__b_é___x__100_" .. ("é"):rep(61) .. ".html")
      lu.assertStrMatches(fold.read(out, "^_.*%.html$"), ".*<h1>../&#60;b&#62;é %$%(x%) 100%%é.*no alignment.*")
   end
end

function tests.test_single_sequence_ignores_the_alignment()
   local _, out = fold.run(LETTERS, MONOMER, QUICK, "--msa-mode", "single_sequence", "--num-relax", 0)
   local _, alone = fold.run(support.temporary("query", support.read(LETTERS):match "\n(%u+)"), MONOMER, QUICK)
   lu.assertEquals(fold.read(out, "%.pdb$"), fold.read(alone, "%.pdb$"))
end

function tests.test_a_result_serves_as_a_template()
   local _, first = fold.run(COMPLEX, MULTIMER, QUICK)
   local text, second = fold.run(COMPLEX, MULTIMER, QUICK, "--templates", "--custom-template-path", first)
   lu.assertStrMatches(text, ".*for chain B: multimer_unrelaxed%S*, chain A, covers 8 of 8.*chain C, covers 37 of.*")
   lu.assertTrue(fold.read(first, "%.pdb$") ~= fold.read(second, "%.pdb$"))
   lu.assertStrContains(fold.run(LETTERS, MONOMER, QUICK, "--templates", "--custom-template-path", first),
      "which takes no templates")
end

function tests.test_weights_without_pae()
   local weights = changed_weights(support.temporary "params_model_4.npz",
      function(name, t) return not name:find "aligned_error" and t or nil end)
   local _, out = fold.run(COMPLEX, "--data", weights:match "^(.*)/", "--model-type", "alphafold2", "--model-order", 4,
      QUICK)
   lu.assertEquals(#fold.names(out), 6)
   lu.assertStrMatches(fold.read(out, "scores_rank_001_alphafold2_model_4"), '{"plddt": %b[]}\n')
   support.assert_refused(fold.try(LETTERS, out, "--weights", weights, "--rank", "ptm"), "weights with a PAE head")
end

function tests.test_a_result_that_is_not_finite_writes_nothing()
   local out, weights = support.temporary "out", changed_weights(support.temporary "bad.npz",
      function(name, t) return name:find "affine_update" and t / 0 or t end)
   support.assert_refused(fold.try(LETTERS, out, "--weights", weights, QUICK, "--save-recycles"), "not finite")
   lu.assertEquals(fold.names(out), {})
end

function tests.test_an_interrupted_run_keeps_whole_files()
   local out = support.temporary "out"
   local words = shell.join {shell.lua, "scripts/fold.lua", LETTERS, out, "--weights", MONOMER[2], "--device", "cpu",
      "--max-msa", "4:4", "--num-recycle", 0, "--num-seeds", 100000}
   -- The signal goes out once the third prediction is about to be written.
   local result = support.run {"bash", "-c", "exec " .. words
      .. ' > >(while read -r line; do [[ $line != *seed_002* ]] || kill -INT $$; done)'}
   lu.assertEquals(result.status, 130)
   lu.assertTrue(#fold.names(out) >= 4)
   for _, name in ipairs(fold.names(out)) do
      lu.assertStrMatches(name, "letters_%l+_alphafold2_ptm_model_1_seed_%d+%.%l+")
      lu.assertStrMatches(support.read(out .. "/" .. name), name:find "pdb$" and "MODEL.*\nEND +\n" or "{.*}\n")
   end
end

function tests.test_an_earlier_run_is_kept_and_mentioned()
   local text, out = fold.run(LETTERS, MONOMER, QUICK)
   local function again(...)
      return fold.try(LETTERS, out, MONOMER, QUICK, "--overwrite-existing-results", ...).stdout
   end
   lu.assertNotStrContains(text .. again(), "earlier run")
   lu.assertStrContains(again("--random-seed", 1), "1 ranked structure of an")
   lu.assertEquals(#fold.names(out), 9)
end

function tests.test_mistakes_are_found_before_the_work()
   local out, data = support.temporary "out", cache() .. "/colabfold"
   local function refused(text, ...)
      local result = fold.try(...)
      support.assert_refused(result, text)
      lu.assertNotStrContains(result.stdout, "\npass")
      lu.assertEquals(fold.names(out), {})
   end
   os.remove(data .. "/params/params_model_5_ptm.npz")
   refused("no params_model_5_ptm.npz in", LETTERS, out, "--data", data)
   refused("unpack DeepMind's https://", COMPLEX, out, "--data", data)
   refused("absent.npz: No such file", LETTERS, out, "--weights", "absent.npz")
   refused("absent.a3m: No such file", "absent.a3m", out, MONOMER)
   refused("cannot make the folder: Not a directory", LETTERS, LETTERS .. "/out", MONOMER)
   refused("Not a directory", LETTERS, LETTERS, MONOMER)
   refused("give a folder for the results", LETTERS)
   refused("give INPUT and OUT", MONOMER)
   for text, words in pairs {
      ["--amber is not supported; there is no relaxation"] = {"--amber"},
      ["--num-relax is not supported"] = {"--num-relax", 1},
      ["--host-url is not supported; there is no search server"] = {"--host-url", "x"},
      ["--msa-mode can only be single_sequence"] = {"--msa-mode", "mmseqs2_uniref"},
      ["--templates alone is not supported"] = {"--templates"},
      ["--custom-template-path needs --templates"] = {"--custom-template-path", data},
      ["holds no .pdb or .cif file"] = {"--templates", "--custom-template-path", data},
      ["--model-type must be one of"] = {"--model-type", "alphafold2_multimer_v2"},
      ["of type alphafold2_ptm, not alphafold2_multimer_v3"] = {"--model-type", "AlphaFold2-multimer-v3"},
      ["--model-order needs distinct models"] = {"--model-order", "1,1"},
      ["--num-models must be at most 5"] = {"--num-models", 6},
      ["--weights is one model"] = {"--num-models", 2},
      ["--weights or --data, not both"] = {"--data", data},
      ["--clusters or --max-seq, not both"] = {"--clusters", 2, "--max-seq", 2},
      ["--max-msa needs"] = {"--max-msa", "512"},
      ["--num-recycle needs a whole number"] = {"--num-recycle", -1},
      ["--stop-at-score needs a number"] = {"--stop-at-score", "high"},
      ["--rank iptm needs a complex"] = {"--rank", "iptm"},
   } do
      refused(text, LETTERS, out, MONOMER, words)
   end
end

return tests
