-- The scores of each pair of chains, against ColabFold's.
local lu = require "luaunit"
local vk = require "vlakern"
local alphafold = require "vlakern.models.alphafold"
local confidence = require "vlakern.models.alphafold.confidence"
local internal = require "vlakern.internal"
local pieces = require "vlakern.pieces"
local scores = require "vlakern.commands.fold.scores"
local support = require "tests.support"
local weights = require "vlakern.weights"

local tests = {}

-- The case's logits are a linear function of `middle`, so the model's own head makes its PAE.
local function result_of(case, device)
   local on, chains, chain = {dtype = "float32", device = device}, {}, {}
   for place, length in ipairs(case.lengths) do
      chains[place] = ("A"):rep(length)
      for _ = 1, length do chain[#chain + 1] = place end
   end
   local bins, middle = vk.arange(0, 63, on), vk.tensor(case.middle, on):unsqueeze(3)
   local head = confidence.aligned_error(weights.open({["logits.weight"] = (bins / 25):unsqueeze(2),
      ["logits.bias"] = bins:square() / -50}, on), 1)
   local pae, tm = head {rows = function() return middle end, cut = pieces.WHOLE, residues = #chain}
   local result = {chains = chains, pae = pae, plddt = vk.tensor(case.plddt, on),
      positions = vk.zeros({#chain, 37, 3}, on), atom_mask = vk.zeros({#chain, 37}, on),
      chain_tm = select(3, confidence.tm_scores(tm, vk.tensor(chain, {dtype = "int64", device = device}), #chains))}
   for atom, place in pairs {ca = 2, cb = 4} do
      result.positions:select(2, place):copy_(vk.tensor(case[atom], on))
      result.atom_mask:select(2, place):copy_(vk.tensor(case["has_" .. atom], on))
   end
   return result
end

support.on_devices(tests, "scores_are_colabfolds", function(device)
   local case = internal.json_decode(support.read "tests/data/screens/interfaces.json")
   local result = result_of(case, device)
   local written = internal.json_decode(scores.json {plddt = result.plddt:to "cpu",
      interfaces = alphafold.interfaces(result)})
   -- Half of the last digit that is written, or all of it where ColabFold rounds too.
   for name, bound in pairs {ipsae = 2e-6, pdockq = 1e-4, pdockq2 = 1e-4, pairwise_iptm = 5e-4, interface_pae = 5e-3} do
      for pair, expected in pairs(case.expected[name]) do
         lu.assertAlmostEquals(written[name][pair], expected, bound, name .. " " .. pair)
         written[name][pair] = nil
      end
      lu.assertEquals(written[name], {})
   end
end)

support.on_devices(tests, "the_iptm_of_two_chains_is_the_complexs", function(device)
   local model = alphafold.load("tests/data/alphafold/multimer.npz", {device = device})
   local result = model({chains = {"MKVLA", "GWEPTACD"}}, {recycles = 0})
   lu.assertAlmostEquals(alphafold.interfaces(result)[1].iptm, result.iptm, 1e-6)
   lu.assertEquals(alphafold.interfaces(model({chains = {"MKVLA"}}, {recycles = 0})), {})
   result.pae = nil
   support.assert_raises("the result has no PAE", alphafold.interfaces, result)
end)

return tests
