-- What to write instead, for the errors that come of PyTorch's habits.
local vk = require "vlakern"

local NO_GRADIENTS = "there are no gradients, so leave it out"
local INSTEAD = {
   detach = NO_GRADIENTS, no_grad = NO_GRADIENTS, requires_grad_ = NO_GRADIENTS, backward = "there are no gradients",
   numpy = "use t:totable(), or vk.save for an .npy file", type = "use t:to(dtype)", type_as = "use t:to(u:dtype())",
   view_as = "use t:reshape(u:shape())", expand_as = "use t:expand(u:shape())", zero_ = "use t:fill_(0)",
   mm = "use matmul", bmm = "use matmul", dot = "use matmul", concat = "use vk.cat", concatenate = "use vk.cat",
   clip = "use clamp", manual_seed = "use vk.seed", Tensor = "use vk.tensor", as_tensor = "use vk.tensor",
   randn_like = "use vk.randn(t:shape())", rand_like = "use vk.rand(t:shape())", interpolate = "use vk.nn.resize",
   adaptive_avg_pool2d = 'use vk.nn.resize(x, sizes, "area")', Linear = "use vk.nn.layer and vk.nn.linear",
   Conv2d = "use vk.nn.conv2d", scaled_dot_product_attention = "use vk.nn.attention",
}

--- Advice on one of Lua's own error messages, if there is any.
---@param message string
---@return string?
return function(message)
   local called = message:match "attempt to call a nil value %(%a+ '([%w_]+)'%)$"
   if INSTEAD[called] then return INSTEAD[called] end
   for _, module in ipairs {"nn", "points", "graph", "pose", "memory"} do
      if vk[module][called] then return ("there is vk.%s.%s"):format(module, called) end
   end
   if called and rawget(vk, called) then return "there is vk." .. called end
   if message:find "attempt to index a function value %(field 'shape'%)" then
      return "shape is a method: use t:shape(), or t:size(axis) with axes from 1"
   end
   if message:find "%(global 'torch'%)" then return "the library is vk, and vk.help() lists what it has" end
   if message:find "near 'repeat'" then return "repeat is a word of Lua's: use t:tile {2, 1}" end
   if message:find "near '@'" then return "use a:matmul(b)" end
   if message:find "near '!'" then return "Lua writes ~=, and a:ne(b) gives a mask" end
end
