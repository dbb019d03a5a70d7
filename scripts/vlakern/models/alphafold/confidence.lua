-- The heads: how sure the model is of its structure, and its distogram.
local vk = require "vlakern"

local nn = vk.nn
local confidence = {}

local PLDDT_BINS, ERROR_BINS, DISTANCE_BINS = 50, 64, 64
-- The distogram's edges run from 2.3125 Å in steps of 0.3125 Å, so its first 19 bins end just under 8 Å.
local CONTACT_BINS = 19

--- Algorithm 29: each residue's pLDDT, from 0 to 100.
---@param w vlakern.Weights
---@param width integer
---@return fun(s: vlakern.Tensor, watch: alphafold.Watch): vlakern.Tensor
function confidence.plddt(w, width)
   local first = w:linear("act_0", "plddt_hidden", width)
   local hidden = #first.weight
   local layers = {w:pack {first, norm = w:norm("input_layer_norm", width), act = "relu"},
      w:pack {w:linear("act_1", hidden, hidden), act = "relu"}, w:pack {w:linear("logits", PLDDT_BINS, hidden)}}
   local centres = vk.linspace(1, 99, PLDDT_BINS, {dtype = w.dtype, device = w.device}):keep()
   return function(s, watch)
      return watch("lddt_logits", nn.mlp(nn.linear(s, layers[1]), layers[2], layers[3])):softmax(-1):matmul(centres)
   end
end

--- Section 1.9.7: the expected error of residue j when aligned on i, in Å, and j's expected term of the TM-score.
---@param w vlakern.Weights
---@param c_z integer
---@return fun(z: alphafold.Pairs): vlakern.Tensor, vlakern.Tensor
function confidence.aligned_error(w, c_z)
   local layer = w:pack {w:linear("logits", ERROR_BINS, c_z)}
   local centres = vk.linspace(0.25, 31.75, ERROR_BINS, {dtype = w.dtype, device = w.device}):keep()
   return function(z)
      local d0 = 1.24 * (math.max(z.residues, 19) - 15) ^ (1 / 3) - 1.8
      local by_bin = vk.stack({centres, 1 / (1 + (centres / d0):square())}, 2)
      local pae, tm = z.cut:join(z.residues, function(part)
         return nn.linear(z.rows(part), layer):softmax(-1):matmul(by_bin)
      end):unbind(-1)
      return pae:contiguous(), tm
   end
end

--- pTM from those terms, and for a complex ipTM, over pairs of different chains, and each residue's mean by chain.
---@param tm vlakern.Tensor
---@param chain vlakern.Tensor
---@param chains integer
---@return vlakern.Tensor, vlakern.Tensor?, vlakern.Tensor?
function confidence.tm_scores(tm, chain, chains)
   if chains == 1 then return tm:mean(2):amax() end
   local across, member = chain:unsqueeze(2):ne(chain), chain:one_hot(chains, {dtype = tm:dtype()})
   return tm:mean(2):amax(), ((tm * across):sum(2) / across:sum(2)):amax(), tm:matmul(member / member:sum(1))
end

--- Section 1.9.8: the probability that two residues lie within 8 Å.
---@param w vlakern.Weights
---@param c_z integer
---@return fun(z: alphafold.Pairs): vlakern.Tensor
function confidence.contacts(w, c_z)
   local layer = w:pack {w:linear("linear", DISTANCE_BINS, c_z)}
   return function(z)
      local half = z.cut:join(z.residues, function(part) return nn.linear(z.rows(part), layer) end)
      return z.cut:join(z.residues, function(part)
         return (part(half) + part(half:transpose(1, 2))):softmax(-1):narrow(-1, 1, CONTACT_BINS):sum(-1)
      end)
   end
end

return confidence
