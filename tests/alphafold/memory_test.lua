-- Folding in pieces where memory is short.
local lu = require "luaunit"
local vk = require "vlakern"
local alphafold = require "vlakern.models.alphafold"
local memory = require "vlakern.models.alphafold.memory"
local pieces = require "vlakern.pieces"
local support = require "tests.support"

local tests = {}

local function random_job(lengths, depth, templates)
   local function letter() return string.char(64 + math.random(25)) end
   local function letters(count) return (("x"):rep(count):gsub(".", letter)) end
   local job = {chains = {}, templates = templates > 0 and {{}} or nil}
   math.randomseed(1)
   for i, length in ipairs(lengths) do job.chains[i] = letters(length) end
   job.rows = {table.concat(job.chains)}
   for row = 2, depth do job.rows[row] = letters(#job.rows[1]) end
   for i = 1, templates do
      job.templates[1][i] = {sequence = letters(lengths[1]), positions = vk.randn {lengths[1], 37, 3} * 8,
         mask = vk.rand {lengths[1], 37}:gt(0.1)}
   end
   return job
end

-- 25 residues and 9 centres leave last pieces of one.
for name, case in pairs {monomer = {{25}, 0}, monomer_with_templates = {{25}, 2}, multimer = {{9, 16}, 0},
   multimer_with_templates = {{9, 16}, 2}} do
   support.on_devices(tests, "pieces_agree_in_the_" .. name, function(device)
      vk.seed(1)
      local model = alphafold.random {multimer = #case[1] > 1, templates = true, blocks = 1, dtype = "float32",
         device = device}
      local job, settings = random_job(case[1], 30, case[2]), {clusters = 9, extra = 12, recycles = 1, seed = 3}
      job.guess = {positions = vk.randn {25, 37, 3} * 8, mask = vk.rand {25, 37}:gt(0.2)}
      local whole = model(job, settings)
      settings.memory = select(2, memory.needed(model, job, settings))
      local cut = model(job, settings)
      lu.assertEquals({whole.in_pieces, cut.in_pieces}, {false, true})
      for _, key in ipairs {"positions", "plddt", "pae", "contacts", "ptm", whole.iptm and "chain_tm"} do
         support.assert_within(cut[key], whole[key], 1e-4, key)
      end
   end)
end

support.on_devices(tests, "pieces_agree_in_bfloat16", function(device)
   local model = alphafold.load("tests/data/alphafold/multimer.npz", {device = device, dtype = "bfloat16"})
   local job, settings = alphafold.read "tests/data/alphafold/multimer.a3m",
      {clusters = 10, extra = 9, recycles = 2, tolerance = 0, sample = false}
   settings.memory = select(2, memory.needed(model, job, settings))
   local result, expected = model(job, settings), vk.load("tests/data/alphafold/multimer.expected.safetensors")
   lu.assertTrue(result.in_pieces)
   support.assert_close(result.iptm, expected.iptm, 0.005)
   lu.assertTrue((result.plddt:to "cpu" - expected.plddt:to "cpu"):abs():amax():item() < 2)
end)

support.on_devices(tests, "a_job_stays_within_what_it_is_said_to_need", function(device)
   local on, settings = {device = device}, {clusters = 16, extra = 32, recycles = 0}
   local model, job = alphafold.random {multimer = true, blocks = 1, device = device}, random_job({60, 68}, 60, 1)
   local whole, in_pieces = memory.needed(model, job, settings)
   lu.assertTrue(in_pieces < whole / 2)
   local _ <close> = setmetatable({}, {__close = function() vk.memory.limit(nil, on) end})
   local function fold_in(room)
      collectgarbage()
      vk.memory.limit(vk.memory.stats(on).live + math.ceil(room), on)
      return vk.scope(function() return model(job, settings).in_pieces end)
   end
   lu.assertEquals({fold_in(whole), fold_in(in_pieces)}, {false, true})
   settings.progress = error
   support.assert_raises("128 residues need 0.0", fold_in, in_pieces - 100)
end)

support.on_devices(tests, "a_cut_joins_and_updates", function(device)
   local cut, x = pieces.cut(3), vk.randn({5, 17, 3}, {device = device})
   local doubled, sizes = x * 2, {}
   support.assert_no_leak(vk.scope, function()
      local joined = cut:join(17, function(part)
         sizes[#sizes + 1] = part(x, 2):size(2)
         return part(x, 2) * 2
      end, 2, 16)
      support.assert_equal(joined, doubled)
   end)
   lu.assertEquals({sizes[1], sizes[2], sizes[3]}, {8, 8, 1})
   cut:update(x, function(part) return part(x, 2) * 2 end, 2)
   support.assert_equal(x, doubled)
   support.assert_raises("axis 1 must have 17 entries", cut.each, cut, 17, function(part) part(x) end)
end)

return tests
