-- Rows of numbers in text, for every format that has them. A complaint about a row names its line.
local internal = require "vlakern.internal"

local text_table = {}

---@class vlakern.TextPlace
---@field first integer a byte
---@field line integer

---@class vlakern.TextTable
---@field rows vlakern.Tensor float64, on the CPU
---@field after vlakern.TextPlace
---@field refuse fun(bad: vlakern.Tensor, reason: string|fun(row: integer): string) fails at the first marked row

--- `settings` are those of `parse_numbers`, in core/numbers.c.
---@param text string
---@param settings table
---@param fail vlakern.Fail
---@return vlakern.TextTable
function text_table.read(text, settings, fail)
   local rows, first, line = internal.parse_numbers(text, settings)
   if not rows then fail("%s", first) end
   return {rows = rows, after = {first = first, line = line}, refuse = function(bad, reason)
      if not bad:any():item() then return end
      settings.rows = bad:to "uint8":argmax():item()
      fail("line %d: %s", select(3, internal.parse_numbers(text, settings)) - 1,
         type(reason) == "function" and reason(settings.rows) or reason)
   end}
end

--- Whether the first row has a field that is no number.
---@param text string
---@param settings table
---@return boolean
function text_table.starts_with_words(text, settings)
   local one_row = {first = settings.first, comments = settings.comments, rows = 1}
   local rows, _, met_word = internal.parse_numbers(text, one_row)
   return not rows and met_word
end

local ERROR_CELLS = {["N/A"] = true, ["REF!"] = true, ["VALUE!"] = true, ["DIV/0!"] = true, ["NAME?"] = true,
   ["NUM!"] = true, ["NULL!"] = true}

--- A spreadsheet's errors start with "#", so a reader would take them for comments and drop their rows.
---@param text string
---@param fail vlakern.Fail
function text_table.refuse_error_cells(text, fail)
   local position = text:find("#", 1, true)
   while position do
      local cell = text:match("^[%u/0]*[!?]?", position + 1)
      if ERROR_CELLS[cell] then
         fail("line %d: '#%s' is a spreadsheet's error, and not a number",
            select(2, text:sub(1, position):gsub("\n", "")) + 1, cell)
      end
      position = text:find("#", text:find("\n", position, true) or #text + 1, true)
   end
end

return text_table
