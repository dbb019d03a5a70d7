-- The esm command on random weights.
local lu = require "luaunit"
local vk = require "vlakern"
local cases = require "tests.esm.support"
local support = require "tests.support"

local tests = {}

local function command(text, ...)
   return support.command("esm", "--weights", cases.folder(), "--fasta", support.temporary("in.fasta", text), ...)
end

local function written(out, text, ...)
   out = support.temporary(out)
   local result = command(text, "--out", out, "--dtype", "float32", ...)
   lu.assertEquals(result.status, 0, result.stderr)
   local tensors, names = vk.load(out, {device = "cpu"}), {}
   for name in pairs(tensors) do names[#names + 1] = name end
   table.sort(names)
   return tensors, names, result
end

support.on_devices(tests, "each_record_gets_its_own_results", function(device)
   local model = cases.narrow "cpu"
   local got, names = written("out.npz", support.read(cases.FASTA), "--contacts", "--batch-tokens", 60,
      "--device", device)
   lu.assertEquals(#names, 3 * #cases.names)
   for i, name in ipairs(cases.names) do
      for kind, expected in pairs(model({cases.sequences[i]}, {contacts = true})[1]) do
         support.assert_close(got[name .. "." .. kind], expected, 1e-4, name)
      end
   end
end)

function tests.test_a_file_as_people_save_it()
   local text = "\xEF\xBB\xBF> sp|P1|%s/é.1 a title\r\nmkta yi\r\n\r\nAKQR*\r\n>../b\u{A0}title\r\nMK"
   for _, out in ipairs {"my out.npz", "out.safetensors"} do
      local got, names = written(out, text, "--mean-only")
      lu.assertEquals(names, {"../b.mean", "sp|P1|%s/é.1.mean"})
      support.assert_close(got[names[2]], cases.narrow "cpu" {"MKTAYIAKQR"}[1].mean, 1e-4)
   end
end

function tests.test_scores_are_printed_and_written_in_order()
   local expected = cases.narrow "cpu":score("MKTAY", {"Y5W", "K2R", "M1A:T3G", "A4C"})
   local got, names = written("out.npz", ">p\nMKTAY\n", "--score", "Y5W,K2R\r\n", "M1A:T3G", "--score", "A4C")
   lu.assertEquals(names, {"p.embeddings", "p.mean", "p.scores"})
   support.assert_close(got["p.scores"], expected, 1e-4)
   local printed = command("MKTAY\n", "--score", "K2R", "--dtype", "float32").stdout
   support.assert_close(tonumber(printed:match "\nK2R +(%S+)\n"), expected[2], 1e-3)
end

function tests.test_a_long_sequence_is_run_whole_with_a_warning()
   local got, _, result = written("out.npz", ">fits\n" .. ("A"):rep(1022) .. "\n>long\n" .. ("A"):rep(1023))
   lu.assertEquals(#got["long.embeddings"], 1023)
   lu.assertStrMatches(result.stderr, "esm: warning: [^\n]* 1022 residues [^\n]*: long\n")
end

function tests.test_bad_records_are_refused()
   local out = support.temporary("out.npz", "older")
   for text, message in pairs {
      [">a one\nMK\n>a two\nMA\n"] = "line 3: the record 'a' has the name of line 1's",
      [">a\nMK\n>\nMA\n"] = "needs a name after", [">caf\xE9\nMK\n"] = "needs a name in UTF-8",
      [">a\n>b\nMK\n"] = "'a' has no residues", [">a\nMK-A\n"] = "has gaps", [">a\nMK:MA\n"] = "between chains",
      [">a\nMK*A\n"] = "holds '*'", ["#2,2\t1,1\n>101\nMKMA\n"] = "describes a complex",
      ["# STOCKHOLM 1.0\na MK\n//\n"] = "FASTA is needed", [""] = "holds no sequence",
   } do
      support.assert_refused(command(text, "--out", out), message)
   end
   lu.assertEquals(support.read(out), "older")
end

function tests.test_bad_options_are_refused()
   local one = ">a\nMKTAY\n"
   support.assert_refused(command(one), "--out or --score")
   support.assert_refused(command(one, "--out", support.temporary "out.npy"), "must end in .safetensors or .npz")
   support.assert_refused(command(one, "--score", "K2R", "--contacts"), "need --out")
   support.assert_refused(command(one, "--score", "A2R"), "whose residue 2 is K")
   support.assert_refused(command(one, "--score", ","), "needs a substitution")
   support.assert_refused(command(one .. ">b\nMK\n", "--score", "K2R"), "a file of one sequence")
end

function tests.test_the_weights_are_never_overwritten()
   local folder = cases.folder()
   local path = folder .. "/model.safetensors"
   local before = support.read(path)
   for _, given in ipairs {folder, folder .. "/", path} do
      support.assert_refused(support.command("esm", "--weights", given, "--fasta", cases.FASTA, "--out", path),
         "--out would overwrite --weights")
   end
   lu.assertTrue(support.read(path) == before)
end

function tests.test_results_that_cannot_fit_are_refused_before_the_work()
   local result = command(">huge\n" .. ("A"):rep(2000000), "--contacts", "--out", support.temporary "out.npz")
   lu.assertNotEquals(result.status, 0)
   lu.assertStrContains(result.stderr, "GiB of memory")
end

function tests.test_results_that_are_not_finite_are_not_written()
   local tensors, out = cases.tensors(), support.temporary "out.npz"
   tensors["esm.encoder.layer.1.output.dense.bias"]:fill_(0 / 0)
   local given = {"--weights", cases.folder(tensors), "--fasta", support.temporary("in.fasta", ">a\nMK"), "--out", out,
      "--device", "cpu"}
   support.assert_refused(support.command("esm", table.unpack(given)), "'a.embeddings' is not finite")
   support.assert_refused(support.command("esm", "--score", "M1A", table.unpack(given)), "'M1A' is not finite")
   lu.assertNil(support.read(out))
end

return tests
