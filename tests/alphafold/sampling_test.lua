-- What each pass draws from an alignment.
local lu = require "luaunit"
local vk = require "vlakern"
local features = require "vlakern.models.alphafold.features"
local support = require "tests.support"

local tests = {}

local LETTERS = "ARNDCQEGHILKMFPSTWYV"

-- Each bound is five standard errors.
local function assert_rate(hits, rate, label)
   lu.assertAlmostEquals(hits:to "float64":mean():item(), rate, 5 * math.sqrt(rate * (1 - rate) / hits:numel()), label)
end

-- The centres are all X, and the other rows gaps in even columns and X in odd ones, so each way of replacing shows.
support.on_devices(tests, "masking_has_alphafolds_rates", function(device)
   local like = {dtype = "uint8", device = device}
   local msa = vk.tensor({21, 22}, like):tile {50, 500}
   vk.seed(1)
   local masked = features.mask(vk.full({1000, 1000}, 21, like), msa):unflatten(2, {-1, 2})
   local odd, even = masked:unbind(3)
   assert_rate(masked:eq(23), 0.15 * 0.7, "the mask")
   assert_rate(masked:le(20), 0.15 * 0.1, "any letter")
   for letter = 1, 20 do assert_rate(masked:eq(letter), 0.15 * 0.1 / 20, LETTERS:sub(letter, letter)) end
   assert_rate(even:eq(22), 0.15 * 0.1, "the column's")
   assert_rate(even:eq(21), 0.85 + 0.15 * 0.1, "itself")
   lu.assertFalse(odd:eq(22):any():item())
end)

support.on_devices(tests, "rows_are_drawn_anew_with_the_query_first", function(device)
   -- A row is known by its deletions, which masking leaves alone.
   local rows = {"MKV"}
   for i = 2, 20 do rows[i] = ("a"):rep(i - 1) .. "MKV" end
   local inputs, centred = features.inputs({chains = {"MKV"}, rows = rows}, false, device), {}
   vk.seed(2)
   for draw = 1, 400 do
      local msa_feat, extra = features.draw(inputs, {clusters = 5, extra = 9, sample = true}, false)
      local centres = ((msa_feat[{{}, 1, 25}] * (math.pi / 2)):tan() * 3 + 1):round():to "int64"
      local drawn = vk.cat({centres, extra}, 1):one_hot(20):sum(1)
      lu.assertEquals({centres[1]:item(), drawn:amax():item(), drawn:sum():item()}, {1, 1, 14})
      centred[draw] = centres:one_hot(20):sum(1)
   end
   for row = 2, 20 do assert_rate(vk.stack(centred, 2)[row], 4 / 19, "row " .. row) end
end)

support.on_devices(tests, "a_deep_alignment_is_read_and_clustered_in_chunks", function(device)
   local query, rows = ("ACDEFGHIKL"):rep(30), {}
   for i = 1, 8000 do rows[i] = i % 2 == 1 and query or "WccB" .. ("W"):rep(298) .. "aaa" end
   local inputs = features.inputs({chains = {query}, rows = rows}, false, device)
   support.assert_equal(inputs.deletions:sum(1)[{{1, 3}}], {0, 8000, 0})
   support.assert_equal(inputs.msa[{{-2, -1}, {1, 3}}], {{1, 5, 4}, {18, 4, 18}})
   local msa_feat = features.draw(inputs, {clusters = 2, extra = 0, sample = false}, false)
   support.assert_close(msa_feat:narrow(-1, 26, 23), msa_feat:narrow(-1, 1, 23))
   support.assert_close(msa_feat:select(-1, 49), msa_feat:select(-1, 25))
end)

return tests
