-- What the commands share: their options, one-line errors, and a progress bar.
local argparse = require "argparse"
local vk = require "vlakern"
local check = require "vlakern.check"
local files = require "vlakern.formats.files"
local internal = require "vlakern.internal"
local notes = require "vlakern.formats.notes"

local command = {}

local FLOAT_TYPES = {"float32", "bfloat16", "float16", "float64"}
local BAR_WIDTH = 30

local bar_is_showing = false

local function clear_bar()
   if bar_is_showing then io.stderr:write "\r\27[K" end
   bar_is_showing = false
end

--- Stops the command with a message.
command.fail = check.fail

---@param count integer
---@param noun string
---@return string
function command.counted(count, noun) return ("%d %s%s"):format(count, noun, count == 1 and "" or "s") end

--- Prints a line with its label in a column, at once.
---@param label string
---@param format string
---@param ... any
function command.report(label, format, ...)
   clear_bar()
   print(("%-10s %s"):format(label, format:format(...)))
   io.stdout:flush()
end

--- A converter for argparse: a whole number of at least `least`.
---@param least integer
---@return fun(text: string): integer?, string?
function command.integer(least)
   return function(text)
      local value = math.tointeger(tonumber(text))
      if value and value >= least then return value end
      return nil, ("needs a whole number of at least %d, got '%s'"):format(least, text)
   end
end

--- Finds the mistakes in --out before the work: it cannot be written, or it is a file that one of these options reads.
---@param options table
---@param ... string
function command.check_out(options, ...)
   if not options.out then return end
   for _, name in ipairs {...} do
      if options[name] and files.same(options.out, options[name]) then
         command.fail("--out would overwrite --%s", name)
      end
   end
   files.check_writable(options.out)
end

--- Names what a file holds besides the values in `used`.
---@param path string
---@param values table<string, any>
---@param used string[]
function command.pass_over(path, values, used)
   local wanted, others = {}, {}
   for _, name in ipairs(used) do wanted[name] = true end
   for name in pairs(values) do others[#others + 1] = not wanted[name] and name or nil end
   table.sort(others)
   if others[1] then print(("not used: %s: %s"):format(path, notes.list(others))) end
end

--- A bar on stderr, where that is a terminal. Call the result with the steps done and their total; the last step
--- removes the bar.
---@param label string
---@return fun(done: integer, total: integer)
function command.progress(label)
   if not internal.stderr_is_terminal() then return function() end end
   local start = vk.clock()
   return function(done, total)
      if done >= total then return clear_bar() end
      -- Work on the GPU is only queued: without the wait, the bar would run ahead of it.
      vk.synchronize()
      local filled = BAR_WIDTH * done // total
      local left = done > 0 and (", %.0f s left"):format((vk.clock() - start) * (total - done) / done) or ""
      io.stderr:write(("\r%s [%s%s] %d/%d%s\27[K"):format(label, ("#"):rep(filled), ("."):rep(BAR_WIDTH - filled), done,
         total, left))
      bar_is_showing = true
   end
end

--- argparse does not say which option a converter refused.
---@param parser table
local function name_options_in_errors(parser)
   for _, option in ipairs(parser._options) do
      local convert = option._convert
      if type(convert) == "function" then
         option:convert(function(text)
            local value, reason = convert(text)
            return value, ("%s %s"):format(option._name, reason or ("cannot be '%s'"):format(text))
         end)
      end
   end
end

--- argparse 0.6 has no `choices`, so its options' class is given one.
local function supply_choices()
   local class = getmetatable(argparse():option "--any")
   class.choices = class.choices or function(option, choices)
      return option:argname("{" .. table.concat(choices, ",") .. "}"):convert(function(text)
         for _, choice in ipairs(choices) do
            if text == choice then return text end
         end
         return nil, ("must be one of '%s'"):format(table.concat(choices, "', '"))
      end)
   end
end

--- argparse takes a negative number for an option, unless "=" joins it to its own.
---@param words string[]
---@return string[]
local function join_negative_values(words)
   local joined = {}
   for _, word in ipairs(words) do
      if word:find "^%-[%d.]" and (joined[#joined] or ""):find "^%-%-[^=]+$" then
         joined[#joined] = joined[#joined] .. "=" .. word
      else
         joined[#joined + 1] = word
      end
   end
   return joined
end

---@class vlakern.CommandSpec
---@field name string
---@field description string
---@field epilog string? ends the help
---@field options fun(parser: table)? adds the command's own options to an argparse parser
---@field dtype table<string, string>|false? the default by device (else bfloat16 on CUDA and float32 on the CPU), or
--- false where the command chooses it
---@field types string[]? what --dtype may be, where that is not every floating type
---@field prepare fun(options: table)? is given the parsed options before the device is opened
---@field run fun(options: table) is given the parsed options, with `device` and `dtype` filled in

---@param spec vlakern.CommandSpec
---@return table
local function parse(spec)
   local dtypes = spec.dtype == nil and {cuda = "bfloat16", cpu = "float32"} or spec.dtype
   supply_choices()
   local parser = argparse(spec.name, spec.description, spec.epilog):help_max_width(100):usage_max_width(100)
   function parser.error(_, message) command.fail("%s (see --help)", message) end
   if spec.options then spec.options(parser) end
   parser:option("--device", "cpu, cuda or cuda:N (default: cuda where there is a GPU)."):argname "NAME"
   local default = dtypes and (" (default: %s on CUDA, %s on the CPU)"):format(dtypes.cuda, dtypes.cpu) or ""
   local types = spec.types or FLOAT_TYPES
   parser:option("--dtype", table.concat(types, ", ") .. default .. "."):choices(types):argname "TYPE"
   name_options_in_errors(parser)

   local options = parser:parse(join_negative_values(arg))
   if spec.prepare then spec.prepare(options) end
   options.device = check.device(options.device)
   options.dtype = options.dtype or dtypes and dtypes[options.device] or nil
   -- A missing GPU is told before any file is read.
   vk.device_name(options.device)
   return options
end

--- Parses `arg` and runs the command. Any error ends the process with one line on stderr, or with its
--- traceback where VLAKERN_TRACEBACK is set.
---@param spec vlakern.CommandSpec
function command.main(spec)
   internal.guard_output(spec.name)
   local succeeded, message = xpcall(function()
      vk.on_note(function(text, kind)
         clear_bar()
         if kind == "assumed" then return print("assumed: " .. text) end
         io.stderr:write(spec.name, ": warning: ", text, "\n")
      end)
      spec.run(parse(spec))
      vk.synchronize()
      assert(io.stdout:flush())
   end, function(raised)
      if os.getenv "VLAKERN_TRACEBACK" then return debug.traceback(tostring(raised), 2) end
      -- The user wrote neither the line nor the call that the message starts with.
      return (check.reason(raised):gsub("%s*\n%s*", " "))
   end)
   clear_bar()
   if succeeded then return end
   io.stdout:flush()
   io.stderr:write(spec.name, ": ", message, "\n")
   os.exit(message == "interrupted!" and 130 or 1)
end

return command
