-- vk.fuse.
local vk = require "vlakern.core" ---@class vlakern
local check = require "vlakern.check"
local common = require "vlakern.workbench.common"
local compiler = require "vlakern.workbench.compiler"
local internal = require "vlakern.internal"

-- A product and a sum are rounded apart, as they are in two ops.
local FLAGS = {"--fmad=false"}

local function compile(source)
   local program, log = compiler.build(source, FLAGS, {}, function(code)
      return internal.new_program("fuse", code.image, "fused", {})
   end)
   return program or check.fail("its kernel did not compile:\n%s", log)
end

--- Returns a function that gives what `fn` gives, with its elementwise ops as one CUDA kernel; on the CPU they simply
--- run. `fn` may broadcast, convert types, take views of its inputs, and `stack` its results. Any other op raises.
--- It runs at every call, so shapes, numbers and upvalues may change.
--- ```lua
--- local gated = vk.fuse(function(x, gate, bias) return (x + bias):relu() * gate:sigmoid() end)
--- print(gated(vk.randn {2, 4}, vk.randn {2, 4}, vk.randn {4}))
--- ```
---@param fn function
---@return function
function vk.fuse(fn)
   check.type("fn", fn, "callable")
   local fuser = internal.new_fuser()
   return check.named("vlakern.fuse", function(...)
      local arguments, results = table.pack(...), {}
      -- It runs a second time if memory runs out.
      local function body()
         results = table.pack(vk.scope(check.call_back, fn, table.unpack(arguments, 1, arguments.n)))
      end
      common.conclude("fuse", internal.run_fused(body, fuser, compile))
      return table.unpack(results, 1, results.n)
   end)
end
