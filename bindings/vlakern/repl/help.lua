-- vk.help.
local vk = require "vlakern.core" ---@class vlakern
local catalog = require "vlakern.repl.catalog"
local check = require "vlakern.check"

local LINE_WIDTH, SUBJECT_WIDTH = 100, 14

-- Read on first use, so that `require` stays quick.
local entries, classes

---@param entry vlakern.doc.Entry
---@return string
local function page(entry)
   local lines, in_example = {catalog.signature(entry), ""}, false
   for _, line in ipairs(entry.text) do
      local is_fence = line:find "^```" ~= nil
      in_example = in_example ~= is_fence
      lines[#lines + 1] = is_fence and "" or (in_example and "      " or "   ") .. line
   end
   if lines[#lines] ~= "" then lines[#lines + 1] = "" end
   for _, detail in ipairs(catalog.details(entry, classes)) do
      lines[#lines + 1] = ("   %s: %s  %s"):format(detail.name, detail.type, detail.note):gsub(" +$", "")
   end
   return (table.concat(lines, "\n"):gsub("\n+$", ""))
end

--- The names of the entries that `wanted` accepts, by subject.
---@param wanted fun(entry: vlakern.doc.Entry): any
---@return string
local function index(wanted)
   local lines, last_line_of = {}, {}
   for _, entry in ipairs(entries) do
      if wanted(entry) then
         local name, at = entry.name:gsub("^vk%.", ""), last_line_of[entry.subject]
         if not at then
            at = {subject = ("%-" .. SUBJECT_WIDTH .. "s"):format(entry.subject), width = SUBJECT_WIDTH}
            lines[#lines + 1], last_line_of[entry.subject] = at, at
         elseif at.width + #name >= LINE_WIDTH then
            at[#at + 1], at.width = "\n" .. (" "):rep(SUBJECT_WIDTH), SUBJECT_WIDTH
         end
         at[#at + 1], at.width = " " .. name, at.width + 1 + #name
      end
   end
   for i, line in ipairs(lines) do lines[i] = line.subject .. table.concat(line) end
   return table.concat(lines, "\n")
end

---@param name string
---@return string?
local function page_named(name)
   local entry = entries[name] or entries["vk." .. name]
   local plain = entry and #entry.text == 0 and entries[entry.name:match "^(.*)_$"]
   if plain then
      return ("%s writes the result of %s into its first argument, and returns that.\n\n%s"):format(entry.name,
         plain.name, page(plain))
   end
   return entry and page(entry)
end

---@param topic any
---@return string
local function help_on(topic)
   if topic == nil or topic == vk or vk.is_tensor(topic) then
      return index(function(entry) return #entry.text > 0 end) .. "\n\nvk.help(vk.matmul) or vk.help 'nn.linear' "
         .. "describes one. A function that takes a tensor first is also its method."
   end
   if type(topic) == "string" then
      local found = page_named(topic) or index(function(entry) return entry.name:find(topic, 1, true) end)
      if found == "" then check.fail("no function has %s in its name", check.describe(topic)) end
      return found
   end
   if type(topic) == "table" then
      local members = {}
      for key, member in pairs(topic) do members[key] = type(member) == "function" and member or nil end
      local exports = catalog.exports()
      local found = index(function(entry)
         local member = members[entry.name:match "[%w_]*$"]
         local own = member and catalog.entry_over(member)
         return member and (exports[entry.name:sub(4)] == member or own and own.place == entry.place)
      end)
      if found == "" then check.fail("that table holds none of vlakern's functions") end
      return found
   end
   if type(topic) ~= "function" then
      check.fail("topic must be a function, a name or a module, got %s", check.describe(topic))
   end
   for name, fn in pairs(catalog.exports()) do
      local found = fn == topic and page_named(name)
      if found then return found end
   end
   return page(catalog.entry_over(topic) or check.fail("that function has no doc comment"))
end

--- Prints a function's signature, what it does and an example. It takes the function or its name. A module or a part
--- of a name lists what matches, and no argument lists everything. It also reads the `---` comment over your own.
--- ```lua
--- vk.help(vk.scope)
--- vk.help "memory"
--- ```
---@param topic (function|string|table)?
function vk.help(topic)
   if not entries then entries, classes = catalog.read() end
   print(help_on(topic))
end

check.publish(vk, "vlakern", {"help"})
