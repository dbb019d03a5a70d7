-- PyTorch's spellings of what has another name here. They are found only where vk has nothing of that name.
local vk = require "vlakern.core"
local check = require "vlakern.check"

local TYPES = {float = "float32", double = "float64", half = "float16", long = "int64", int = "int32"}
for _, name in ipairs {"float32", "float64", "float16", "bfloat16", "int64", "int32", "uint8", "bool"} do
   TYPES[name] = name
end
-- Were it nil, {dtype = vk.float16} would quietly give float32.
setmetatable(vk, {__index = TYPES})

local methods = {view = vk.reshape, tolist = vk.totable}
for _, name in ipairs {"float", "double", "half", "bfloat16", "long", "int", "bool", "cpu", "cuda"} do
   methods[name] = check.named("vlakern." .. name, function(t, extra)
      if extra ~= nil then check.fail "takes no arguments; see vk.to" end
      return vk.to(t, TYPES[name] or name)
   end)
end

local PROPERTIES = {T = vk.t, mT = function(t) return t:transpose(-2, -1) end, ndim = vk.dim}

local tensors = debug.getregistry()["vlakern.Tensor"]

---@param t vlakern.Tensor
---@param name string
---@return any
function tensors.other_field(t, name)
   return methods[name] or PROPERTIES[name] and PROPERTIES[name](t)
end
