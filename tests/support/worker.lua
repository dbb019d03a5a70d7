-- Runs one test file under LuaUnit. Each test is logged as it starts and ends, so the log of a crash names it.
local shell = require "tests.support.shell"

local worker = {}

local ENTRY = "<s4s4s4"

local function logging_output(lu, log)
   local output = setmetatable({}, {__index = lu.genericOutput})
   function output.new(runner)
      return setmetatable(lu.genericOutput.new(runner), {__index = output})
   end
   function output.startTest(_, name) log("started", name) end
   function output.endTest(_, node)
      if node:isSuccess() then
         log("passed", node.testName)
      elseif node:isSkipped() then
         log("skipped", node.testName, node.msg:match "skip: (.*)" or node.msg)
      else
         log("failed", node.testName, node.msg .. "\n" .. node.stackTrace:gsub("\n[^\n]*luaunit.*", ""))
      end
   end
   return output
end

local function tests_in(file)
   local tests = dofile(file)
   assert(type(tests) == "table" and next(tests), "the file must return its table of tests")
   if file:match "^tests/ops/" then return require("tests.support.record_driver").tests(tests) end
   for name in pairs(tests) do
      assert(name:match "^test" or name == "setUp" or name == "tearDown", name .. " would not run: name it test_...")
   end
   return tests
end

function worker.run(file, only, log_path)
   local log_file = assert(io.open(log_path, "wb"))
   local function log(outcome, name, message)
      assert(log_file:write(ENTRY:pack(outcome, name:gsub("^suite%.", ""), message or ""))):flush()
   end
   log("started", "loading the file")
   local lu, vk = require "luaunit", require "vlakern"
   local start = vk.clock()
   local tests = tests_in(file)
   for name in pairs(tests) do
      if only and name:match "^test" and not name:find(only, 1, true) then tests[name] = nil end
   end
   local runner = lu.LuaUnit.new()
   runner.outputType = logging_output(lu, log)
   runner:runSuiteByInstances({{"suite", tests}}, "--quiet")
   require("tests.support").remove_temporary_files()
   log("finished", tostring(vk.clock() - start))
end

-- The list of {outcome, name, message} in a log, and the seconds taken. `status` is the worker's exit status.
function worker.results(log_path, status)
   local log, position = shell.read(log_path) or "", 1
   local results, running, seconds = {}, "starting", nil
   while position <= #log do
      local outcome, name, message
      outcome, name, message, position = ENTRY:unpack(log, position)
      if outcome == "started" then
         running = name
      elseif outcome == "finished" then
         running, seconds = "closing the Lua state", tonumber(name)
      else
         results[#results + 1] = {outcome = outcome, name = name, message = message}
      end
   end
   if status ~= 0 or not seconds then
      local message = status == 124 and "timed out" or ("the process ended with status %s"):format(status)
      results[#results + 1] = {outcome = "failed", name = running, message = message}
   end
   return results, seconds or 0
end

return worker
