-- Rows of numbers in text, for every format that has them. A complaint about a row names its line.
local check = require "vlakern.check"
local internal = require "vlakern.internal"

local text_table = {}

local NOT_FINITE = {nan = true, inf = true, infinity = true}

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

--- The same for chosen fields, in any order, as a tensor [rows] for each of their numbers. Other fields may hold text.
---@param text string
---@param settings table
---@param wanted table<any, integer>
---@param fail vlakern.Fail
---@return table<integer, vlakern.Tensor>
---@return vlakern.TextTable
function text_table.pick(text, settings, wanted, fail)
   local picking, columns = {pick = {}}, {}
   for key, value in pairs(settings) do picking[key] = value end
   for _, number in pairs(wanted) do picking.pick[#picking.pick + 1] = number end
   table.sort(picking.pick)
   local numbers = text_table.read(text, picking, fail)
   for place, number in ipairs(picking.pick) do columns[number] = numbers.rows:select(2, place) end
   return columns, numbers
end

--- A column that was read as float64, as int64 if it has integers that only that holds, such as nanoseconds.
---@param values vlakern.Tensor
---@param text string
---@param settings table
---@param number integer
---@return vlakern.Tensor
function text_table.exact(values, text, settings, number)
   if not values:abs():ge(2 ^ 53):any():item() then return values end
   local whole = internal.parse_numbers(text, {first = settings.first, separator = settings.separator, rows = #values,
      pick = {number}, integers = true})
   return whole and whole:flatten() or values
end

--- A line's fields, and what separates them. Spaces do only where nothing else does, since names may hold spaces.
---@param line string
---@param comments string?
---@return string[]
---@return string
function text_table.split(line, comments)
   local bare = line:gsub('"[^"]*"', "_"):gsub(("%%s[%s].*"):format(((comments or "#"):gsub(".", "%%%0"))), "")
   local separator = bare:match ";" or bare:find "%S\t" and not bare:find ",\t" and "\t" or bare:match "," or " "
   return internal.split_row(line, separator, comments or "#"), separator
end

--- The same, by the separator of a neighbouring line if that gives as many fields: a cell may hold another.
---@param line string
---@param neighbour string
---@param comments string?
---@return string[]
---@return string
---@return boolean alike
function text_table.split_like(line, neighbour, comments)
   local model, separator = text_table.split(neighbour, comments)
   local fields = internal.split_row(line, separator, comments or "#")
   if #model > 1 and #fields == #model and separator ~= " " then return fields, separator, true end
   fields, separator = text_table.split(line, comments)
   return fields, separator, #model > 1 and #fields == #model
end

---@param field string?
---@return boolean
function text_table.is_number(field)
   return field ~= nil and (tonumber(field) ~= nil or NOT_FINITE[field:lower():match "^[-+]?(.*)"] == true)
end

--- The names in a header, which may be written as a comment, follow a label, and have units in brackets.
---@param line string
---@return string[]
function text_table.names_in(line)
   line = line:gsub("\xC2\xA0", " "):match "^[ #%%/]*(.*)":gsub("^[%a ]+: ", "")
   return (text_table.split((line:gsub("%[[^%[%]]*%]", ""):gsub("%([^()]*%)", ""))))
end

--- Whether fields count 0, 1, 2 from the place `first` on, as the header does that pandas gives to unnamed columns.
---@param fields string[]
---@param first integer
---@return boolean
function text_table.counts_up(fields, first)
   for place = first, #fields do
      if fields[place] ~= tostring(place - first) then return false end
   end
   return #fields > first
end

--- The option `columns` as a list.
---@param columns any
---@return string[]?
function text_table.given_names(columns)
   if columns == nil then return nil end
   local names, seen = {}, {}
   if type(columns) == "string" then
      for name in columns:gmatch "[^%s,]+" do names[#names + 1] = name end
   elseif type(columns) == "table" then
      for i, name in ipairs(columns) do names[i] = check.type("a column's name", name, "string") end
   end
   if not names[1] then
      check.fail("columns must be names, as a list or with commas, got %s", check.describe(columns))
   end
   for _, name in ipairs(names) do
      if seen[name] then check.fail("two columns are named %s", check.describe(name)) end
      seen[name] = name ~= "_"
   end
   return names
end

--- A row has more numbers than words, or is at least shaped like its neighbour: one slip must not make it a title.
---@param line string
---@param neighbour string
---@return boolean
local function is_row(line, neighbour)
   local fields, separator, alike = text_table.split_like(line, neighbour)
   local numbers, words = 0, 0
   for field in line:match "^[^#]*":gmatch '[^%s,;"%[%]]+' do
      if text_table.is_number(field) then numbers = numbers + 1 else words = words + 1 end
   end
   if numbers == 0 or line:find "^%s*[%%/]" then return false end
   local is_numbered = text_table.counts_up(fields, 2) and not tonumber(fields[1])
      or text_table.counts_up(fields, 1) and (#fields > 3 or neighbour:find "%.")
   if is_numbered and separator ~= " " then return false end
   local has_number = text_table.is_number(fields[1])
   for _, field in ipairs(separator ~= " " and fields or {}) do has_number = has_number or tonumber(field) ~= nil end
   return numbers > words or has_number and alike
end

---@class vlakern.TextHead
---@field above string[] titles, comments and the header
---@field fields string[] of the first row
---@field separator string
---@field start vlakern.TextPlace

--- Finds where a table's rows begin.
---@param text string
---@param fail vlakern.Fail
---@return vlakern.TextHead
function text_table.find_rows(text, fail)
   text_table.refuse_error_cells(text, fail)
   local above, number = {}, 0
   for first, line, after in text:gmatch "()([^\n]*)\n?()" do
      number = number + 1
      if line:find "%w" then
         local neighbour = text:match("[^\n]+", after) or above[#above] or ""
         if is_row(line, neighbour) then
            local _, quotes = line:gsub("%s#.*", ""):gsub('"', "")
            if quotes % 2 == 1 then fail("line %d: a quote is left open", number) end
            local fields, separator = text_table.split_like(line, neighbour)
            return {above = above, fields = fields, separator = separator, start = {first = first, line = number}}
         end
         above[#above + 1] = line
      end
   end
   return fail(text:find "\0" and "it is a binary file, and text is expected" or "it holds no numbers")
end

--- What `pick` needs for the rows under a header of `width` names.
---@param head vlakern.TextHead
---@param width integer
---@return table
function text_table.under_header(head, width)
   local start = head.start
   return {first = start.first, line = start.line, separator = head.separator, columns = width, widest = width}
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
