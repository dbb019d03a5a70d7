-- Turns the records of a file in tests/ops/ into tests. docs/testing.md describes a record.
local lu = require "luaunit"
local vk = require "vlakern"
local abuse = require "tests.support.abuse"
local array = require "tests.support.array"
local catalog = require "vlakern.repl.catalog"
local record = require "tests.support.record"
local support = require "tests.support"

local driver = {}

local FIELDS = {cases = true, reference = true, dtypes = true, result = true, tolerance = true, misuses = true,
   call = true, writes = true, valid = true, covered_by = true}
-- The layouts of a group hold the same values, and share one answer.
local LAYOUTS = {{"contiguous", "transposed", "offset"}, {"broadcast"}}

local function by_type(setting, dtype)
   if type(setting) == "function" then return setting(dtype) end
   if type(setting) == "table" then return setting[dtype] end
   return setting
end

local function dtypes_of(op, case)
   return case.dtypes or op.dtypes or support.dtypes
end

local function compare(got, expected, wanted, label)
   if vk.is_tensor(got) then
      lu.assertEquals(got:dtype(), wanted.dtype, label .. ": the result's type")
      lu.assertEquals(got:device(), wanted.device, label .. ": the result's device")
      support.assert_close(got, expected, wanted.tolerance, label)
   elseif type(got) == "table" and vk.is_tensor(got[1]) then
      lu.assertEquals(#got, #expected, label .. ": the number of tensors")
      for i, part in ipairs(got) do compare(part, expected[i], wanted, label .. ", tensor " .. i) end
   else
      lu.assertFalse(array.is(expected), label .. ": the result is not a tensor")
      lu.assertEquals(type(got) == "table" and {table.unpack(got)} or got, expected, label)
   end
end

local function check_layout(op, fn, case, run, layout)
   local label = ("%s, %s"):format(run.label, layout)
   local arguments, made = record.placed(run.plain, run.device, layout)
   for _, input in ipairs(made) do
      input.bytes = input.whole:bytes()
      input.before = op.writes and input.tensor == arguments[1] and input.tensor:clone()
   end
   local results = table.pack(pcall(fn, record.unpack(arguments)))
   if not results[1] then error(("%s: %s"):format(label, results[2]), 0) end
   lu.assertEquals(results.n - 1, run.expected.n, label .. ": the number of results")
   local dtypes = {by_type(case.result or op.result, run.dtype)}
   for i = 1, run.expected.n do
      compare(results[i + 1], run.expected[i], {dtype = dtypes[i] or run.dtype, device = run.device,
         tolerance = by_type(case.tolerance or op.tolerance, run.dtype)}, label)
   end
   if op.writes then lu.assertTrue(results[2] == arguments[1], label .. ": it must return its first argument") end
   for i, input in ipairs(made) do
      if input.before then input.tensor:copy_(input.before) end
      lu.assertTrue(input.whole:bytes() == input.bytes, ("%s: input %d or its border was written"):format(label, i))
   end
end

local function check_case(op, fn, number, dtype, device)
   local case = op.cases[number]
   for _, layouts in ipairs(#record.inputs_in(case) > 0 and LAYOUTS or {{"contiguous"}}) do
      math.randomseed(number)
      local plain = record.plain(case, dtype, device, layouts[1] == "broadcast", op.writes and case[1])
      local stored = case.expect_each or case.expect ~= nil and {case.expect}
      local expected = stored and table.pack(table.unpack(stored)) or table.pack(op.reference(record.unpack(plain)))
      local run = {plain = plain, expected = expected, dtype = dtype, device = device,
         label = ("case %d, %s"):format(number, dtype)}
      for _, layout in ipairs(layouts) do check_layout(op, fn, case, run, layout) end
   end
end

local function check_cases(op, fn, device)
   for number, case in ipairs(op.cases) do
      for _, dtype in ipairs(dtypes_of(op, case)) do vk.scope(check_case, op, fn, number, dtype, device) end
   end
end

local function arguments_of(op, case, device)
   return (record.placed(record.plain(case, dtypes_of(op, case)[1], device), device, "contiguous"))
end

local function check_misuses(op, fn, device)
   for number, misuse in ipairs(op.misuses) do
      local arguments = arguments_of(op, misuse, device)
      local succeeded, message = pcall(function()
         fn(record.unpack(arguments))
         vk.synchronize()
      end)
      local label = ("misuse %d"):format(number)
      lu.assertFalse(succeeded, label .. " raised no error")
      lu.assertStrContains(message, misuse.raises, false, label)
      lu.assertStrMatches(message, "[^:]*tests/[%w_/]+%.lua:%d+: vlakern%.[%w_.]+: .+", nil, nil, label)
   end
end

local function check_form(name, op)
   for field in pairs(op) do assert(FIELDS[field], ("%s: a record has no field '%s'"):format(name, field)) end
   if op.covered_by then
      local text = assert(support.read(op.covered_by), ("%s: there is no %s"):format(name, op.covered_by))
      assert(text:find(name:match "[^.]*$", 1, true), ("%s does not mention %s"):format(op.covered_by, name))
      return
   end
   assert(op.cases and op.cases[1] and op.misuses and op.misuses[1], name .. " needs cases and misuses, or covered_by")
   local inputs, has_empty = record.inputs_in {op.cases, op.misuses}, false
   for _, input in ipairs(inputs) do has_empty = has_empty or array.count(input) == 0 end
   assert(has_empty or #record.inputs_in(op.cases) == 0, name .. " needs a case or a misuse with an empty input")
end

function driver.tests(records)
   local tests, exports = {}, catalog.exports()
   for name, op in pairs(records) do
      local exported = exports[name] or debug.getregistry()["vlakern.Tensor"][name]
      assert(exported, name .. " has a record, but is not exported")
      check_form(name, op)
      local function add(kind, check)
         support.on_devices(tests, name:gsub("%.", "_") .. "_" .. kind, function(device)
            support.assert_no_leak(check, op, op.call or exported, device)
         end)
      end
      if op.cases then add("answers", check_cases) end
      if op.misuses then add("misuses", check_misuses) end
      add("wrong_arguments", function(_, _, device)
         local first_case = op.cases and not op.call and arguments_of(op, op.cases[1], device)
         abuse.run(name, exported, op.valid and {op.valid(device)} or first_case or {}, device)
      end)
   end
   return tests
end

return driver
