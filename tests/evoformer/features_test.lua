local lu = require "luaunit"
local vk = require "vlakern"
local cases = require "tests.evoformer.support"
local evoformer = require "vlakern.models.evoformer"
local support = require "tests.support"

local tests = {}

local CLASSES = "ARNDCQEGHILKMFPSTWYVX-"
local HAS_DELETION, DELETION, PROFILE, MEAN_DELETION = 24, 25, 25, 49

local function in_order(rows, clusters, device)
   return evoformer.features({rows = rows}, {clusters = clusters, sample = false, device = device})
end

-- The letters that the one-hot columns of a row spell.
local function spelled(row)
   local letters = {}
   for i, class in ipairs(row:narrow(-1, 1, #CLASSES):argmax(-1):totable()) do
      letters[i] = CLASSES:sub(class, class)
   end
   return table.concat(letters)
end

local function value(deletions) return 2 / math.pi * math.atan(deletions / 3) end

support.on_devices(tests, "openfold_features", function(device)
   local expected = cases.load(support.case "evoformer/features.expected.safetensors")
   local got = in_order(evoformer.read_alignment(support.case "public/alignments/7wux.a3m").rows, 12, device)
   cases.assert_within(got.msa_feat, expected.msa_feat, 1e-6, "features " .. device)
   support.assert_equal(got.target_feat, expected.target_feat)
end)

support.on_devices(tests, "rare_letters", function(device)
   local got = in_order({"ABZUOJXV", "-BZUOJX-"}, 1, device)
   lu.assertEquals({spelled(got.msa_feat[1]), spelled(got.extra_feat[1])}, {"ADECXXXV", "-DECXXX-"})
   support.assert_equal(got.target_feat:argmax(-1), {2, 22, 22, 22, 22, 22, 22, 21})
end)

support.on_devices(tests, "deletions", function(device)
   local got = in_order({"ACD", "aaA" .. ("c"):rep(300) .. "-Deee"}, 1, device)
   support.assert_equal(got.extra_feat[{1, {}, HAS_DELETION}], {1, 1, 0})
   support.assert_close(got.extra_feat[{1, {}, DELETION}], {value(2), value(300), 0})
   support.assert_close(got.msa_feat[{1, {}, MEAN_DELETION}], {value(1), value(150), 0})
end)

support.on_devices(tests, "clusters", function(device)
   -- The last row starts with W, so the profile shows where it went.
   local function joined(...)
      return in_order({...}, 2, device).msa_feat[{{}, 1, PROFILE + CLASSES:find "W"}]:totable()
   end
   lu.assertEquals(joined("AAAA", "CCCC", "WACC"), {0, 0.5})
   lu.assertEquals(joined("AAAA", "CCCC", "WAC-"), {0.5, 0}, "a tie goes to the first")
   lu.assertEquals(joined("AAAA", "CC--", "WA--"), {0.5, 0}, "gaps do not count")
   lu.assertEquals(joined("AAAA", "CCXX", "WAXX"), {0, 0.5}, "X counts")
end)

support.on_devices(tests, "deep_alignments_take_bounded_memory", function(device)
   local function peak(depth)
      local rows = {("A"):rep(200), ("C"):rep(200)}
      for i = 1, depth do rows[#rows + 1] = i % 4 == 0 and "W" .. ("C"):rep(199) or "k" .. ("A"):rep(200) end
      support.live_bytes()
      local before = vk.memory.stats {device = device}.live
      vk.memory.reset_peak {device = device}
      -- A collection in mid-chunk would lower one peak and not the other.
      collectgarbage "stop"
      local got = evoformer.features({rows = rows}, {clusters = 2, extra = 3, sample = false, device = device}).msa_feat
      collectgarbage "restart"
      support.assert_close(got[{2, 1, PROFILE + CLASSES:find "W"}], depth / (depth + 4))
      support.assert_close(got[{1, 1, MEAN_DELETION}], value(3 * depth / (3 * depth + 4)))
      return vk.memory.stats {device = device}.peak - before
   end
   lu.assertEquals(peak(4000), peak(1000))
end)

function tests.test_sampling()
   local rows = {"WW"}
   for letter in ("ACDEFGHIK"):gmatch "." do rows[#rows + 1] = letter:rep(2) end
   local function draw(seed)
      vk.seed(seed)
      local got, order = evoformer.features({rows = rows}, {clusters = 4}), {}
      for i = 1, #rows do order[i] = spelled(i <= 4 and got.msa_feat[i] or got.extra_feat[i - 4]) end
      return order
   end
   lu.assertEquals(draw(1), draw(1))
   local seconds = {}
   for seed = 1, 100 do
      local order = draw(seed)
      lu.assertItemsEquals(order, rows)
      lu.assertEquals(order[1], "WW")
      seconds[order[2]] = true
   end
   for i = 2, #rows do lu.assertTrue(seconds[rows[i]], rows[i] .. " is never drawn first") end
end

function tests.test_mistakes()
   support.assert_raises("alignment must be a table", evoformer.features, "protein.a3m")
   support.assert_raises("the first row must be the query", evoformer.features, {rows = {"A-C"}})
   support.assert_raises("row 2 must have 3 capitals or gaps", evoformer.features, {rows = {"ACD", "AcD"}})
   support.assert_raises("row 2 must have 3 capitals or gaps", evoformer.features, {rows = {"ACD", "A\0D"}})
   support.assert_raises("clusters must be at least 1", evoformer.features, {rows = {"A"}}, {clusters = 0})
   support.assert_raises("extra must not be negative", evoformer.features, {rows = {"A"}}, {extra = -1})
end

return tests
