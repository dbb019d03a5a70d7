-- Seeded random chains of views, ops and writes, against a model in plain Lua. VLAKERN_CHAINS sets how many.
--
-- A model is an array of cells, {value}. A view holds the same cells as its base, so a write through either shows in
-- both. Values are small integers, which every type under test holds exactly.
local vk = require "vlakern"
local array = require "tests.support.array"
local plain = require "tests.support.plain"
local support = require "tests.support"

local tests = {}
local CHAINS, STEPS, LARGEST = math.tointeger(os.getenv "VLAKERN_CHAINS") or 250, 14, 400

local function cells(values)
   return array.map(function(x) return {x} end, values)
end

local function values_of(model)
   return array.map(function(cell) return cell[1] end, model)
end

local function pick(list)
   return list[math.random(#list)]
end

local function shuffled(list)
   for i = #list, 2, -1 do
      local j = math.random(i)
      list[i], list[j] = list[j], list[i]
   end
   return list
end

-- A position from 1 to `size`, and how it is written, which may be from the end.
local function position(size)
   local at = math.random(size)
   return at, math.random(2) == 1 and at or at - size - 1
end

local function drawn(shape, like, low, high, dtype)
   local values = array.new(shape, function() return math.random(low or -3, high or 3) end)
   return vk.tensor(values.values, {dtype = dtype or like:dtype(), device = like:device()}):reshape(shape), values
end

local function shape_that_broadcasts_to(shape)
   local smaller = {table.unpack(shape, math.random(#shape + 1))}
   for axis, size in ipairs(smaller) do smaller[axis] = math.random(3) == 1 and 1 or size end
   return smaller
end

-- Each step takes a tensor, its model, and an axis from the front and as written. It returns the next pair, or
-- nothing where it does not apply.
local steps = {}

function steps.permute(t, model)
   local axes = {}
   for axis = 1, t:dim() do axes[axis] = axis end
   return t:permute(shuffled(axes)), plain.permuted(model, axes)
end

function steps.narrow(t, model, axis, written)
   local size = model.shape[axis]
   if size == 0 then return end
   local start, as_written = position(size)
   local length = math.random(math.random(12) == 1 and 0 or 1, size - start + 1)
   return t:narrow(written, as_written, length), plain.narrowed(model, axis, start, length)
end

function steps.index(t, model)
   local index = {}
   if t:numel() == 0 then return end
   for axis = math.random(t:dim()), 1, -1 do
      local first, written = position(model.shape[axis])
      local last, kind = math.random(first, model.shape[axis]), math.random(4)
      index[axis] = kind == 1 and written or kind == 2 and {written, last} or {}
      if kind == 1 then model = plain.selected(model, axis, first) end
      if kind == 2 then model = plain.narrowed(model, axis, first, last - first + 1) end
   end
   return t[index], model
end

function steps.expand(t, model, axis)
   local shape = plain.copy(model.shape)
   table.insert(shape, axis, 1)
   local size = math.random(3)
   local wide = plain.remapped(model:reshape(shape), axis, size, function() return 1 end)
   return t:unsqueeze(axis):expand(wide.shape), wide
end

-- Whether it copied is for the library to choose, so a write finds out.
function steps.reshape(t, model)
   local shape, rest = {}, t:numel()
   if rest == 0 then return end
   for _, factor in ipairs(shuffled {1, 2, 2, 3, 4, 5}) do
      if rest % factor == 0 and #shape < 3 then shape[#shape + 1], rest = factor, rest // factor end
   end
   table.insert(shape, math.random(#shape + 1), rest)
   local result = t:reshape(shape)
   local first, held = result[{table.unpack({1, 1, 1, 1}, 1, #shape)}], model.values[1][1]
   first:fill_(77)
   local shares = t:eq(77):any():item()
   first:fill_(held)
   if shares then return result, model:reshape(shape) end
   return result:clone(), cells(values_of(model):reshape(shape))
end

function steps.arithmetic(t, model)
   local other, values = drawn(shape_that_broadcasts_to(model.shape), t)
   local name, f = table.unpack(pick {{"add", function(x, y) return x + y end}, {"maximum", math.max},
      {"mul", function(x, y) return x * y end}, {"sub", function(x, y) return x - y end}})
   if math.random(2) == 1 then return vk[name](other, t), cells(array.map(f, values, values_of(model))) end
   return vk[name](t, other), cells(array.map(f, values_of(model), values))
end

function steps.where(t, model)
   return vk.where(t:gt(0), t, -t * 2), cells(array.map(function(x) return x > 0 and x or -2 * x end, values_of(model)))
end

function steps.sum(t, model, axis, written)
   local axes, keepdim = {written, axis > 1 and math.random(2) == 1 and 1 or nil}, math.random(2) == 1
   return t:sum(axes, {keepdim = keepdim}):to(t:dtype()),
      cells(plain.reduced(values_of(model), axes, keepdim, plain.sum))
end

function steps.argmax(t, model, axis, written)
   if model.shape[axis] == 0 then return end
   local positions = values_of(model):along(axis, function(line) return plain.order(line, true)[1] end)
   return t:argmax(written):to(t:dtype()), cells(positions)
end

function steps.cumsum(t, model, axis, written)
   return t:cumsum(written):to(t:dtype()), cells(values_of(model):along(axis, function(line)
      for i = 2, #line do line[i] = line[i - 1] + line[i] end
      return line
   end, model.shape[axis]))
end

function steps.sort(t, model, axis, written)
   return t:sort(written), cells(values_of(model):along(axis, function(line)
      table.sort(line)
      return line
   end, model.shape[axis]))
end

function steps.index_select(t, model, axis, written)
   if model.shape[axis] == 0 then return end
   local index, rows = drawn({math.random(5)}, t, 1, model.shape[axis], "int64")
   local chosen = plain.remapped(values_of(model), axis, #index, function(i) return rows.values[i] end)
   return t:index_select(written, index), cells(chosen)
end

function steps.cat(t, model, axis, written)
   local size = model.shape[axis]
   local doubled = plain.remapped(values_of(model), axis, 2 * size,
      function(i) return math.min(i, 2 * size + 1 - i) end)
   return vk.cat({t, t:flip(written)}, written), cells(doubled)
end

function steps.matmul(t, model)
   if t:dtype() ~= "float32" and t:dtype() ~= "float64" then return end
   local columns = math.random(3)
   local matrix, weights = drawn({t:size(-1), columns}, t, -1, 1)
   return t:matmul(matrix), cells(values_of(model):along(-1, function(line)
      local row = {}
      for j = 1, columns do
         row[j] = 0
         for i, x in ipairs(line) do row[j] = row[j] + x * weights:at(i, j) end
      end
      return row
   end, columns))
end

local function has_repeats(model)
   local seen = {}
   for _, cell in ipairs(model.values) do
      if seen[cell] then return true end
      seen[cell] = true
   end
end

-- The operand is a view of the destination itself, so the two overlap.
function steps.write(t, model, axis)
   if t:numel() == 0 then return end
   local at = position(model.shape[axis])
   local operand, operand_model = t:narrow(axis, at, 1), plain.narrowed(model, axis, at, 1)
   if has_repeats(model) then
      support.assert_raises("cannot write to a broadcast view", vk.sub_, t, operand)
      return
   end
   local results = array.map(function(x, y) return x[1] - y[1] end, model, operand_model)
   for i, cell in ipairs(model.values) do cell[1] = results.values[i] end
   return t:sub_(operand), model
end

local NAMES = {"write", "write", "permute", "narrow"}
for name in pairs(steps) do NAMES[#NAMES + 1] = name end
table.sort(NAMES)

local function is_modest(model)
   for _, cell in ipairs(model.values) do
      if math.abs(cell[1]) > 1000 then return false end
   end
   return #model.shape > 0 and #model.shape < 7 and #model.values <= LARGEST
end

local function run_chain(seed, device)
   math.randomseed(seed)
   local shape = {}
   for axis = 1, math.random(4) do shape[axis] = math.random(5) end
   local dtype = pick {"float32", "float64", "int32", "int64"}
   local first, values = drawn(shape, vk.zeros({}, {dtype = dtype, device = device}))
   local made, history = {{first, cells(values)}}, ("seed %d, %s:"):format(seed, dtype)
   for _ = 1, STEPS do
      local source = math.random(3) == 1 and math.random(#made) or #made
      local t, model = table.unpack(made[source])
      if is_modest(model) then
         local name = pick(NAMES)
         history = ("%s %s(%d)"):format(history, name, source)
         local result, result_model = steps[name](t, model, position(t:dim()))
         made[#made + 1] = result and {result, result_model} or nil
      end
   end
   for i, pair in ipairs(made) do
      support.assert_equal(pair[1], values_of(pair[2]), ("%s; tensor %d"):format(history, i))
   end
end

support.on_devices(tests, "random_chains", function(device)
   support.assert_no_leak(function()
      for seed = 1, CHAINS do vk.scope(run_chain, seed, device) end
   end)
end)

return tests
