-- What Tab offers. It only looks into tables, and never runs what was typed.
local vk = require "vlakern"
local catalog = require "vlakern.repl.catalog"

local MOST_INHERITED = 8

local not_methods ---@type table<string, boolean>?

--- The functions of vk that take no tensor first.
---@return table<string, boolean>
local function read_not_methods()
   local found = {}
   for _, entry in ipairs((catalog.read())) do
      local first = entry.params[1]
      found[entry.name:sub(4)] = not (first and first.type:find "^vlakern%.Tensor%f[^%w[]")
   end
   return found
end

--- The members of a value by name, with those that it inherits.
---@param value any
---@return table
local function members_of(value)
   local members = {}
   if vk.is_tensor(value) then
      not_methods = not_methods or read_not_methods()
      for name, member in pairs(vk) do
         members[name] = type(member) == "function" and not not_methods[name] and member or nil
      end
      return members
   end
   for _ = 1, MOST_INHERITED do
      for name, member in next, type(value) == "table" and value or {} do members[name] = members[name] or member end
      value = rawget(debug.getmetatable(value) or {}, "__index")
   end
   return members
end

--- The names that the last word of a line could become.
---@param line string
---@return string[]
return function(line)
   local path, word = line:match "[%w_.:]*$":gsub("^.*%.%.", ""):match "^(.-)([%w_]*)$"
   local members, names = members_of(_G), {}
   -- After a call or an index the value is not known, and most often a tensor.
   if path == ":" then members, path = members_of(vk.empty({0}, {device = "cpu"})), "" end
   for name in path:gmatch "([%w_]*)[.:]" do members = members_of(members[name]) end
   for name in pairs(members) do
      if type(name) == "string" and name:find "^[%a_][%w_]*$" and name:sub(1, #word) == word then
         names[#names + 1] = name
      end
   end
   return names
end
