-- How sure a prediction is of each pair of chains: ipSAE (Dunbrack 2025), pDockQ (Bryant et al. 2022), pDockQ2 (Zhu et
-- al. 2023), ipTM and the mean PAE. Each is worked out for all pairs at once, as a [chains, chains] matrix.
local vk = require "vlakern"
local amino_acids = require "vlakern.formats.amino_acids"
local check = require "vlakern.check"
local geometry = require "vlakern.models.alphafold.geometry"

local PLACE = amino_acids.ATOM_PLACES
-- In Å.
local CONFIDENT, CONTACT = 15, 8

---@class alphafold.Interface
---@field first integer a chain's place
---@field second integer a later chain's
---@field iptm number
---@field ipsae number[] aligned on the first chain, and on the second
---@field pdockq number
---@field pdockq2 number[] likewise
---@field pae number the mean over both directions, in Å
---@field contacts integer pairs of residues whose CB (glycine's CA) lie within 8 Å

local function tm_score(pae, d0) return (pae / d0):square_():add_(1):reciprocal_() end

local function logistic(x, top, slope, middle, floor) return top / (1 + math.exp(-slope * (x - middle))) + floor end

--- Which residues of different chains touch.
---@param positions vlakern.Tensor
---@param mask vlakern.Tensor
---@return vlakern.Tensor
local function touching(positions, mask)
   local points = vk.where(mask:narrow(2, PLACE.CB, 1):gt(0.5), positions:select(2, PLACE.CB),
      positions:select(2, PLACE.CA))
   local placed = mask:select(2, PLACE.CA):gt(0.5)
   return (geometry.squared_distances(points):le(CONTACT ^ 2) & placed & placed:unsqueeze(2)):to(points:dtype())
end

---@param result alphafold.Result
---@param lengths integer[]
---@param chain vlakern.Tensor each residue's
---@return table<string, number[][]>
local function by_chains(result, lengths, chain)
   local pae = result.pae --[[@as vlakern.Tensor]]
   local member = chain:one_hot(#lengths, {dtype = pae:dtype()})
   local function sums(of_residues) return member:t():matmul(of_residues):totable() end
   local function maxima(of_residues)
      local each = {of_residues:split(lengths)}
      for i, own in ipairs(each) do each[i] = own:amax(1):totable() end
      return each
   end
   local ipsae = vk.scope(function()
      local confident = pae:lt(CONFIDENT):to(pae:dtype())
      local count = confident:matmul(member)
      local d0 = (1.24 * (count:maximum(26) - 15) ^ (1 / 3) - 1.8):maximum(1)
      return tm_score(pae, d0:index_select(2, chain)):mul_(confident):matmul(member) / count:maximum(1)
   end)
   local touches = vk.scope(touching, result.positions, result.atom_mask)
   local contacts = touches:matmul(member)
   local at_interface = contacts:minimum(1)
   return {iptm = maxima(result.chain_tm), ipsae = maxima(ipsae), pae = sums(pae:matmul(member)),
      contacts = sums(contacts), tm = sums(tm_score(pae, 10):mul_(touches):matmul(member)),
      residues = sums(at_interface), plddt = sums(at_interface * result.plddt:unsqueeze(2))}
end

---@param result alphafold.Result
---@return alphafold.Interface[]
return function(result)
   local interfaces, lengths, chain = {}, {}, {}
   if #check.type("result.chains", check.type("result", result, "table").chains, "table") < 2 then return interfaces end
   if not result.pae then check.fail "the result has no PAE: use weights with that head, _ptm or multimer" end
   for place, sequence in ipairs(result.chains) do
      lengths[place] = #sequence
      for _ = 1, #sequence do chain[#chain + 1] = place end
   end
   check.shape("result.pae", result.pae, {#chain, #chain})
   check.shape("result.chain_tm", result.chain_tm, {#chain, #lengths})
   local of = by_chains(result, lengths, vk.tensor(chain, {dtype = "int64", device = result.pae:device()}))
   for a = 1, #lengths do
      for b = a + 1, #lengths do
         local function both(matrix) return matrix[a][b] + matrix[b][a] end
         local contacts, plddt = of.contacts[a][b], both(of.plddt) / both(of.residues)
         local function pdockq2(tm)
            return contacts > 0 and logistic(plddt * tm / contacts, 1.31, 0.075, 84.733, 0.005) or 0
         end
         interfaces[#interfaces + 1] = {first = a, second = b, iptm = math.max(of.iptm[a][b], of.iptm[b][a]),
            ipsae = {of.ipsae[a][b], of.ipsae[b][a]}, pdockq2 = {pdockq2(of.tm[a][b]), pdockq2(of.tm[b][a])},
            pdockq = contacts > 0 and logistic(plddt * math.log(contacts, 10), 0.724, 0.052, 152.611, 0.018) or 0,
            pae = both(of.pae) / (2 * lengths[a] * lengths[b]), contacts = math.tointeger(contacts)}
      end
   end
   return interfaces
end
