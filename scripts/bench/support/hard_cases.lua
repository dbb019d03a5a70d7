-- What random weights and round sizes hide: sharp attention, as trained models have it, and shapes with one long axis.
local vk = require "vlakern"
local columns = require("vlakern.workbench.common").columns
local evoformer = require "vlakern.models.evoformer"
local seeded = require "vlakern.models.evoformer.seeded"

local nn = vk.nn
local hard_cases = {}

local ROWS, LENGTH, HEADS, WIDTH = 512, 384, 8, 32

---@param fn function
---@return number
local function seconds_of(fn) return vk.bench(fn, {seconds = 0.03}).median end

--- Each changes the flat case's {q, k, bias, mask}, given the keys' positions.
local SHARP = {
   {"scores of deviation 5", function(s) s.q:mul_(5) end},
   {"+12 on the diagonal", function(s, at) s.bias:add_(at:unsqueeze(2):eq(at) * 12) end},
   {"a window of 32", function(s, at) s.bias:masked_fill_((at:unsqueeze(2) - at):abs():gt(16), -math.huge) end},
   {"left padding by -1e4", function(s, at) s.bias:masked_fill_(at:le(LENGTH // 4), -1e4) end},
   {"a tenth of the keys hidden", function(s) s.mask:copy_(vk.rand({ROWS, LENGTH}):gt(0.1)) end},
   {"large keys under the mask", function(s, at)
      s.mask:masked_fill_(at:le(LENGTH // 4), 0)
      s.k:narrow(2, 1, LENGTH // 4):mul_(100)
   end},
}

--- The least time of `sharp` over that of `flat`, and the latter. They take turns, as the card's clock falls with load.
---@param flat function
---@param sharp function
---@return number, number
local function ratio_of(flat, sharp)
   local least = {math.huge, math.huge}
   for _ = 1, 5 do
      for i, fn in ipairs {flat, sharp} do least[i] = math.min(least[i], vk.bench(fn, {seconds = 0.004}).median) end
   end
   return least[2] / least[1], least[1]
end

---@param dtype string
---@param change function?
---@return function
local function attention_call(dtype, change)
   local function random(...) return vk.randn({...}, {dtype = dtype}) end
   local s = {q = random(ROWS, LENGTH, HEADS, WIDTH), k = random(ROWS, LENGTH, HEADS, WIDTH),
      bias = random(HEADS, LENGTH, LENGTH), mask = vk.ones {ROWS, LENGTH}}
   local v = random(ROWS, LENGTH, HEADS, WIDTH)
   if change then change(s, vk.arange(1, LENGTH)) end
   return function() return nn.attention(s.q, s.k, v, {bias = s.bias, mask = s.mask}) end
end

---@param dtype string
---@param factor number of the queries' weights
---@return function
local function block_call(dtype, factor)
   local weights = seeded.block()
   for name, t in pairs(weights) do
      if name:find "linear_q" then t:mul_(factor) end
   end
   local block, like = evoformer.block(weights, {dtype = dtype}), {dtype = dtype}
   local m, z = vk.randn({ROWS, LENGTH, block.c_m}, like), vk.randn({LENGTH, LENGTH, block.c_z}, like)
   return function() return block(m, z) end
end

--- Each sharp case's time over the flat one's.
function hard_cases.show_sharp()
   local rows = {{("attention, %d x %d"):format(ROWS, LENGTH)}, {"flat, ms"}}
   for i, case in ipairs(SHARP) do rows[i + 2] = {case[1]} end
   rows[#rows + 1] = {"a block with its query weights x 10"}
   for column, dtype in ipairs {"bfloat16", "float16"} do
      rows[1][column + 1] = dtype
      for i, case in ipairs(SHARP) do
         local ratio, flat = vk.scope(function()
            return ratio_of(attention_call(dtype), attention_call(dtype, case[2]))
         end)
         rows[2][column + 1], rows[i + 2][column + 1] = ("%.3f"):format(1e3 * flat), ("%.2fx"):format(ratio)
      end
      local ratio = vk.scope(function() return ratio_of(block_call(dtype, 1), block_call(dtype, 10)) end)
      rows[#rows][column + 1] = ("%.2fx"):format(ratio)
   end
   print("\n" .. columns(rows, 1))
end

--- Each op on one long row, and on as many numbers in many rows.
function hard_cases.show_lopsided()
   local rows, count = {{"2^24 numbers, us", "one row", "4096 rows"}}, 1 << 24
   for _, case in ipairs {{"layer_norm", nn.layer_norm}, {"softmax", function(x) return x:softmax(-1) end},
      {"attention, one query", function(x)
         local keys = x:unflatten(2, {-1, 1, WIDTH})
         return nn.attention(keys:narrow(2, 1, 1), keys, keys)
      end}} do
      local function cell(height)
         local x <close> = vk.randn({height, count // height}, {dtype = "bfloat16"})
         return ("%.1f"):format(1e6 * seconds_of(function() return case[2](x) end))
      end
      rows[#rows + 1] = {case[1], cell(1), cell(4096)}
   end
   print("\n" .. columns(rows, 1))
end

return hard_cases
