local lu = require "luaunit"
local vk = require "vlakern"
local cases = require "tests.evoformer.support"
local support = require "tests.support"

local tests = {}

local TINY = {"--weights", cases.path "tiny.weights.npz", "--msa", cases.path "tiny.a3m"}

local function joined(list, ...) return table.move({...}, 1, select("#", ...), #list + 1, {table.unpack(list)}) end

local function run(arguments)
   local result = support.command("evoformer", table.unpack(arguments))
   lu.assertEquals({result.status, result.stderr}, {0, ""})
   return result.stdout
end

local function refused(text, ...)
   support.assert_refused(support.command("evoformer", "--device", "cpu", ...), text)
end

local function block_files(name)
   return {"--weights", cases.path(name .. ".weights.safetensors"), "--input", cases.path(name .. ".input.safetensors")}
end

support.on_devices(tests, "timing", function(device)
   local text = run {"--device", device, "--seqs", 3, "--residues", 5, "--blocks", 2}
   lu.assertStrMatches(text, "device +" .. device .. ".*2 blocks.*random weights.*3 sequences x 5 residues.*"
      .. "time +%d.*%d TFLOP/s.*%d MiB.*")
   lu.assertStrContains(text, device == "cuda" and "bfloat16" or "float32")
end)

support.on_devices(tests, "tensors", function(device)
   local out, expected = support.temporary "out.npz", cases.load(cases.path "multimer.expected.safetensors")
   run(joined(block_files "multimer", "--opm-first", "--out", out, "--device", device))
   local bound = cases.BLOCK_TOLERANCE[device == "cuda" and "bfloat16" or "float32"]
   for _, name in ipairs {"m", "z"} do support.assert_within(cases.load(out)[name], expected[name], bound) end
end)

function tests.test_fused_weights_in_the_monomer_order_get_a_warning()
   local arguments = joined(block_files "multimer", "--out", support.temporary "out.npz", "--device", "cpu")
   lu.assertStrContains(support.command("evoformer", table.unpack(arguments)).stderr, "--opm-first")
end

support.on_devices(tests, "alignment", function(device)
   local out, plot = support.temporary "my result.safetensors", support.temporary "contacts.png"
   local text = run(joined(TINY, "--clusters", 5, "--extra", 9, "--no-sample", "--out", out, "--plot", plot,
      "--device", device, "--dtype", "float32"))
   local got, expected = cases.load(out), cases.load(cases.path "tiny.expected.safetensors")
   for _, name in ipairs {"m", "z", "distogram"} do support.assert_within(got[name][-1], expected[name], 1e-5) end
   for _, name in ipairs {"single", "contacts"} do support.assert_within(got[name], expected[name], 1e-5) end
   lu.assertStrContains(text, "36 residues, 20 sequences (1 duplicate dropped): 5 clusters, 9 extra")
   lu.assertEquals(support.read(plot):sub(2, 4), "PNG")

   local chances, distant, listed = expected.contacts:totable(), {}, {}
   for i = 1, 36 do
      for j = i + 24, 36 do distant[#distant + 1] = {i, j} end
   end
   table.sort(distant, function(a, b) return chances[a[1]][a[2]] > chances[b[1]][b[2]] end)
   for i, j in text:gmatch "\n  %u(%d+) +%u(%d+) " do listed[#listed + 1] = {tonumber(i), tonumber(j)} end
   lu.assertEquals(listed, {table.unpack(distant, 1, 10)})
end)

function tests.test_the_seed_decides_the_sample()
   local function result(seed)
      local out = support.temporary "out.safetensors"
      run(joined(TINY, "--clusters", 5, "--seed", seed, "--out", out, "--device", "cpu"))
      return support.read(out)
   end
   local first = result(1)
   lu.assertTrue(first == result(1) and first ~= result(2))
end

function tests.test_random_weights_are_declared()
   local text = run {"--msa", support.temporary("a.fasta", ">q\nMKV\n"), "--blocks", 1, "--device", "cpu"}
   lu.assertStrMatches(text, ".*the contacts mean nothing.*too short for long%-range contacts.*")
end

function tests.test_a_real_alignment_through_48_blocks()
   support.need_gpu()
   local out = support.temporary "out.safetensors"
   local text = run {"--msa", support.case "public/alignments/6KWC.a3m", "--out", out, "--device", "cuda"}
   print(text)
   lu.assertStrContains(text, "48 blocks after 4 extra-MSA blocks, c_m 256, c_z 128")
   local got = cases.load(out)
   lu.assertEquals({tostring(got.m:shape()), tostring(got.single:shape())}, {"[512, 191, 256]", "[191, 384]"})
   lu.assertTrue(got.contacts:ge(0):logical_and(got.contacts:le(1.001)):all():item())
   support.assert_equal(got.contacts, got.contacts:transpose(1, 2))
end

function tests.test_results_that_are_not_finite_replace_nothing()
   local input, path = cases.load(cases.path "small.input.safetensors"), support.temporary "in.safetensors"
   input.m[{1, 1, 1}] = 0 / 0
   vk.save(path, input)
   local out = support.temporary("out.npz", "old")
   refused("values of m are not finite", "--weights", cases.path "small.weights.safetensors", "--input", path,
      "--out", out)
   lu.assertEquals(support.read(out), "old")
end

function tests.test_mistakes()
   local out, multimer = support.temporary "out.npz", support.temporary "multimer.npz"
   local weights, msa, block = TINY[2], TINY[4], cases.path "small.weights.safetensors"
   vk.save(multimer, cases.as_multimer(cases.load(weights)))
   refused("these are multimer weights", "--weights", multimer, "--msa", msa)
   refused("one block's weights", "--weights", block, "--msa", msa)
   refused("missing.a3m: No such file", "--msa", "missing.a3m")
   refused("not a safetensors", "--weights", msa, "--msa", msa)
   refused("has no tensor named m", "--weights", block, "--input", block, "--out", out)
   refused("holds one array", "--weights", "tests/data/files/float32.npy", "--msa", msa)
   refused("m must be [..., sequences, residues, 32]", "--weights", weights, "--input", block_files "small"[4],
      "--out", out)
   refused("--input needs --weights and --out", "--input", block)
   refused("--weights cannot be used without --msa or --input", "--weights", weights)
   refused("--opm-first and --seqs cannot be used with --msa", "--msa", msa, "--seqs", 3, "--opm-first")
   refused("--blocks is for random weights", "--blocks", 1, table.unpack(TINY))
   refused("--clusters needs a whole number", "--clusters", 0, "--msa", msa)
   refused("--out must end in", "--msa", msa, "--out", "result.txt")
   refused("--plot must end in .png", "--msa", msa, "--plot", "contacts.pdf")
   refused("cannot write: No such file", "--msa", msa, "--out", support.temporary "missing/out.npz")
   refused("--out would overwrite --input", "--weights", block, "--input", multimer, "--out", multimer)
   refused("--out would overwrite --weights", "--weights", multimer, "--msa", msa, "--out",
      (multimer:gsub("multimer", "./%0")))
end

return tests
