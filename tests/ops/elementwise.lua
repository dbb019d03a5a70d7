local array = require "tests.support.array"
local plain = require "tests.support.plain"
local record = require "tests.support.record"
local support = require "tests.support"
local T = record.input

local records = {}
local BROADCAST, TENSOR_OR_NUMBER = "cannot broadcast [3] with [4]", "must be a tensor or a number, got 'x'"

local function erf(x)
   local term, total = x, x
   for n = 1, 200 do
      term = term * 2 * x * x / (2 * n + 1)
      total = total + term
   end
   return 2 / math.sqrt(math.pi) * math.exp(-x * x) * total
end

local function round(x)
   local below = math.floor(x)
   return below + ((x - below > 0.5 or x - below == 0.5 and below % 2 == 1) and 1 or 0)
end

local function power(x, y)
   if math.type(x) == "float" or math.type(y) == "float" then return x ^ y end
   return math.tointeger(x ^ y) or 0
end

-- A kind gives the types that an op takes and gives.
local NUMERIC, ANY = {dtypes = support.numbers}, {dtypes = support.dtypes}
local FLOAT = {dtypes = support.dtypes,
   result = function(dtype) return plain.is_float(dtype) and dtype or "float32" end}
local TEST = {dtypes = support.dtypes, result = function() return "bool" end}

local function define(name, kind, formula, cases, misuses)
   local arity = debug.getinfo(formula, "u").nparams
   local function reference(...)
      local operands = {table.unpack({...}, 1, arity)}
      local typed = array.is(operands[1]) and operands[1] or operands[2]
      local dtype = kind.result and kind.result(typed.dtype) or typed.dtype
      return array.map(function(...) return plain.stored(formula(...), dtype) end, table.unpack(operands))
   end
   records[name] = {dtypes = kind.dtypes, result = kind.result, cases = cases, misuses = misuses, reference = reference}
   local in_place = {}
   for _, case in ipairs(cases) do in_place[#in_place + 1] = not case.widens and case or nil end
   local wrong = {T {3}}
   for i = 2, arity do wrong[i], wrong.raises = T {2, 3}, "a result of [2, 3] does not fit a destination of [3]" end
   records[name .. "_"] = {writes = true, dtypes = kind == FLOAT and support.floats or kind.dtypes, cases = in_place,
      reference = reference, misuses = {{1, raises = "t must be a tensor, got 1"}, arity > 1 and wrong or nil}}
end

local function unary(name, kind, formula, low, high)
   local cases = {{T {3, 5, low = low, high = high}}, {T {low = low, high = high}}, {T {2, 0}}}
   define(name, kind, formula, cases, {{"x", raises = TENSOR_OR_NUMBER}, {2, raises = "needs a tensor"},
      kind == NUMERIC and {T {2, dtype = "bool"}, raises = "needs numbers, got bool"} or nil})
   return function(values, expected)
      table.insert(cases, {T {values = values}, expect = expected, dtypes = support.floats})
   end
end

unary("neg", NUMERIC, function(x) return -x end)
unary("abs", NUMERIC, function(x) return math.abs(x) end)
unary("sign", NUMERIC, function(x) return x > 0 and 1 or x < 0 and -1 or 0 end)
unary("square", NUMERIC, function(x) return x * x end)
unary("relu", NUMERIC, function(x) return math.max(x, 0) end)
unary("floor", NUMERIC, function(x) return math.floor(x) end)
unary("ceil", NUMERIC, function(x) return math.ceil(x) end)
unary("trunc", NUMERIC, function(x) return (math.modf(x)) end)
unary("round", NUMERIC, round)({0.5, 1.5, 2.5, -0.5, -1.5}, {0, 2, 2, 0, -2})
unary("reciprocal", FLOAT, function(x) return 1 / x end, 0.1)
unary("sqrt", FLOAT, function(x) return x ^ 0.5 end, 0)
unary("rsqrt", FLOAT, function(x) return x ^ -0.5 end, 0.1)
unary("exp", FLOAT, function(x) return math.exp(x) end)({-1 / 0, 1000}, {0, 1 / 0})
unary("expm1", FLOAT, function(x) return math.exp(x) - 1 end)
unary("log", FLOAT, function(x) return math.log(x) end, 0)
unary("log1p", FLOAT, function(x) return math.log(1 + x) end, -0.9)
unary("log2", FLOAT, function(x) return math.log(x, 2) end, 0)
unary("log10", FLOAT, function(x) return math.log(x, 10) end, 0)
unary("erf", FLOAT, erf)
unary("sin", FLOAT, function(x) return math.sin(x) end, -50, 50)
unary("cos", FLOAT, function(x) return math.cos(x) end, -50, 50)
unary("tan", FLOAT, function(x) return math.tan(x) end, -1.4, 1.4)
unary("asin", FLOAT, function(x) return math.asin(x) end, -1, 1)
unary("acos", FLOAT, function(x) return math.acos(x) end, -1, 1)
unary("atan", FLOAT, function(x) return math.atan(x) end)
unary("tanh", FLOAT, function(x) return 1 - 2 / (math.exp(2 * x) + 1) end)({-1000, 1000}, {-1, 1})
unary("sigmoid", FLOAT, function(x) return 1 / (1 + math.exp(-x)) end)({-1000, 1000}, {0, 1})
unary("silu", FLOAT, function(x) return x / (1 + math.exp(-x)) end)({-1000, 1000}, {0, 1000})
unary("elu", FLOAT, function(x) return x > 0 and x or math.exp(x) - 1 end)({-1000, 1000}, {-1, 1000})
unary("gelu", FLOAT, function(x) return x * (1 + erf(x / math.sqrt(2))) / 2 end)({-1000, 1000}, {0, 1000})
unary("softplus", FLOAT, function(x) return math.log(1 + math.exp(x)) end)({-1000, 1000}, {0, 1000})
unary("isnan", TEST, function(x) return x ~= x end)({1, 0 / 0, 1 / 0}, {0, 1, 0})
unary("isinf", TEST, function(x) return math.abs(x) == 1 / 0 end)({1, 0 / 0, -1 / 0}, {0, 0, 1})
unary("isfinite", TEST, function(x) return math.abs(x) < 1 / 0 end)({1, 0 / 0, -1 / 0}, {1, 0, 0})
unary("logical_not", TEST, function(x) return x == 0 end)({0, 0 / 0, -2}, {1, 0, 0})

-- `first` and `second` are the lowest values of the operands.
local function binary(name, kind, formula, first, second)
   local numbers = kind == FLOAT and support.floats or support.numbers
   local cases = {
      {T {3, 4, low = first}, T {3, 4, low = second}},
      {T {2, 3, 4, low = first}, T {3, 1, low = second}},
      {T {3, 1, low = first}, T {4, low = second}, widens = true},
      {T {5, low = first}, 2, dtypes = numbers},
      {T {5, low = first}, 0.5, dtypes = support.floats},
      {3, T {5, low = second}, dtypes = numbers, widens = true},
      {T {0, 4}, T {4}},
   }
   define(name, kind, formula, cases, {{T {3}, T {4}, raises = BROADCAST}, {T {3}, "x", raises = TENSOR_OR_NUMBER},
      {T {3}, T {3}, {out = T {4}}, raises = "does not fit a destination of [4]"},
      {T {3}, T {3}, {into = 1}, raises = "an option must be out, got 'into'"}})
end

binary("add", ANY, function(x, y) return x + y end)
binary("sub", NUMERIC, function(x, y) return x - y end)
binary("mul", ANY, function(x, y) return x * y end)
binary("div", FLOAT, function(x, y) return x / y end, nil, 0.25)
binary("floor_divide", NUMERIC, function(x, y) return x // y end, nil, 0.25)
binary("remainder", NUMERIC, function(x, y) return x % y end, nil, 0.25)
binary("pow", NUMERIC, power, 0.25)
binary("atan2", FLOAT, function(x, y) return math.atan(x, y) end)
binary("maximum", ANY, function(x, y) return math.max(x, y) end)
binary("minimum", ANY, function(x, y) return math.min(x, y) end)
binary("leaky_relu", FLOAT, function(x, y) return x < 0 and x * y or x end)
binary("eq", TEST, function(x, y) return x == y end)
binary("ne", TEST, function(x, y) return x ~= y end)
binary("lt", TEST, function(x, y) return x < y end)
binary("le", TEST, function(x, y) return x <= y end)
binary("gt", TEST, function(x, y) return x > y end)
binary("ge", TEST, function(x, y) return x >= y end)
binary("logical_and", TEST, function(x, y) return x ~= 0 and y ~= 0 end)
binary("logical_or", TEST, function(x, y) return x ~= 0 or y ~= 0 end)
binary("logical_xor", TEST, function(x, y) return (x ~= 0) ~= (y ~= 0) end)

local SIGNED = {"float32", "float64", "int32", "int64"}
local dividends, divisors = T {values = {7, -7, 7, -7, 6}}, T {values = {2, 2, -2, -2, -3}}
table.insert(records.floor_divide.cases, {dividends, divisors, expect = {3, -4, -4, 3, -2}, dtypes = SIGNED})
table.insert(records.remainder.cases, {dividends, divisors, expect = {1, 1, -1, -1, 0}, dtypes = SIGNED})
table.insert(records.floor_divide.cases, {T {values = {1}}, 0.1, expect = {9}, dtypes = {"float32", "float64"}})
for name, by_minus_one in pairs {floor_divide = math.mininteger, remainder = 0} do
   table.insert(records[name].cases, {T {values = {5, math.mininteger}}, T {values = {0, -1}}, dtypes = {"int64"},
      expect = {0, by_minus_one}})
end
table.insert(records.leaky_relu.cases, {T {values = {-100, 3}}, expect = {-1, 3}, dtypes = support.floats})

define("clamp", NUMERIC, function(x, low, high) return math.min(math.max(x, low), high) end, {
   {T {3, 4}, 1, 2}, {T {3, 4}, T {4}, T {3, 1}}, {T {0}, 0, 1},
   {T {values = {1, 5}}, 2, expect = {2, 5}}, {T {values = {1, 5}}, nil, 2, expect = {1, 2}},
}, {{T {3}, raises = "must be a tensor or a number, got nil"}, {T {3}, T {4}, 1, raises = BROADCAST}})

records.where = {
   cases = {{T {3, 4, dtype = "bool"}, T {3, 4}, T {4}}, {T {3, 1, dtype = "bool"}, T {4}, false},
      {T {0, dtype = "bool"}, T {1}, T {}}, {T {5, dtype = "bool"}, 1, 0, result = "int64"},
      {T {5, dtype = "bool"}, -1 / 0, T {5}, dtypes = support.floats}},
   reference = function(...) return array.map(function(c, x, y) return c == 1 and x or y end, ...) end,
   misuses = {{T {3, dtype = "float32"}, 1, 0, raises = "the condition must be bool, got float32"},
      {T {3, dtype = "bool"}, T {3, dtype = "uint8"}, 300, raises = "300 does not fit uint8"}},
}

local OPERATORS = {add = "add", sub = "sub", mul = "mul", div = "div", idiv = "floor_divide", mod = "remainder",
   pow = "pow", unm = "neg"}
for metamethod, name in pairs(OPERATORS) do
   local op = records[name]
   records["__" .. metamethod] = {dtypes = op.dtypes, result = op.result, cases = op.cases, reference = op.reference,
      misuses = {op.misuses[1]}}
end
for metamethod, name in pairs {band = "logical_and", bor = "logical_or", bxor = "logical_xor", bnot = "logical_not"} do
   records["__" .. metamethod] = {dtypes = {"bool"}, cases = {{T {3, 4}, T {4}}, {T {0}, T {1}}},
      reference = records[name].reference,
      misuses = {{T {3, dtype = "int64"}, T {3}, raises = "need bool operands, got int64"}}}
end

return records
