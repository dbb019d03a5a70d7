-- vk.graph.read_features.
local vk = require "vlakern.core" ---@class vlakern
local axes = require "vlakern.formats.axes"
local check = require "vlakern.check"
local files = require "vlakern.formats.files"
local internal = require "vlakern.internal"
local notes = require "vlakern.formats.notes"
local text_table = require "vlakern.formats.text_table"

local NODE_COLUMNS = {[""] = true, unnamed0 = true, index = true, id = true, node = true, nodeid = true, name = true}

--- Each row's field in one column.
---@param text string
---@param head vlakern.TextHead
---@param column integer
---@return string[]
local function labels_in(text, head, column)
   local labels = {}
   for line in text:gmatch("[^\n]+", head.start.first) do
      if (line:match "[^%s,;]" or "#") ~= "#" then
         labels[#labels + 1] = internal.split_row(line, head.separator, "#")[column] or ""
      end
   end
   return labels
end

--- Reads a text table with a row for each node, as float64 [nodes, features]. A column of the nodes' names or numbers,
--- known by a header such as `id` or by standing first and holding words, is returned apart, for `vk.graph.read`.
--- ```lua
--- assert(io.open("x.csv", "w")):write("name,mass,charge\nTP53,43.7,-2\nMDM2,55.2,-40\n"):close()
--- local x, names = vk.graph.read_features "x.csv"
--- assert(x:size(2) == 2 and names[2] == "MDM2")
--- ```
---@param path string
---@param options? {device: string?}
---@return vlakern.Tensor x
---@return string[]? names
function vk.graph.read_features(path, options)
   local device, fail = check.device(check.options(options, {device = "string"}).device), files.failure(path)
   local text = files.read_text(path)
   local head = text_table.find_rows(text, fail)
   local names, wanted, unused, label = text_table.names_in(head.above[#head.above] or ""), {}, {}, nil
   if #names ~= #head.fields then names = {} end
   for column, field in ipairs(head.fields) do
      local name, is_word = names[column] and axes.plain(names[column]), not text_table.is_number(field)
      if NODE_COLUMNS[name] or is_word and column == 1 then
         label = column
      elseif name == "label" or name == "class" or name and field:find "^%a" and is_word then
         unused[#unused + 1] = names[column]
      else
         wanted[#wanted + 1] = column
      end
   end
   if not wanted[1] then fail "it has no column of features" end
   local x = select(2, text_table.pick(text, text_table.under_header(head, #head.fields), wanted, fail)).rows
   notes.pass_over(path, "the columns", unused)
   if not label then return x:to(device) end
   local labels = labels_in(text, head, label)
   local is_row_number = (names[label] == "" or names[label] == "Unnamed: 0") and text_table.counts_up(labels, 1)
   if not names[label] and tonumber(labels[2] or "") then fail("%s is not a number", files.quote(labels[1])) end
   return x:to(device), not is_row_number and labels or nil
end
