-- What the test files share. See docs/testing.md.
local lu = require "luaunit"
local vk = require "vlakern"
local array = require "tests.support.array"
local shell = require "tests.support.shell"

local support = {read = shell.read, write = shell.write, run = shell.run, output = shell.output, lua = shell.lua}

-- The build folder under test.
support.build = package.searchpath("vlakern.core", package.cpath):match "^(.*)/vlakern/"

support.floats = {"float32", "bfloat16", "float16", "float64"}
support.integers = {"int64", "int32", "uint8"}
support.numbers = {"float32", "bfloat16", "float16", "float64", "int64", "int32", "uint8"}
support.dtypes = {"float32", "bfloat16", "float16", "float64", "int64", "int32", "uint8", "bool"}
support.tolerance = {float64 = 1e-12, float32 = 1e-5, float16 = 2e-3, bfloat16 = 1.5e-2}

-- Devices

function support.skip(reason)
   lu.skip("skip: " .. reason)
end

function support.need_gpu()
   if not vk.devices()[2] then support.skip "no GPU" end
end

-- Adds test_<name>_cpu and test_<name>_cuda, which call `test(device)`.
function support.on_devices(tests, name, test)
   assert(not tests["test_" .. name .. "_cpu"], "two tests are named " .. name)
   tests["test_" .. name .. "_cpu"] = function() test "cpu" end
   tests["test_" .. name .. "_cuda"] = function()
      support.need_gpu()
      test "cuda"
      vk.synchronize()
   end
end

-- Comparisons. Each takes tensors, nested tables, numbers or arrays.

local function fail(label, format, ...)
   error((label and label .. ": " or "") .. format:format(...), 3)
end

local function shape_text(shape)
   return "[" .. table.concat(shape, ", ") .. "]"
end

local function position_text(shape, n)
   local index, rest = {}, n - 1
   for axis = #shape, 1, -1 do index[axis], rest = rest % shape[axis] + 1, rest // shape[axis] end
   return shape_text(index)
end

local function paired(actual, expected, label)
   actual, expected = array.of(actual), array.of(expected)
   if shape_text(actual.shape) ~= shape_text(expected.shape) then
      fail(label, "the shape is %s, expected %s", shape_text(actual.shape), shape_text(expected.shape))
   end
   return actual, expected
end

-- Each element is within tolerance * (1 + |expected|); the default is that of `actual`'s type, and 0 for integers.
-- An infinity matches only itself, and NaN nothing.
function support.assert_close(actual, expected, tolerance, label)
   actual, expected = paired(actual, expected, label)
   tolerance = tolerance or support.tolerance[actual.dtype or "float64"] or 0
   for n, wanted in ipairs(expected.values) do
      local got = actual.values[n]
      local bound = tolerance * (1 + math.abs(wanted + 0.0))
      local near = bound > 0 and bound < math.huge and math.abs(got + 0.0 - wanted) <= bound
      if not (got == wanted or near) then
         fail(label, "element %s is %s, expected %s (tolerance %g)", position_text(actual.shape, n), got, wanted,
            tolerance)
      end
   end
end

function support.assert_equal(actual, expected, label)
   support.assert_close(actual, expected, 0, label)
end

-- |actual - expected| / |expected|, in the Euclidean norm.
function support.relative_error(actual, expected, label)
   actual, expected = paired(actual, expected, label)
   local difference, size = 0, 0
   for n, wanted in ipairs(expected.values) do
      difference, size = difference + (actual.values[n] - wanted) ^ 2, size + wanted ^ 2
   end
   return difference == 0 and 0 or math.sqrt(difference / size)
end

function support.assert_within(actual, expected, bound, label)
   local found = support.relative_error(actual, expected, label)
   local within = found <= bound
   if not within then fail(label, "the relative error is %g, above %g", found, bound) end
end

-- Errors and memory

-- `fn(...)` raises a message that holds `text`, which is not a pattern. Returns the message.
function support.assert_raises(text, fn, ...)
   local succeeded, message = pcall(fn, ...)
   if succeeded then fail(nil, "no error, expected one with '%s'", text) end
   if not tostring(message):find(text, 1, true) then fail(nil, "the error is '%s', expected '%s'", message, text) end
   return message
end

-- The bytes in reachable tensors, on every device.
function support.live_bytes()
   -- What a finalizer lets go of goes in the second cycle.
   collectgarbage()
   collectgarbage()
   local bytes = 0
   for _, device in ipairs(vk.devices()) do bytes = bytes + vk.memory.stats {device = device}.live end
   return bytes
end

function support.assert_no_leak(fn, ...)
   local before = support.live_bytes()
   fn(...)
   local leaked = support.live_bytes() - before
   if leaked > 0 then fail(nil, "%d bytes of tensors leaked", leaked) end
end

-- Files and commands

-- A path under VLAKERN_CASES. The test is skipped where that is not set.
function support.case(name)
   local folder = os.getenv "VLAKERN_CASES"
   if not folder or folder == "" then support.skip "VLAKERN_CASES is not set" end
   return folder .. "/" .. name
end

local temporary_root, folders_made = nil, 0

-- A new, empty folder, which is removed when the file's tests end.
function support.temporary_folder()
   temporary_root = temporary_root or shell.output {"mktemp", "-d"}:gsub("\n$", "")
   folders_made = folders_made + 1
   local folder = temporary_root .. "/" .. folders_made
   shell.output {"mkdir", folder}
   return folder
end

-- A new path that ends in `name`; with `bytes`, the file is written.
function support.temporary(name, bytes)
   local path = support.temporary_folder() .. "/" .. name
   return bytes and shell.write(path, bytes) or path
end

function support.remove_temporary_files()
   if temporary_root then shell.output {"rm", "-rf", temporary_root} end
end

-- Runs scripts/<name>.lua as a user would: with no Lua paths set.
function support.command(name, ...)
   return shell.run {env = {LUA_PATH = false, LUA_CPATH = false}, shell.lua, "scripts/" .. name .. ".lua", ...}
end

-- Runs Lua source in a new process that can require vlakern. `settings` may have `env`, `cwd` and `stdin`.
function support.script(source, settings)
   settings = settings or {}
   local env = {LUA_PATH = package.path, LUA_CPATH = package.cpath}
   for name, value in pairs(settings.env or {}) do env[name] = value end
   return shell.run {shell.lua, support.temporary("script.lua", source), env = env, cwd = settings.cwd,
      stdin = settings.stdin}
end

-- The readers' notes during `fn(...)`, each as a line "kind: text", and then its results.
function support.notes(fn, ...)
   local lines = {}
   local previous = vk.on_note(function(text, kind) lines[#lines + 1] = ("%s: %s\n"):format(kind, text) end)
   local _ <close> = setmetatable({}, {__close = function() vk.on_note(previous) end})
   local results = table.pack(fn(...))
   return table.concat(lines), table.unpack(results, 1, results.n)
end

-- The result of a command is a failure, told in one line that holds `text`.
function support.assert_refused(result, text)
   local one_line = result.stderr:match "^[^\n]+\n$"
   if result.status == 0 or result.status >= 128 or not (one_line and one_line:find(text, 1, true)) then
      fail(nil, "expected a failure and one line with '%s', got status %d and '%s'", text, result.status, result.stderr)
   end
end

return support
