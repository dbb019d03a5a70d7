-- The GPU against the CPU, at the sizes and layouts that choose each path in the kernels. The records in tests/ops/
-- and sizes_test.lua hold the CPU to independent answers.
local lu = require "luaunit"
local vk = require "vlakern"
local support = require "tests.support"

local tests = {}

local function drawn(shape, dtype)
   local on_cpu = {device = "cpu"}
   if support.tolerance[dtype] then return vk.randn(shape, on_cpu):to(dtype) end
   return vk.randint(dtype:find "^int" and -99 or 0, dtype == "bool" and 1 or 99, shape, on_cpu):to(dtype)
end

local function index(shape, size)
   return vk.randint(1, size, shape, {device = "cpu"})
end

-- `fn` runs on the inputs, and then on their copies on the GPU.
local function agree(label, tolerance, fn, ...)
   local inputs = {...}
   vk.scope(function()
      local moved = {}
      for i, input in ipairs(inputs) do moved[i] = input:to "cuda" end
      local got, expected = fn(table.unpack(moved)):to "cpu", fn(table.unpack(inputs))
      lu.assertEquals(tostring(got:shape()) .. got:dtype(), tostring(expected:shape()) .. expected:dtype(), label)
      if got:bytes() == expected:bytes() then return end
      if tolerance == true then tolerance = support.tolerance[got:dtype()] or 0 end
      got, expected = got:to "float64", expected:to "float64"
      local close = (got - expected):abs():le(tolerance * (1 + expected:abs())) | got:eq(expected)
      local wrong = (~(close | got:isnan() & expected:isnan())):flatten():nonzero()
      if #wrong == 0 then return end
      local at = wrong[1]:item()
      lu.fail(("%s: %d elements differ; number %d is %s, expected %s"):format(label, #wrong, at,
         got:flatten()[at]:item(), expected:flatten()[at]:item()))
   end)
end

local function on_gpu(name, test)
   tests["test_" .. name] = function()
      support.need_gpu()
      vk.seed(#name)
      support.assert_no_leak(vk.scope, test)
   end
end

local VIEWS = {
   dense = function(t) return t end,
   shifted = function(t) return t:flatten():narrow(1, 2, t:numel() - 1) end,
   columns = function(t) return t[{{}, {}, {5, -5}}] end,
   odd_columns = function(t) return t[{{}, {2, -1}, {2, -3}}] end,
   permuted = function(t) return t:permute(3, 1, 2) end,
   strided = function(t) return t:select(3, 2) end,
}

on_gpu("every_elementwise_op", function()
   local special = vk.tensor({0, -0.0, 1, -1, 0.5, 2.5, -2.5, 100, -100, 1 / 0, -1 / 0, 0 / 0}, {device = "cpu"})
   for name in pairs(vk) do
      local arity = name:find "^scatter" and 0 or ({masked_fill = 0, index_add = 0, clamp = 3})[name]
      for _, dtype in ipairs(vk[name .. "_"] and arity ~= 0 and {"float32", "float64", "int64"} or {}) do
         local a, b, c = drawn({4999}, dtype), drawn({4999}, dtype), drawn({4999}, dtype)
         a[{{1, 144}}] = special:repeat_interleave(12):clamp(dtype == "int64" and -999 or -1 / 0)
         b[{{1, 144}}] = special:tile(12):clamp(dtype == "int64" and -999 or -1 / 0)
         arity = arity or pcall(vk[name], a, b) and 2 or 1
         agree(name .. " " .. dtype, true, vk[name], table.unpack({a, b, c}, 1, arity))
      end
   end
end)

on_gpu("casts_in_every_layout", function()
   for _, from in ipairs(support.dtypes) do
      local t = drawn({3, 70, 36}, from)
      for name, view in pairs(VIEWS) do
         for _, to in ipairs(support.dtypes) do
            agree(("%s to %s, %s"):format(from, to, name), 0, function(x)
               return vk.zeros(view(x):shape(), {dtype = to, device = x:device()}):copy_(view(x))
            end, t)
         end
      end
   end
end)

on_gpu("broadcasts_and_destinations", function()
   for _, dtype in ipairs {"bfloat16", "float32", "int32"} do
      for _, shape in ipairs {{5, 64, 36}, {4, 3, 1030}, {2, 2000, 3}} do
         local a, b, c = table.unpack(shape)
         for _, other in ipairs {{}, {c}, {b, 1}, {a, 1, 1}, {a, 1, c}, {b, c}} do
            local label = ("%s [%s] with [%s]"):format(dtype, table.concat(shape, ", "), table.concat(other, ", "))
            agree(label, 0, vk.sub, drawn(shape, dtype), drawn(other, dtype))
            agree(label, 0, vk.where, drawn(other, "bool"), drawn(shape, dtype), drawn({c}, dtype))
         end
      end
      for name, view in pairs(VIEWS) do
         agree(dtype .. " in place, " .. name, 0, function(x)
            local copy = x:clone()
            view(copy):add_(view(x))
            return copy
         end, drawn({3, 70, 36}, dtype))
      end
   end
end)

on_gpu("transposes", function()
   for _, dtype in ipairs {"uint8", "float16", "float32", "int64"} do
      local t = drawn({3, 65, 17, 130}, dtype)
      for _, axes in ipairs {{1, 2, 4, 3}, {4, 3, 2, 1}, {3, 4, 1, 2}, {1, 4, 3, 2}} do
         agree(dtype .. table.concat(axes), 0, function(x) return x:permute(axes):contiguous() end, t)
      end
      agree(dtype .. " operand", 0, function(x) return x + x:t() end, drawn({600, 600}, dtype))
      agree(dtype .. " dense", 0, vk.clone, t)
   end
end)

local LINES = {{1, 300001, 1}, {3, 70000, 1}, {700, 128, 1}, {33, 1000, 1}, {5000, 3, 1}, {1, 20000, 3}, {2, 3000, 72},
   {40, 5, 333}, {1, 1, 1}}

local function for_lines(dtypes, check)
   for _, dtype in ipairs(dtypes) do
      for _, shape in ipairs(LINES) do
         vk.scope(check, ("%s [%s]"):format(dtype, table.concat(shape, ", ")), drawn(shape, dtype))
      end
   end
end

on_gpu("reductions", function()
   for_lines(support.dtypes, function(label, t)
      for _, name in ipairs {"sum", "amin", "argmax", "argmin", support.tolerance[t:dtype()] and "var" or "all"} do
         agree(label .. name, name:find "[sv]" and true or 0, function(x) return x[name](x, 2) end, t)
      end
      agree(label .. "shifted", true, function(x) return x:narrow(2, 2, x:size(2) - 1):sum(2) end, t)
      agree(label .. "transposed", 0, function(x) return x:permute(3, 2, 1):argmax(2) end, t)
   end)
   for_lines({"float32", "bfloat16"}, function(label, t)
      for _, name in ipairs {"mean", "norm", "std"} do
         agree(label .. name, true, function(x) return x[name](x, 2) end, t)
      end
      local holed = t:masked_fill(t:gt(2.5), 0 / 0)
      agree(label .. "with NaN", 0, function(x) return x:argmin(2) end, holed)
      agree(label .. "with NaN", 0, function(x) return x:amax(2) end, holed)
      agree(label .. "all -inf", 0, function(x) return x:argmax(2) end, vk.full_like(t, -1 / 0))
   end)
end)

on_gpu("running_sums", function()
   for_lines({"bool", "int32", "bfloat16", "float32"}, function(label, t)
      agree(label, true, function(x) return x:cumsum(2) end, t)
      agree(label, true, function(x) return x:permute(3, 2, 1):cumsum(2) end, t)
   end)
end)

on_gpu("softmax", function()
   for _, dtype in ipairs(support.floats) do
      for _, length in ipairs {1, 7, 32, 136, 1001, 2048, 5000, 32768, 40000} do
         local t = drawn({length < 2000 and 37 or 3, length}, dtype) * 3
         t[{1, 1}], t[{2, -1}] = -1 / 0, 0 / 0
         for _, name in ipairs {"softmax", "log_softmax"} do
            agree(("%s %s %d"):format(name, dtype, length), true, function(x) return x[name](x, -1) end, t)
         end
      end
   end
end)

on_gpu("sorting", function()
   for _, dtype in ipairs(support.dtypes) do
      for _, shape in ipairs {{60000}, {3, 9000}, {2000, 5}} do
         local t = drawn(shape, dtype)
         if support.tolerance[dtype] then t = t:masked_fill(t:gt(2), 0 / 0) * drawn(shape, "bool") end
         agree(dtype, 0, vk.argsort, t)
         agree(dtype, 0, function(x) return x:argsort {descending = true} end, t)
         agree(dtype, 0, function(x) return x:sort():searchsorted(x, {right = true}) end, t)
         agree(dtype, 0, vk.nonzero, t)
         agree(dtype, 0, function(x) return select(2, x:topk(4)) end, t)
         agree(dtype, 0, function(x) return select(2, x:reshape(-1, 200):topk(40, {largest = false})) end, t)
         agree(dtype, 0, function(x) return select(2, x:reshape(-1, 1000):topk(200)) end, t)
      end
   end
end)

on_gpu("indexing", function()
   for _, dtype in ipairs {"uint8", "bfloat16", "float32", "int64"} do
      for _, width in ipairs {1, 3, 6, 64} do
         local label, t, rows = dtype .. " " .. width, drawn({2, 50, width}, dtype), index({3000}, 50)
         rows[{{1, 1000}}] = 7
         agree(label, 0, function(x, i) return x:index_select(2, i) end, t, rows)
         agree(label, 0, function(x, i) return x:gather(2, i) end, t, index({2, 999, width}, 50):to "int32")
         local source, places = drawn({2, 3000, width}, dtype), rows:unsqueeze(2):expand(2, -1, width)
         agree(label, true, function(x, i, s) return x:index_add(2, i, s) end, t, rows, source)
         agree(label, 0, function(x, i, s) return x:scatter(2, i, s) end, t, places, source)
         agree(label, 0, function(x, i, s) return x:scatter_reduce(2, i, s, "amin", {include_self = false}) end,
            t, places, source)
      end
   end
end)

on_gpu("random_numbers", function()
   for _, dtype in ipairs(support.floats) do
      for name, tolerance in pairs {rand = 0, randn = true} do
         agree(name .. dtype, tolerance, function(x)
            vk.seed(5)
            return vk[name]({5000}, {dtype = dtype, device = x:device()})
         end, drawn({1}, dtype))
      end
   end
   agree("randint", 0, function(x)
      vk.seed(5)
      return vk.randint(math.mininteger, 12345, {5000}, {device = x:device()})
   end, drawn({1}, "int64"))
end)

on_gpu("ops_with_scratch_can_be_captured", function()
   local function formula(x, rows)
      return x:index_add(1, rows, (x:sort(-1))):cumsum(1):t():contiguous():softmax(-1):var(1)
   end
   local rows = index({600}, 3):to "cuda"
   local captured = vk.capture(formula, drawn({600, 500}, "float32"):to "cuda", rows)
   for _ = 1, 2 do
      local x = drawn({600, 500}, "float32"):to "cuda"
      lu.assertTrue(captured(x, rows):bytes() == formula(x, rows):bytes())
   end
end)

on_gpu("sums_repeat_exactly", function()
   local t, rows = drawn({300000}, "float64"):to "cuda", index({300000}, 5):to "cuda"
   local function sums()
      return t:sum():bytes() .. t:cumsum(1):bytes() .. t[{{1, 5}}]:index_add(1, rows, t):bytes()
   end
   local first = sums()
   for _ = 1, 3 do lu.assertTrue(sums() == first) end
end)

return tests
