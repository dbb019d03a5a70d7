local vk = require "vlakern"
local array = require "tests.support.array"
local plain = require "tests.support.plain"
local record = require "tests.support.record"
local support = require "tests.support"
local T = record.input

local records = {}
local PLACED, THERE = {dtype = record.dtype, device = record.device}, {device = record.device}
local NOT_A_TENSOR = {{{1}, raises = "t must be a tensor, got a table"}}
local BAD_SHAPES = {{{2, -1}, raises = "sizes must not be negative"}, {{1 << 30, 1 << 30}, raises = "at most 2^53"},
   {{2}, {dtype = "float"}, raises = "got 'float'"}, {{2}, {devise = "cpu"}, raises = "got 'devise'"}}

local function filled(shape, value)
   return array.new(plain.list(shape), function() return value end)
end

for name, value in pairs {zeros = 0, ones = 1} do
   records[name] = {cases = {{{2, 3}, PLACED}, {4, PLACED}, {{}, PLACED}, {{0, 2}, THERE, result = "float32"}},
      reference = function(shape) return filled(shape, value) end, misuses = BAD_SHAPES}
   records[name .. "_like"] = {cases = {{T {2, 3}, {dtype = "int32"}, result = "int32"}, {T {2, 3}}, {T {0}}},
      reference = function(a) return filled(a.shape, value) end, misuses = NOT_A_TENSOR}
end

records.full = {
   cases = {{{2, 3}, 7, PLACED, dtypes = support.numbers}, {{2}, true, THERE, result = "bool"},
      {{2}, math.maxinteger, PLACED, dtypes = {"int64"}}, {{2}, -1 / 0, PLACED, dtypes = support.floats}},
   reference = filled,
   misuses = {{{2}, 256, {dtype = "uint8"}, raises = "256 does not fit uint8"}, {{2}, "1", raises = "must be a number"},
      {{2}, 0 / 0, {dtype = "int64"}, raises = "does not fit int64"}},
}
records.full_like = {dtypes = support.numbers, cases = {{T {2, 3}, 7, {}}, {T {0}, 1}}, misuses = NOT_A_TENSOR,
   reference = function(a, value) return filled(a.shape, value) end}

records.eye = {
   cases = {{3, PLACED}, {1, PLACED}, {0, PLACED}},
   reference = function(size) return array.new({size, size}, function(i, j) return i == j end) end,
   misuses = {{-1, raises = "negative"}},
}

records.arange = {
   dtypes = support.numbers,
   cases = {{2, 9, 3, PLACED, expect = {2, 5, 8}}, {1, 3, THERE, expect = {1, 2, 3}, result = "int64"},
      {3, 1, -1, PLACED, expect = {3, 2, 1}}, {1, 0, PLACED, expect = {}}, {2, 1, 5, PLACED, expect = {}},
      {0, 0.3, 0.1, THERE, expect = {0, 0.1, 0.2, 0.3}, result = "float32"},
      {math.maxinteger - 1, math.maxinteger, THERE, expect = {math.maxinteger - 1, math.maxinteger}, result = "int64"}},
   misuses = {{5, raises = "last must be a number, got nil"}, {1, 2, 0, raises = "a step other than 0"},
      {0, 1 / 0, raises = "finite"}, {0, 300, {dtype = "uint8"}, raises = "300 does not fit uint8"}},
}

records.linspace = {
   dtypes = support.floats,
   cases = {{-1, 2, 4, PLACED, expect = {-1, 0, 1, 2}}, {3, 9, 1, PLACED, expect = {3}}, {0, 1, 0, PLACED, expect = {}},
      {1, 0, 3, THERE, expect = {1, 0.5, 0}, result = "float32"},
      {0, 10, 4, PLACED, expect = {0, 3, 6, 10}, dtypes = support.integers}},
   misuses = {{0, 1, -1, raises = "count must not be negative"}, {0, 1 / 0, 3, raises = "finite"}},
}

local function random(misuses, ...)
   local arguments = {...}
   return {covered_by = "tests/plain/random_test.lua", misuses = misuses, valid = function(device)
      local list = plain.copy(arguments)
      list[#list + 1], list[#list + 2] = {2, 3}, {device = device, dtype = "float32"}
      return table.unpack(list)
   end}
end

records.rand = random(BAD_SHAPES)
records.randn = random {{{2}, {dtype = "int32"}, raises = "must be a floating type, got int32"}}
records.randint = random({{3, 2, {1}, raises = "low must not exceed high"},
   {6, {3}, raises = "high must be an integer"},
   {0, 256, {1}, {dtype = "uint8"}, raises = "256 does not fit uint8"}}, 1, 6)

records.tensor = {
   cases = {{{{1, 0}, {0, 1}, {1, 1}}, PLACED}, {1, PLACED}, {{true, false}, PLACED}, {{{}, {}}, PLACED},
      {{0.1, -1 / 0}, THERE, result = "float32"}, {{math.maxinteger}, PLACED, dtypes = {"int64"}},
      {{1.9, -1.9}, PLACED, expect = {1, -1}, dtypes = {"int32"}}},
   reference = function(values) return array.of(values) end,
   misuses = {{{{1, 2}, {3}}, raises = "must have 2 entries, got 1"}, {{1, "2"}, raises = "must be a number, got '2'"},
      {{1, {2}}, raises = "got a table"}, {{-1}, {dtype = "uint8"}, raises = "-1 does not fit uint8"},
      {{x = 1, y = 2}, raises = "must be lists"}, {{[0] = 1, 2}, raises = "start at 1"}, {nil, raises = "got nil"}},
}

local FORMATS = {bool = "B", uint8 = "B", int32 = "<i4", int64 = "<i8", float32 = "<f", float64 = "<d"}
local PACKED = {"float32", "float64", "int64", "int32", "uint8", "bool"}

records.from_bytes = {
   cases = {{("<fff"):pack(1, 2.5, -3), {3}, THERE, expect = {1, 2.5, -3}, result = "float32"},
      {"\0\60\0\192", {2, 1}, PLACED, expect = {{1}, {-2}}, dtypes = {"float16"}},
      {"\128\63", {}, PLACED, expect = 1, dtypes = {"bfloat16"}},
      {"\0\1\9", 3, PLACED, expect = {0, 1, 1}, dtypes = {"bool"}}, {"", {0}, PLACED, expect = {}}},
   misuses = {{"abc", {1}, raises = "[1] of float32 needs 4 bytes, got 3"}, {5, {1}, raises = "must be a string"}},
}

-- A function of a tensor that gives a Lua value.
local function query(name, reference, dtypes)
   records[name] = {dtypes = dtypes, reference = reference, cases = {{T {2, 3, 4}}, {T {}}, {T {0, 2}}},
      misuses = NOT_A_TENSOR}
end

query("bytes", function(a)
   local parts = {}
   for i, value in ipairs(a.values) do parts[i] = FORMATS[a.dtype]:pack(value) end
   return table.concat(parts)
end, PACKED)
query("shape", function(a) return a.shape end)
query("dim", function(a) return #a.shape end)
query("numel", function(a) return #a.values end)
query("dtype", function(a) return a.dtype end)

local FLAT = T {values = {{1, 0, 1}}}
records.size = {cases = {{T {2, 3}, -1, expect = 3}, {T {0, 3}, 1, expect = 0}, {T {2, 3}, expect = {2, 3}}},
   misuses = {{T {2}, 2, raises = "axis 2 is out of range for [2]"}}}
records.__len = {cases = {{T {2, 3}, expect = 2}, {T {0}, expect = 0}},
   misuses = {{T {}, raises = "out of range for []"}}}
records.totable = {misuses = NOT_A_TENSOR, cases = {{FLAT, expect = {{1, 0, 1}}, dtypes = support.numbers},
   {FLAT, expect = {{true, false, true}}, dtypes = {"bool"}}, {T {2, 0}, expect = {{}, {}}}}}
records.item = {misuses = {{T {0}, raises = "one element, got 0"}, {T {2}, raises = "one element, got 2"}},
   cases = {{T {values = {{3}}}, expect = 3, dtypes = support.numbers},
      {T {values = 1}, expect = true, dtypes = {"bool"}}}}

for _, name in ipairs {"stride", "is_contiguous", "device"} do
   records[name] = {covered_by = "tests/plain/rules_test.lua", misuses = NOT_A_TENSOR,
      valid = function(device) return vk.zeros({2, 3}, {device = device}) end}
end

records.to = {cases = {{T {0}, {dtype = "int32", device = record.device}, result = "int32", expect = {}}},
   misuses = {{T {2}, "gpu", raises = "cpu or cuda, got 'gpu'"}, {T {2}, raises = "got nil"}},
   reference = function(a, dtype)
      return array.map(function(x)
         return plain.stored((plain.is_float(dtype) or dtype == "bool") and x or math.modf(x), dtype)
      end, a)
   end}
for _, dtype in ipairs(support.dtypes) do
   table.insert(records.to.cases, {T {3, 4}, dtype, record.device, result = dtype})
end
table.insert(records.to.cases, {T {values = {0 / 0, 1 / 0, -1 / 0}}, "int64", result = "int64", dtypes = support.floats,
   expect = {0, math.maxinteger, math.mininteger}})

records.copy_ = {
   writes = true,
   cases = {{T {3, 4}, T {3, 4}}, {T {2, 3, 4}, T {3, 1, dtype = "bool"}}, {T {0, 2}, T {2}}},
   reference = function(a, b) return array.map(function(_, y) return y end, a, b) end,
   misuses = {{T {3}, T {2, 3}, raises = "[2, 3] does not fit a destination of [3]"}, {T {3}, 1, raises = "a tensor"}},
}
records.fill_ = {
   writes = true,
   cases = {{T {3, 4}, 1}, {T {2}, false}, {T {0}, 1}, {T {3}, 0.1, dtypes = support.floats}},
   reference = function(a, value) return filled(a.shape, value) end,
   misuses = {{T {3, dtype = "int32"}, 1 << 31, raises = "does not fit int32"}, {T {3}, T {3}, raises = "a number"}},
}

return records
