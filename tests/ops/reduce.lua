local array = require "tests.support.array"
local plain = require "tests.support.plain"
local record = require "tests.support.record"
local support = require "tests.support"
local T = record.input

local records = {}
local NEEDS_FLOAT = "must have a floating type, got int64"

-- `fold` takes a list of values and the options. `extra` holds more cases, and misuses.
local function reduction(name, dtypes, result, fold, extra)
   local op = {dtypes = dtypes, result = result}
   op.cases = {{T {3, 4, 5}, 2, {keepdim = true}}, {T {3, 4, 5}}, {T {3, 4, 5}, -1}, {T {3, 4, 5}, 1},
      {T {3, 4, 5}, {3, 1}}, {T {2, 3}, {keepdim = true}}, {T {0, 3}, 2}}
   op.misuses = {{T {3, 4}, 3, raises = "axis 3 is out of range for [3, 4]"}, {T {3, 4}, 0, raises = "counts from 1"},
      {T {3, 4}, {1, -2}, raises = "axis 1 is given twice"}, {T {3}, {keep = true}, raises = "got 'keep'"}}
   for _, case in ipairs(extra) do table.insert(case.raises and op.misuses or op.cases, case) end
   function op.reference(a, axes, options)
      if type(axes) == "table" and not axes[1] then axes, options = nil, axes end
      options = options or {}
      return plain.reduced(a, axes, options.keepdim, function(line) return fold(line, options) end)
   end
   records[name] = op
end

local function mean(line)
   return plain.sum(line) / #line
end

local function variance(line, options)
   local middle = mean(line)
   return plain.sum(line, function(x) return (x - middle) ^ 2 end) / (#line - (options.correction or 1))
end

local function norm(line, options)
   local p = options.p or 2
   if p == 1 / 0 then return math.max(-math.min(table.unpack(line)), table.unpack(line)) end
   return plain.sum(line, function(x) return math.abs(x) ^ p end) ^ (1 / p)
end

local function count(line)
   return plain.sum(line, function(x) return x ~= 0 and 1 or 0 end)
end

local of_integers = {T {3, dtype = "int64"}, raises = NEEDS_FLOAT}
local of_nothing = {T {0, 3}, 1, raises = "needs at least one element to reduce, got [0, 3]"}
local SPREADS = {of_integers, {T {4, 3}, 1, {correction = 0}}, {T {3}, {correction = -1}, raises = "not be negative"},
   {T {50, low = 1e6, high = 1e6 + 1}, dtypes = {"float32"}},
   {T {values = {1e9 + 1, 1e9 + 2, 1e9 + 3}}, expect = 1, dtypes = {"float64"}}}

reduction("sum", support.dtypes, plain.summed, function(line) return plain.sum(line) end, {{T {0, 3}, 1}, {T {}},
   {T {values = {1 << 60, 1}}, dtypes = {"int64"}}, {T {values = {255, 255}}, expect = 510, dtypes = {"uint8"}}})
reduction("mean", support.floats, nil, mean, {of_integers, {T {values = {6e4, 6e4}}, dtypes = {"float16"}}})
reduction("var", support.floats, nil, variance, SPREADS)
reduction("std", support.floats, nil, function(...) return math.sqrt(variance(...)) end, SPREADS)
reduction("norm", support.floats, nil, norm, {of_integers, {T {0, 3}, 1}, {T {4, 3}, 2, {p = 1}}, {T {4, 3}, {p = 3}},
   {T {4, 3}, 1, {p = 1 / 0}}, {T {values = {3e30, 4e30}}, dtypes = {"float32"}}, {T {3}, {p = 0}, raises = "above 0"}})
reduction("amax", support.dtypes, nil, function(line) return math.max(table.unpack(line)) end, {of_nothing})
reduction("amin", support.dtypes, nil, function(line) return math.min(table.unpack(line)) end, {of_nothing})
for name, descending in pairs {argmax = true, argmin = false} do
   reduction(name, support.dtypes, "int64", function(line) return plain.order(line, descending)[1] end,
      {of_nothing, {T {values = {-1 / 0, 1 / 0, 0 / 0, 0 / 0}}, expect = 3, dtypes = support.floats}})
end
reduction("any", support.dtypes, "bool", function(line) return count(line) > 0 end, {{T {0, 3}, 1}, {T {9, 1}, 2}})
reduction("all", support.dtypes, "bool", function(line) return count(line) == #line end, {{T {0, 3}, 1}})

for name, descending in pairs {max = true, min = false} do
   records[name] = {
      cases = {{T {3, 4}, 1, {keepdim = true}}, {T {3, 4}}, {T {2, 3, 4}, -2}, {T {0, 3}, 2}},
      result = function(dtype) return dtype, "int64" end,
      reference = function(a, axis, options)
         local values = records["a" .. name].reference(a, axis, options)
         if not axis then return values end
         return values, plain.reduced(a, axis, options, function(line) return plain.order(line, descending)[1] end)
      end,
      misuses = {of_nothing, {T {3}, T {3}, raises = name .. ": axis must be an integer, got a tensor"}},
   }
end

records.logsumexp = {
   dtypes = support.floats,
   cases = {{T {3, 4}, 1, {keepdim = true}}, {T {2, 3, 4}, {1, -1}}, {T {0, 3}, 1},
      {T {values = {{1000, 1000}, {-1 / 0, -1 / 0}, {1 / 0, 0}}}, 2, expect = {1000 + math.log(2), -1 / 0, 1 / 0}}},
   reference = function(a, axes, options)
      return plain.reduced(a, axes, options, function(line) return math.log(plain.sum(line, math.exp)) end)
   end,
   misuses = {{T {3, dtype = "int64"}, 1, raises = NEEDS_FLOAT},
      {T {3}, 2, raises = "logsumexp: axis 2 is out of range"}},
}

-- An op that turns each line into one of the same length.
local function along(dtypes, result, f, ...)
   return {dtypes = dtypes, result = result,
      cases = {{T {3, 4, 5}, -1}, {T {3, 4, 5}, 2}, {T {3, 4, 5}, 1}, {T {70}, 1}, {T {3, 0}, 2}, {T {3, 0}, 1}, ...},
      reference = function(a, axis) return a:along(axis, f, a.shape[a:axis(axis)]) end,
      misuses = {{T {3}, 2, raises = "axis 2 is out of range for [3]"}, {T {3}, raises = "axis must be an integer"},
         dtypes == support.floats and {T {3, dtype = "int64"}, 1, raises = NEEDS_FLOAT} or nil}}
end

local function shares(finish)
   return function(line)
      local total, result = plain.sum(line, math.exp), {}
      for i, x in ipairs(line) do result[i] = finish(math.exp(x) / total) end
      return result
   end
end

local extremes = T {values = {1000, 1000, -1 / 0}}
records.softmax = along(support.floats, nil, shares(math.abs), {extremes, 1, expect = {0.5, 0.5, 0}})
records.log_softmax = along(support.floats, nil, shares(math.log),
   {extremes, 1, expect = {-math.log(2), -math.log(2), -1 / 0}})
records.cumsum = along(support.dtypes, plain.summed, function(line)
   local sums = {}
   for i, x in ipairs(line) do sums[i] = (sums[i - 1] or 0) + x end
   return sums
end)

local function matmul(a, b)
   if #b.shape == 1 then return plain.selected(matmul(a, b:reshape {b.shape[1], 1}), -1, 1) end
   if #a.shape == 1 then return plain.selected(matmul(a:reshape {1, a.shape[1]}, b), -2, 1) end
   local left, right = plain.copy(a.shape), plain.copy(b.shape)
   table.insert(left, 1)
   table.insert(right, #right - 1, 1)
   return plain.reduced(array.map(function(x, y) return x * y end, a:reshape(left), b:reshape(right)), -2, false,
      plain.sum)
end

records.matmul = {
   dtypes = support.floats,
   cases = {{T {3, 4}, T {4, 5}}, {T {2, 3, 4}, T {4, 5}}, {T {2, 1, 3, 4}, T {3, 4, 2}}, {T {3, 4}, T {2, 4, 1}},
      {T {4}, T {4}}, {T {4}, T {2, 4, 3}}, {T {2, 3, 4}, T {4}}, {T {3, 1}, T {1, 2}}, {T {1, 4}, T {4, 1}},
      {T {3, 0}, T {0, 2}}, {T {0, 4}, T {4, 2}}},
   reference = matmul,
   misuses = {{T {3, 4}, T {5, 2}, raises = "got [3, 4] and [5, 2]"}, {T {2, 3, 4}, T {3, 4, 2}, raises = "[2, 3, 4]"},
      {T {}, T {3}, raises = "got [] and [3]"}, {T {3, dtype = "int64"}, T {3}, raises = NEEDS_FLOAT},
      {T {3, dtype = "float32"}, T {3, dtype = "float64"}, raises = "b must be float32, got float64"}},
}

-- Tries every value of every letter. `spelled` is the equation with letters alone and an arrow.
local function einsum(spelled, ...)
   local operands, subscripts, sizes, letters = {...}, {}, {}, {}
   local inputs, output = spelled:match "(.*)%->(.*)"
   for text in (inputs .. ","):gmatch "(%a*)," do
      subscripts[#subscripts + 1] = text
      for axis, letter in text:gmatch "()(.)" do
         local size = operands[#subscripts].shape[axis]
         if not sizes[letter] and not output:find(letter) then letters[#letters + 1] = letter end
         sizes[letter] = size == 1 and sizes[letter] or size
      end
   end
   local all, shape = output .. table.concat(letters), {}
   for i, letter in all:gmatch "()(.)" do shape[i] = sizes[letter] end
   local products = array.new(shape, function(...)
      local product = 1
      for n, text in ipairs(subscripts) do
         local index = {}
         for axis, letter in text:gmatch "()(.)" do index[axis] = select(all:find(letter), ...) end
         product = product * operands[n]:at(table.unpack(index))
      end
      return product
   end)
   for _ = 1, #letters do products = products:along(-1, plain.sum) end
   return products
end

local SPELLED = {["ba, aC"] = "ba,aC->Cb", ["...ij,...jk->...ik"] = "xyij,yjk->xyik", ["i...,i"] = "ixy,i->xy",
   ["...i->i"] = "xyi->i", ii = "ii->"}

records.einsum = {
   dtypes = support.floats,
   -- Sums before a product, and each product of a chain, are rounded to the type.
   tolerance = {float16 = 8e-3, bfloat16 = 6e-2},
   cases = {{"ij,jk->ik", T {3, 4}, T {4, 2}}, {"ihc,jhc->hij", T {3, 2, 4}, T {5, 2, 4}}, {"i,j->ji", T {3}, T {2}},
      {"sic,sjd->ijcd", T {3, 2, 2}, T {3, 4, 3}}, {"ij,ij->", T {3, 4}, T {3, 4}}, {"ij,kl->ik", T {2, 3}, T {4, 2}},
      {"bi,bi->b", T {1, 4}, T {3, 4}}, {"ij,jk->ik", T {3, 1}, T {4, 2}}, {"iji,j->i", T {3, 2, 3}, T {2}},
      {"ij,jk,kl->li", T {2, 3}, T {3, 4}, T {4, 2}}, {",i->i", T {}, T {3}}, {"ij->ji", T {1, 3}},
      {"ij,jk->ik", T {3, 0}, T {0, 2}}, {"ba, aC", T {3, 4}, T {4, 2}}, {"i...,i", T {3, 2, 4}, T {3}},
      {"...ij,...jk->...ik", T {2, 1, 3, 4}, T {3, 4, 2}}, {"...i->i", T {2, 3, 4}}, {"ii", T {3, 3}}},
   reference = function(equation, ...) return einsum(SPELLED[equation] or equation, ...) end,
   misuses = {{"ij,jk->ik", T {3, 4}, T {5, 2}, raises = "einsum: j has size 4, and 5 in operand 2"},
      {"ij,jk->ik", T {3, 4}, raises = "the equation has 2 operands, got 1"},
      {"ijk->i", T {3, 4}, raises = "operand 1 is [3, 4], which does not fit 'ijk'"},
      {"i->j", T {3}, raises = "j is in the result, but in no operand"}, {"i->ii", T {3}, raises = "twice"},
      {"i1->i", T {3, 4}, raises = "subscripts must be letters"}, {"ii", T {3, 4}, raises = "i has size 3, and 4"},
      {"ii", T {1, 4}, raises = "differ in size"},
      {"i,i", T {3}, T {3, dtype = "int64"}, raises = "one floating type, got int64"}},
}

records.outer = {
   dtypes = support.numbers,
   cases = {{T {3}, T {4}}, {T {0}, T {2}}},
   reference = function(a, b) return einsum("i,j->ij", a, b) end,
   misuses = {{T {3, 1}, T {4}, raises = "needs two vectors, got [3, 1] and [4]"}},
}

records.cross = {
   dtypes = {"float32", "bfloat16", "float64", "int64"},
   cases = {{T {4, 3}, T {4, 3}, -1}, {T {2, 4, 3}, T {3}}, {T {0, 3}, T {3}},
      {T {values = {{1}, {2}, {3}}}, T {values = {{4}, {5}, {6}}}, 1, expect = {{-3}, {6}, {-3}}}},
   reference = function(a, b)
      local function turned(x, by) return plain.remapped(x, -1, 3, function(i) return (i + by - 1) % 3 + 1 end) end
      return array.map(function(p, q, r, s) return p * q - r * s end, turned(a, 1), turned(b, 2), turned(a, 2),
         turned(b, 1))
   end,
   misuses = {{T {3, 4}, T {3, 4}, raises = "needs 3 elements on axis -1, got [3, 4] and [3, 4]"}},
}

return records
