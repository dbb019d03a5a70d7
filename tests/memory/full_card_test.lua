-- A GPU with no memory left. Each test is a new process, in which CUDA has yet to load cuBLAS and the kernels.
local lu = require "luaunit"
local support = require "tests.support"

local tests = {}

-- What each job in full_card.lua ended with: "done", or its error.
local function outcomes(filling)
   support.need_gpu()
   if os.getenv "VLAKERN_FILL_GPU" ~= "1" then support.skip "VLAKERN_FILL_GPU is not 1" end
   local text = support.output {support.lua, "tests/memory/full_card.lua", filling,
      env = {LUA_PATH = package.path, LUA_CPATH = package.cpath, VLAKERN_DEVICE = "cuda"}}
   print(text)
   local found = {}
   for job, outcome in text:gmatch "(%S+)\t([^\n]*)" do found[job] = outcome end
   return found
end

function tests.test_live_tensors_give_an_error_and_the_gpu_works_once_they_go()
   local found = outcomes "live"
   for _, outcome in pairs(found) do
      if outcome ~= "done" then
         lu.assertStrMatches(outcome, ".*vlakern%.[%w_.]+: out of memory on cuda: .* live, .*")
      end
   end
   lu.assertStrContains(found.large_result, "1 GiB needed")
end

for _, filling in ipairs {"unreachable", "freed"} do
   tests["test_" .. filling .. "_tensors_make_room"] = function()
      local found = outcomes(filling)
      lu.assertEquals(found.first_product, "done")
      for job, outcome in pairs(found) do lu.assertEquals(outcome, "done", job) end
   end
end

return tests
