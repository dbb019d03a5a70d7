-- vk.einsum. Each pair of operands becomes one batched matrix product.
local vk = require "vlakern.core" ---@class vlakern
local check = require "vlakern.check"
local compose = require "vlakern.ops.compose"

--- A tensor with a label for each axis: a letter or, under an ellipsis, its place counted from the right.
---@alias vlakern.einsum.Term {tensor: vlakern.Tensor, labels: (string|integer)[]}

local function position_of(labels, label)
   for i, other in ipairs(labels) do
      if other == label then return i end
   end
end

local function those(labels, wanted)
   local found = {}
   for _, label in ipairs(labels) do found[#found + 1] = wanted(label) and label or nil end
   return found
end

local function joined(...)
   local all = {}
   for _, list in ipairs {...} do table.move(list, 1, #list, #all + 1, all) end
   return all
end

--- `spare(letters)` says how many axes an ellipsis stands for.
local function labels_in(text, spare)
   local before, after = text:match "^(%a*)%.%.%.(%a*)$"
   if not before and text:find "%A" then
      check.fail("subscripts must be letters, with at most one '...', got %s", check.describe(text))
   end
   local labels = {}
   for letter in (before or text):gmatch "." do labels[#labels + 1] = letter end
   for place = before and spare(#before + #after) or 0, 1, -1 do labels[#labels + 1] = place end
   for letter in (after or ""):gmatch "." do labels[#labels + 1] = letter end
   return labels
end

--- The term's tensor with its axes in the order of `labels`, and of size 1 for those that it lacks.
local function arranged(term, labels)
   local axes = {}
   for _, label in ipairs(labels) do axes[#axes + 1] = position_of(term.labels, label) end
   local t = term.tensor:permute(axes)
   for i, label in ipairs(labels) do
      if not position_of(term.labels, label) then t = t:unsqueeze(i) end
   end
   return t
end

--- Takes the diagonal of axes that share a label, and drops axes of size 1, which broadcast.
---@return vlakern.einsum.Term
local function simplified(t, labels)
   for axis = #labels, 1, -1 do
      local label, size = labels[axis], t:size(axis)
      local twin = position_of(labels, label)
      if twin < axis then
         if t:size(twin) ~= size then check.fail("the axes named %s differ in size in %s", label, t:shape()) end
         local diagonal = vk.arange(1, size * size, size + 1, compose.beside(t, "int64"))
         t = t:movedim(axis, twin + 1):flatten(twin, twin + 1):index_select(twin, diagonal)
         table.remove(labels, axis)
      elseif size == 1 then
         t = t:squeeze(axis)
         table.remove(labels, axis)
      end
   end
   return {tensor = t, labels = labels}
end

---@return vlakern.einsum.Term
local function summed_to(term, needed)
   local axes = {}
   for axis, label in ipairs(term.labels) do axes[#axes + 1] = not position_of(needed, label) and axis or nil end
   if #axes == 0 then return term end
   return {tensor = term.tensor:sum(axes), labels = those(term.labels, function(l) return position_of(needed, l) end)}
end

---@return vlakern.einsum.Term
local function product(a, b, needed, sizes)
   a, b = summed_to(a, joined(needed, b.labels)), summed_to(b, joined(needed, a.labels))
   local shared = those(a.labels, function(l) return position_of(b.labels, l) end)
   local batch = those(shared, function(l) return position_of(needed, l) end)
   local inner = those(shared, function(l) return not position_of(needed, l) end)
   local rows = those(a.labels, function(l) return not position_of(shared, l) end)
   local columns = those(b.labels, function(l) return not position_of(shared, l) end)
   local labels = joined(batch, rows, columns)
   if #inner == 0 then return {tensor = arranged(a, labels) * arranged(b, labels), labels = labels} end

   local function matrices(term, ...)
      local shape = {}
      for i, group in ipairs {...} do
         shape[i] = 1
         for _, label in ipairs(group) do shape[i] = shape[i] * sizes[label] end
      end
      return arranged(term, joined(...)):reshape(shape)
   end
   local shape = {}
   for i, label in ipairs(labels) do shape[i] = sizes[label] end
   local result = matrices(a, batch, rows, inner):matmul(matrices(b, batch, inner, columns))
   return {tensor = result:reshape(shape), labels = labels}
end

--- Returns the terms, and each label's size and number of uses.
local function read_operands(subscripts, operands)
   local terms, sizes, uses = {}, {}, {}
   local count = select(2, subscripts:gsub(",", "")) + 1
   if count ~= operands.n then check.fail("the equation has %d operands, got %d", count, operands.n) end
   for text in (subscripts .. ","):gmatch "(.-)," do
      local t = check.type("every operand", operands[#terms + 1], "tensor")
      if not compose.is_float(t) or t:dtype() ~= operands[1]:dtype() then
         check.fail("the operands must have one floating type, got %s", t:dtype())
      end
      local labels = labels_in(text, function(letters) return t:dim() - letters end)
      if #labels ~= t:dim() then
         check.fail("operand %d is %s, which does not fit %s", #terms + 1, t:shape(), check.describe(text))
      end
      for axis, label in ipairs(labels) do
         local size, known = t:size(axis), sizes[label] or 1
         if size ~= 1 and known ~= 1 and size ~= known then
            check.fail("%s has size %d, and %d in operand %d", math.type(label) and "an axis under '...'" or label,
               known, size, #terms + 1)
         end
         sizes[label], uses[label] = size == 1 and known or size, (uses[label] or 0) + 1
      end
      terms[#terms + 1] = simplified(t, labels)
   end
   return terms, sizes, uses
end

--- With no arrow, the result has the ellipsis and then the letters that are used once, in alphabetical order.
local function read_result(text, uses)
   if not text then
      local letters = {}
      for label, count in pairs(uses) do
         letters[#letters + 1] = count == 1 and type(label) == "string" and label or nil
      end
      table.sort(letters, function(a, b) return a:byte() < b:byte() end)
      text = "..." .. table.concat(letters)
   end
   local labels = labels_in(text, function() return #uses end)
   for i, label in ipairs(labels) do
      if not uses[label] then check.fail("%s is in the result, but in no operand", label) end
      if position_of(labels, label) < i then check.fail("%s is in the result twice", label) end
   end
   return labels
end

--- Sums products over the labelled axes that the result lacks. `...` stands for any other axes, which broadcast.
--- More than two operands are multiplied from left to right.
--- ```lua
--- local q, k = vk.randn {5, 4, 8}, vk.randn {6, 4, 8}
--- print(vk.einsum("ihc,jhc->hij", q, k):shape())  --> [4, 5, 6]
--- ```
---@param equation string
---@param ... vlakern.Tensor of one floating type
---@return vlakern.Tensor
function vk.einsum(equation, ...)
   equation = check.type("equation", equation, "string"):gsub("%s", "")
   local subscripts, result_text = equation:match "^(.-)%->(.*)$"
   local terms, sizes, uses = read_operands(subscripts or equation, table.pack(...))
   local result, term = read_result(result_text, uses), terms[1]
   for i = 2, #terms do
      local needed = result
      for later = i + 1, #terms do needed = joined(needed, terms[later].labels) end
      term = product(term, terms[i], needed, sizes)
   end
   return arranged(summed_to(term, result), result)
end

compose.publish {"einsum"}
