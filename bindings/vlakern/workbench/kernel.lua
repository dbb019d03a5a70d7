-- vk.kernel.
local vk = require "vlakern.core" ---@class vlakern
local check = require "vlakern.check"
local compiler = require "vlakern.workbench.compiler"
local files = require "vlakern.formats.files"
local internal = require "vlakern.internal"
local signature = require "vlakern.workbench.signature"

--- Where the source begins in the file of a function on the stack, if it stands there as it is.
---@return string? file
---@return integer? lines_before
local function place_of(source)
   for level = 2, 12 do
      local frame = debug.getinfo(level, "S")
      local path = frame and frame.source:match "^@(.*)"
      local readable, text = false, ""
      if path then readable, text = pcall(files.read_text, path) end
      local start = readable and text:find(source, 1, true)
      if start then return frame.short_src, select(2, text:sub(1, start - 1):gsub("\n", "")) end
   end
end

local function raise_compile_errors(source, name, log)
   local file, lines_before = place_of(source)
   log = log:gsub("%f[%w_]source%((%d+)%):", function(line)
      return file and ("%s:%d:"):format(file, lines_before + tonumber(line)) or ("line %s:"):format(line)
   end)
   -- NVRTC looks for the kernel in text of its own after the source, and the errors there say no more than this.
   local own, lookup = log:match "^(.-)(__nv_name_map.*)$"
   if lookup and not own:find "error" then
      check.fail("the source has no kernel %s: %s (a template needs its arguments, as in 'scale<float>')",
         name, lookup:match "error: ([^\n]*)")
   end
   check.fail("%s did not compile:\n%s", name, ((own or log):gsub("\n%d+ errors? detected.*", ""):gsub("%s+$", "")))
end

local function check_text(name, text)
   if check.type(name, text, "string"):find "\0" then
      check.fail("%s must not hold a NUL byte; UTF-16 text must be saved as UTF-8", name)
   end
   return text
end

local function launcher(name, program, parameters)
   local names, outputs = {}, {}
   for i, parameter in ipairs(parameters) do
      names[i] = ("%s: %s"):format(name, parameter.name)
      if parameter.access == "writes" then outputs[#outputs + 1] = i end
   end
   return check.named("vlakern.kernel", function(...)
      local arguments = table.pack(...)
      if arguments.n ~= #names + 1 or type(arguments[arguments.n]) ~= "table" then
         local wanted = {}
         for i, parameter in ipairs(parameters) do wanted[i] = parameter.name .. ", " end
         check.fail("%s must be called as (%s{threads = n}), got %d arguments, the last %s", name,
            table.concat(wanted), arguments.n, check.describe(arguments[arguments.n]))
      end
      internal.launch(program, names, arguments)
      for i, position in ipairs(outputs) do arguments[i] = arguments[position] end
      return table.unpack(arguments, 1, #outputs)
   end)
end

--- Compiles CUDA source, or finds it in the cache on disk, and returns a function that launches its `__global__`
--- function. That takes a contiguous tensor for each pointer, a number for each other parameter, and then options:
--- `threads` (at least so many) or `grid`, and `block` (256), `shared` and `flops`. It returns the tensors that it
--- may have written: those of the pointers that are not `const`.
--- ```lua cuda
--- local scale = vk.kernel [[
--- __global__ void scale(float *out, const float *x, float factor, int count) {
---    int i = blockIdx.x * blockDim.x + threadIdx.x;
---    if (i < count) out[i] = factor * x[i];
--- }]]
--- print(scale(vk.empty {5}, vk.ones {5}, 2.5, 5, {threads = 5}))
--- ```
---@param source string
---@param options {name: string?, flags: string[]?}? which kernel, such as "scale<float>", and options for NVRTC
---@return function
function vk.kernel(source, options)
   -- As editors save it, or as it is copied from a web page, with no-break spaces.
   source = check_text("source", source):gsub("^\xEF\xBB\xBF", ""):gsub("\r\n?", "\n"):gsub("\u{A0}", " ")
   options = check.options(options, {name = "string", flags = "table"})
   local name, flags = signature.kernel_name(source, options.name), {}
   for key, flag in pairs(options.flags or {}) do
      if math.type(key) ~= "integer" or key < 1 or key > #options.flags then
         check.fail("flags must be a list, such as {'-DWIDTH=4'}, got the key %s", check.describe(key))
      end
      flags[key] = check_text("each flag", flag)
   end
   local launch, log = compiler.build(source, flags, {name, signature.probe(name)}, function(code)
      local parameters = signature.parameters(source, name, code.symbols[2])
      return launcher(name, internal.new_program(name, code.image, code.symbols[1], parameters), parameters)
   end)
   if not launch then raise_compile_errors(source, name, log) end
   return launch --[[@as function]]
end
