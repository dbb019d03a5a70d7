-- From an alignment to contacts, and the namings of the weights.
local lu = require "luaunit"
local vk = require "vlakern"
local cases = require "tests.evoformer.support"
local evoformer = require "vlakern.models.evoformer"
local namings = require "vlakern.models.evoformer.namings"
local seeded = require "vlakern.models.evoformer.seeded"
local support = require "tests.support"

local tests = {}

local OUTPUTS = {"m", "z", "single", "distogram", "contacts"}
local Z_TOLERANCE = {bfloat16 = 2e-2, float16 = 4e-3}

local function tiny_weights() return cases.load(cases.path "tiny.weights.npz") end

local function tiny_features(device)
   return evoformer.features(evoformer.read_alignment(cases.path "tiny.a3m"),
      {clusters = 5, extra = 9, sample = false, device = device})
end

support.on_devices(tests, "openfold_trunk", function(device)
   local expected = cases.load(support.case "evoformer/trunk.expected.safetensors")
   local features = evoformer.features(evoformer.read_alignment(support.case "public/alignments/short.a3m"),
      {clusters = 32, extra = 96, sample = false, device = device})
   cases.assert_within(features.msa_feat, expected.msa_feat, 1e-6, "trunk " .. device .. " msa_feat")
   support.assert_equal(features.target_feat, expected.target_feat)
   for _, file in ipairs {"deepmind.npz", "openfold.pt", "openfold-old.pt"} do
      local weights = vk.load(support.case("evoformer/trunk." .. file), {device = device})
      local got = evoformer.trunk(weights, {dtype = "float32", device = device})(features)
      for _, name in ipairs(OUTPUTS) do
         cases.assert_within(got[name], expected[name], 1e-4, ("%s %s float32 %s"):format(file, device, name))
      end
      for dtype, bound in pairs(Z_TOLERANCE) do
         local z = evoformer.trunk(weights, {dtype = dtype, device = device})(features).z
         cases.assert_within(z, expected.z, bound, ("%s %s %s z"):format(file, device, dtype))
      end
   end
end)

support.on_devices(tests, "tiny_trunk", function(device)
   local expected, features = cases.load(cases.path "tiny.expected.safetensors"), tiny_features(device)
   support.assert_close(features.msa_feat[{{1, 2}}], expected.msa_feat, 1e-6)
   for _, dtype in ipairs(support.floats) do
      local got = evoformer.trunk(tiny_weights(), {dtype = dtype, device = device})(features)
      lu.assertEquals({got.z:dtype(), got.contacts:dtype()}, {dtype, dtype == "float64" and dtype or "float32"})
      for _, name in ipairs(Z_TOLERANCE[dtype] and {"z"} or OUTPUTS) do
         local part = got[name]:dim() == 3 and got[name][-1] or got[name]
         support.assert_within(part, expected[name], Z_TOLERANCE[dtype] or 1e-5, dtype .. " " .. name)
      end
   end
end)

support.on_devices(tests, "query_alone", function(device)
   local query = evoformer.read_alignment(cases.path "tiny.a3m").rows[1]
   local trunk = evoformer.trunk(tiny_weights(), {dtype = "float32", device = device})
   support.assert_within(trunk(evoformer.features {rows = {query}}).z[-1],
      cases.load(cases.path "tiny.expected.safetensors").z_of_query_alone, 1e-5)
   lu.assertEquals(tostring(trunk(evoformer.features {rows = {"M"}}).distogram:shape()), "[1, 1, 64]")
end)

local function renamed(tensors, rename)
   local result = {}
   for name, tensor in pairs(tensors) do result[rename(name)] = tensor end
   return result
end

local function with_core(name)
   return (name:gsub("pair_stack", "core"):gsub("msa_transition", "core.%0"):gsub("outer_product_mean", "core.%0"))
end

function tests.test_openfold_checkpoints()
   local current, features = namings.normalise(tiny_weights()), tiny_features()
   local expected = evoformer.trunk(tiny_weights())(features).contacts
   local training = renamed(current, function(name) return "ema.params." .. with_core(name) end)
   for name, tensor in pairs(current) do training["state_dict.model." .. name] = tensor * 0 end
   training.epoch = 3
   for _, weights in ipairs {current, training, renamed(current, function(name) return "module." .. name end)} do
      support.assert_equal(evoformer.trunk(weights)(features).contacts, expected)
   end
   local two = renamed(training, function(name) return (name:gsub("^ema", "other")) end)
   support.assert_raises("several models, under 'other.params.' and 'state_dict.model.'", evoformer.trunk, two)
end

function tests.test_a_stack_is_its_blocks_in_turn()
   local weights, m, z = tiny_weights(), vk.randn {3, 7, 32}, vk.randn {7, 7, 16}
   local _, expected = evoformer.block(weights, {prefix = "evoformer.blocks.1"})(
      evoformer.block(weights, {prefix = "evoformer.blocks.0"})(m, z))
   local bare = renamed(namings.normalise(weights), function(name) return (name:gsub("^evoformer%.", "")) end)
   for _, named in ipairs {weights, bare} do
      local steps = {}
      local function progress(done, total) steps[#steps + 1] = done .. "/" .. total end
      support.assert_equal(select(2, evoformer.stack(named)(m, z, nil, nil, {progress = progress})), expected)
      lu.assertEquals(steps, {"1/2", "2/2"})
   end
end

function tests.test_multimer_models_run_as_a_stack_only()
   local weights, m, z = tiny_weights(), vk.randn {3, 7, 32}, vk.randn {7, 7, 16}
   local multimer = cases.as_multimer(weights)
   support.assert_equal(evoformer.stack(multimer)(m, z), (evoformer.stack(weights, {opm_first = true})(m, z)))
   support.assert_raises("these are multimer weights", evoformer.trunk, multimer)
   support.assert_raises("these are multimer weights", evoformer.trunk, (namings.normalise(multimer)))
end

function tests.test_bad_weights_are_named_as_the_file_has_them()
   local name = cases.DEEPMIND .. "evoformer/evoformer_iteration/msa_column_attention/attention//key_w"
   local function refused(text, array)
      local weights = tiny_weights()
      weights[name] = array
      support.assert_raises(text, evoformer.trunk, weights)
   end
   refused("the weights have no " .. name .. "[0]", nil)
   refused("the weights have no " .. name .. "[1]", vk.zeros {1, 32, 4, 8})
   refused(name .. " must have 4 axes, none empty, got [32, 4, 8]", vk.zeros {32, 4, 8})
   refused("must be [32, 32], got [28, 32] from " .. name .. "[0]", vk.zeros {2, 32, 4, 7})
   local gap = renamed(namings.normalise(tiny_weights()), function(old) return (old:gsub("blocks%.1", "blocks.2")) end)
   support.assert_raises("the weights have no evoformer.blocks.1.", evoformer.trunk, gap)
   support.assert_raises("one block's weights", evoformer.trunk, cases.load(cases.path "small.weights.safetensors"))
end

function tests.test_bad_features_are_named()
   local trunk, features = evoformer.trunk(tiny_weights()), tiny_features()
   features.extra_feat = vk.zeros {2, 35, 25}
   support.assert_raises("extra_feat must be [sequences, 36, 25], got [2, 35, 25]", trunk, features)
   support.assert_raises("target_feat must be a tensor, got nil", trunk, {rows = {"MKV"}})
end

support.on_devices(tests, "a_trunk_outlives_its_weights_and_scope", function(device)
   local features, weights = tiny_features(device), vk.load(cases.path "tiny.weights.npz", {device = device})
   for name, tensor in pairs(weights) do weights[name] = tensor:to "float32" end
   local options = {dtype = "float32", device = device}
   local expected, trunk = evoformer.trunk(weights, options)(features).z, vk.scope(evoformer.trunk, weights, options)
   for _, tensor in pairs(weights) do tensor:fill_(0):free() end
   support.assert_equal(trunk(features).z, expected)
   support.assert_no_leak(function() trunk(features) end)
end)

support.on_devices(tests, "memory_is_flat_over_48_blocks", function(device)
   local widths = {c_m = 16, c_z = 16, msa_heads = 2, pair_heads = 2, pair_head_width = 8, outer = 4, triangle = 8}
   local stack = vk.scope(function() return evoformer.stack(seeded.stack(48, widths, device), {device = device}) end)
   local m, z, readings = vk.randn {8, 20, 16}, vk.randn {20, 20, 16}, {}
   support.live_bytes()
   vk.memory.reset_peak {device = device}
   stack(m, z, nil, nil, {progress = function(done)
      local stats = vk.memory.stats {device = device}
      readings[done] = {stats.live, stats.peak}
   end})
   lu.assertEquals(readings[48], readings[2])
end)

return tests
