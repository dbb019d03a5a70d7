local support = require "tests.support"

local machines = {}

function machines.need_program(name)
   if support.run {"sh", "-c", 'command -v "$0"', name}.status ~= 0 then support.skip(name .. " is not installed") end
end

-- The toolkit's major version.
function machines.need_cuda()
   local _, cuda = require("vlakern.internal").build()
   return cuda and tonumber(cuda:match "%d+") or support.skip "this build has no CUDA"
end

function machines.library(path, ...)
   support.output {"cc", "-shared", "-fPIC", "-o", path, ...}
   return path
end

-- An environment in which the library at `path` is found first.
function machines.finding(path)
   local others = os.getenv "LD_LIBRARY_PATH"
   return {LD_LIBRARY_PATH = path:match "^(.*)/" .. (others and ":" .. others or ""), VLAKERN_DEVICE = false}
end

function machines.with_driver(...)
   return machines.finding(machines.library(support.temporary_folder() .. "/libcuda.so.1",
      "tests/machines/mock_driver.c", ...))
end

return machines
