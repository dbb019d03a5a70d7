-- A prediction's scores: what ranks it, and ColabFold's JSON.
local vk = require "vlakern"
local structure = require "vlakern.formats.structure"

local scores = {}

--- Each --rank, from 0 to 100 as --stop-at-score takes it.
---@type table<string, fun(result: alphafold.Result): number>
scores.RANKINGS = {
   plddt = function(result) return result.mean_plddt end,
   ptm = function(result) return 100 * result.ptm end,
   iptm = function(result) return 100 * result.iptm end,
   multimer = function(result) return 80 * result.iptm + 20 * result.ptm end,
}

---@param result alphafold.Result
---@return string
function scores.summary(result)
   return ("pLDDT=%.1f"):format(result.mean_plddt) .. (result.ptm and (" pTM=%.3f"):format(result.ptm) or "")
      .. (result.iptm and (" ipTM=%.3f"):format(result.iptm) or "")
end

--- A matrix of numbers from 0 to 100 with two decimals. A PAE has millions, so each is looked up, as text of one width.
---@param matrix vlakern.Tensor on the CPU
---@return string[] rows
local function json_rows(matrix)
   local hundredths, texts = matrix:to "float64":mul(100):round_():to "int64", {}
   local most = hundredths:amax():item()
   local format = ("%%%d.2f,"):format(#("%.2f"):format(most / 100))
   for value = 0, most do texts[value + 1] = format:format(value / 100) end
   local by_value = vk.from_bytes(table.concat(texts), {#texts, #texts[1]}, {dtype = "uint8", device = "cpu"})
   local bytes, rows = by_value:index_select(1, hundredths:add_(1):flatten()):bytes(), {}
   local width = #bytes // #matrix
   for i = 1, #matrix do rows[i] = "[" .. bytes:sub((i - 1) * width + 1, i * width - 1) .. "]" end
   return rows
end

---@param pae vlakern.Tensor
---@param key string
---@param greatest_key string
---@return string
local function pae_fields(pae, key, greatest_key)
   return ('"%s": %.9g, "%s": ['):format(greatest_key, pae:amax():item(), key)
      .. table.concat(vk.scope(json_rows, pae), ",") .. "]"
end

---@param first integer
---@param second integer
---@return string # such as A-B
function scores.pair_name(first, second) return structure.chain_name(first) .. "-" .. structure.chain_name(second) end

--- Under ColabFold's keys and with its digits. A score that depends on the chain aligned on has both A-B and B-A.
local INTERFACE_FIELDS = {{"pairwise_iptm", "iptm", "%.3f"}, {"ipsae", "ipsae", "%.6f"}, {"pdockq", "pdockq", "%.4f"},
   {"pdockq2", "pdockq2", "%.4f"}, {"interface_pae", "pae", "%.2f"}}

---@param interfaces alphafold.Interface[]
---@param name string
---@param key string
---@param format string
---@return string
local function interface_field(interfaces, name, key, format)
   local entries = {}
   local function add(first, second, value)
      entries[#entries + 1] = ('"%s": '):format(scores.pair_name(first, second)) .. format:format(value)
   end
   for _, pair in ipairs(interfaces) do
      local values = type(pair[key]) == "table" and pair[key] or {pair[key]}
      add(pair.first, pair.second, values[1])
      if values[2] then add(pair.second, pair.first, values[2]) end
   end
   return ('"%s": {%s}'):format(name, table.concat(entries, ", "))
end

---@param result fold.Prediction
---@return string
function scores.json(result)
   local fields = {'{"plddt": ' .. vk.scope(function() return json_rows(result.plddt:unsqueeze(1)) end)[1]}
   fields[#fields + 1] = result.pae and pae_fields(result.pae, "pae", "max_pae")
   fields[#fields + 1] = result.ptm and ('"ptm": %.2f'):format(result.ptm)
   fields[#fields + 1] = result.iptm and ('"iptm": %.2f'):format(result.iptm)
   for _, field in ipairs(result.interfaces[1] and INTERFACE_FIELDS or {}) do
      fields[#fields + 1] = interface_field(result.interfaces, table.unpack(field))
   end
   return table.concat(fields, ", ") .. "}\n"
end

--- The PAE under the keys that the AlphaFold database uses.
---@param pae vlakern.Tensor on the CPU
---@return string
function scores.pae_json(pae)
   return "{" .. pae_fields(pae, "predicted_aligned_error", "max_predicted_aligned_error") .. "}\n"
end

return scores
