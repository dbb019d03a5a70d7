-- A kernel's name and parameters. The types come from the compiler; the source gives only the words for messages.
local check = require "vlakern.check"

local signature = {}

-- As kernels/cuda/rtc/signature.cuh numbers them.
local ACCESSES = {[0] = "by_value", "reads", "writes"}
local KINDS = {[0] = "other", "bool", "signed", "unsigned", "real", "float16", "bfloat16"}

local INTEGERS = {[1] = "uint8", [4] = "int32", [8] = "int64"}
local REALS = {[4] = "float32", [8] = "float64"}

--- The source with a space for each comment and string.
local function code_of(source)
   local pieces, at = {}, 1
   while true do
      local first = source:find('[/"]', at)
      if not first then return table.concat(pieces) .. source:sub(at) end
      local _, last = source:find("^//[^\n]*", first)
      last = last or select(2, source:find("^/%*.-%*/", first)) or select(2, source:find('^"[^"\n]*"', first))
      pieces[#pieces + 1] = source:sub(at, first - 1) .. (last and " " or source:sub(first, first))
      at = (last or first) + 1
   end
end

--- The names of the kernels that the text declares, and each one's parameter list.
---@return string[]
---@return table<string, string>
local function declarations(source)
   local names, lists = {}, {}
   for head in code_of(source):gmatch "%f[%w_]__global__%f[^%w_]([^{;]*)" do
      local name, list = head:gsub("__[%w_]+__%s*%b()", " "):match "([%a_][%w_]*)%s*(%b())"
      if name and not lists[name] then names[#names + 1] = name end
      if name then lists[name] = list:sub(2, -2) end
   end
   return names, lists
end

--- The kernel to launch: the one that was asked for, or the source's only one.
---@param source string
---@param name string?
---@return string
function signature.kernel_name(source, name)
   if name then
      if not (name:gsub("%b<>$", ""):find "^[%a_][%w_:]*$" and name:find "^[%w_:<>, -]*$") then
         check.fail("name must be a kernel's C++ name, such as 'scale' or 'scale<float, 4>', got %s",
            check.describe(name))
      end
      return name
   end
   local names = declarations(source)
   if #names == 0 then check.fail("source must be CUDA text that defines a __global__ function") end
   if #names > 1 then
      check.fail("the source has several kernels (%s); choose one with the option name", table.concat(names, ", "))
   end
   return names[1]
end

--- The C++ name whose symbol lists the kernel's parameters.
---@param name string
---@return string
function signature.probe(name) return ("vlakern::describe<decltype(&%s)>::name"):format(name) end

--- Each parameter's name and type as they are written.
local function written_parameters(source, name)
   local list = select(2, declarations(source))[name:gsub("%b<>$", ""):match "[%w_]*$"] or ""
   local written = {}
   for text in (list:gsub("%b<>", ""):gsub("%b()", ""):gsub("__%l[%l_]+__", "") .. ","):gmatch "([^,]*)," do
      local plain, arrays = text:gsub("=.*", ""):gsub("%b[]", "")
      local declared, word = plain:match "^%s*(.-)%s*%f[%w_]([%w_]+)%s*$"
      local named = declared and declared ~= "" and declared ~= "const" and declared ~= "unsigned"
      written[#written + 1] = named and {
         name = word, declared = declared:gsub("%s+", " "):gsub(" %*", "*") .. ("[]"):rep(arrays),
      } or {}
   end
   return written
end

local function dtype_of(kind, bytes)
   if kind == "signed" or kind == "unsigned" then return INTEGERS[bytes] end
   if kind == "real" then return REALS[bytes] end
   return kind ~= "other" and kind or nil
end

--- A parameter as the runtime takes it.
---@param code integer
local function decode(code)
   local access, kind, bytes = ACCESSES[code // 100000], KINDS[code // 10000 % 10], code // 1000 % 10
   local parameter = {access = access, dtype = dtype_of(kind, bytes), alignment = code % 1000}
   if access == "by_value" and (kind == "signed" or kind == "unsigned") then
      local bits = math.min(kind == "signed" and 8 * bytes - 1 or 8 * bytes, 63)
      parameter.dtype, parameter.most = "int64", (1 << bits) - 1
      parameter.least = kind == "signed" and -1 << bits or 0
   end
   return parameter, access ~= "by_value" or not (kind == "other" or kind:find "float16")
end

--- The kernel's parameters, from the symbol of its probe.
---@param source string
---@param name string
---@param symbol string
---@return {name: string, declared: string, access: string, dtype: string?}[]
function signature.parameters(source, name, symbol)
   local codes, parameters, written = {}, {}, written_parameters(source, name)
   for code in symbol:gmatch "Li(%d+)E" do codes[#codes + 1] = math.tointeger(code) end
   for i, code in ipairs(codes) do
      local parameter, can_be_passed = decode(code)
      local words = #written == #codes and written[i] or {}
      parameter.name = words.name or ("parameter %d"):format(i)
      parameter.declared = words.declared or (parameter.access == "by_value" and "as a number" or "as a pointer")
      if not can_be_passed then
         check.fail("%s: %s must be a pointer, a bool, an integer, a float or a double%s", name,
            parameter.name, words.declared and ", got " .. words.declared or "")
      end
      parameters[i] = parameter
   end
   return parameters
end

return signature
