-- Reads the doc comments in the library's source. vk.help, docs/api.md and the tests of the examples all start here.
local vk = require "vlakern.core"
local files = require "vlakern.formats.files"
local internal = require "vlakern.internal"

local catalog = {}

-- The order in which a reader needs the subjects. Any other follows them.
local SUBJECTS = {"creation", "tensors", "views", "arithmetic", "unary", "activations", "reductions", "indexing", "ops",
   "nn", "vision", "graph", "points", "pose", "models", "weights", "check", "formats", "scope", "memory", "context",
   "workbench", "repl"}

---@class vlakern.doc.Typed
---@field name string?
---@field type string
---@field note string

---@class vlakern.doc.Class
---@field fields vlakern.doc.Typed[]
---@field alias string? the type that the name stands for

---@class vlakern.doc.Entry
---@field name string as a user writes it, such as vk.nn.linear
---@field subject string
---@field arguments string[]
---@field text string[] the comment's lines of Markdown, with its examples
---@field params vlakern.doc.Typed[]
---@field returns vlakern.doc.Typed[]
---@field place string the file and line

--- Splits `type and a note`. A type has spaces only inside brackets, or after a colon or comma, as in `fun(): a, b`.
---@param text string
---@return string type
---@return string note
local function split_type(text)
   local depth = 0
   for position, character in text:gmatch "()(.)" do
      if character:find "[({<[]" then depth = depth + 1 end
      if character:find "[)}>%]]" then depth = depth - 1 end
      if character == " " and depth == 0 and not text:sub(position - 1, position - 1):find "[:,]" then
         return text:sub(1, position - 1), (text:sub(position + 1):gsub("^# ?", ""))
      end
   end
   return text, ""
end

--- Sorts a comment's lines. Text after a tag continues that tag's type or note.
---@param lines string[] without their dashes
---@return table
local function parse_comment(lines)
   local comment, last = {text = {}, params = {}, returns = {}, fields = {}, aliases = {}}, nil
   local typed = {}
   for _, line in ipairs(lines) do
      local tag, rest = line:match "^@(%a+) *(.*)"
      if tag == "param" or tag == "field" or tag == "return" then
         last = {}
         if tag ~= "return" then last.name, rest = rest:match "^(%S*) *(.*)" end
         last.note = rest
         typed[#typed + 1] = last
         table.insert(comment[tag .. "s"], last)
      elseif tag == "alias" then
         local name, aliased = rest:match "^(%S*) *(.*)"
         comment.aliases[name], last = split_type(aliased), nil
      elseif tag then
         comment.class, last = tag == "class" and rest:match "^[%w_.]+" or comment.class, nil
      elseif last and not line:find "^ ?```" then
         last.note = last.note .. " " .. line:gsub("^ +", "")
      else
         comment.text[#comment.text + 1], last = line:gsub("^ ", ""), nil
      end
   end
   for _, item in ipairs(typed) do
      item.type, item.note = split_type(item.note)
      if item.name and item.name:find "%?$" then item.name, item.type = item.name:sub(1, -2), item.type .. "?" end
   end
   return comment
end

--- The functions that a file defines, in order, and its classes by name.
---@param path string
---@return vlakern.doc.Entry[]
---@return table<string, vlakern.doc.Class>
local function parse_file(path)
   local entries, classes, pending, number = {}, {}, {}, 0
   local module = path:match "^.*/vlakern/(.*)%.lua$" or ""
   local subject = module:match "^api/(.*)" or module:match "^[^/]*"
   for line in (files.read_text(path) .. "\n"):gmatch "(.-)\n" do
      number = number + 1
      pending[#pending + 1] = line:match "^%s*%-%-%-(.*)"
      if not line:find "^%s*%-%-%-" then
         local comment = parse_comment(pending)
         local name, arguments = line:match "function +([%w_.:]+) *%(([^)]*)"
         if comment.class then classes[comment.class] = {fields = comment.fields} end
         for alias, aliased in pairs(comment.aliases) do classes[alias] = {fields = {}, alias = aliased} end
         if name then
            comment.name, comment.subject, comment.place, comment.arguments = name, subject, path .. ":" .. number, {}
            for argument in arguments:gmatch "[^%s,]+" do table.insert(comment.arguments, argument) end
            entries[#entries + 1] = comment
         end
         pending = {}
      end
   end
   return entries, classes
end

---@param folder string
---@param found string[]
local function add_lua_files(folder, found)
   local names = internal.list_folder(folder) or {}
   table.sort(names)
   for _, name in ipairs(names) do
      if name:find "%.lua$" then found[#found + 1] = folder .. "/" .. name end
      if not name:find "%." then add_lua_files(folder .. "/" .. name, found) end
   end
end

--- A checkout keeps the models in a second folder; an installation has one.
---@return string[]
local function source_files()
   local found, library = {}, debug.getinfo(1, "S").source:match "^@(.*/vlakern)/"
   local models = (package.searchpath("vlakern.command", package.path) or ""):match "^(.*/vlakern)/"
   if library then add_lua_files(library, found) end
   if models and models ~= library then add_lua_files(models, found) end
   return found
end

---@param fn function
---@return string
local function place_of(fn)
   local info = debug.getinfo(internal.bodies[fn] or fn, "S")
   return info.source:sub(2) .. ":" .. info.linedefined
end

--- Every function that the module exports, by its dotted name.
---@return table<string, function>
function catalog.exports()
   local exports = {}
   local function visit(members, prefix)
      for name, value in pairs(members) do
         if type(value) == "function" then exports[prefix .. name] = value end
         if type(value) == "table" and prefix == "" then visit(value, name .. ".") end
      end
   end
   visit(vk, "")
   return exports
end

--- The fenced Lua in Markdown. A tag after `lua` says what an example needs.
---@param markdown string
---@return {code: string, tag: string}[]
function catalog.examples(markdown)
   local examples = {}
   for tag, code in ("\n" .. markdown):gmatch "\n *```lua *(%a*)\n(.-\n) *```" do
      examples[#examples + 1] = {code = code, tag = tag}
   end
   return examples
end

---@param entry vlakern.doc.Entry
---@return boolean
function catalog.has_example(entry)
   return #catalog.examples(table.concat(entry.text, "\n")) > 0
end

---@param entries vlakern.doc.Entry[]
local function sort_by_subject(entries)
   local rank = {}
   for i, subject in ipairs(SUBJECTS) do rank[subject] = i end
   for i, entry in ipairs(entries) do rank[entry] = (rank[entry.subject] or #SUBJECTS + 1) * #entries + i end
   table.sort(entries, function(a, b) return rank[a] < rank[b] end)
end

--- The exported functions, and any other whose comment has an example: in a list, and also by name.
---@return vlakern.doc.Entry[]|table<string, vlakern.doc.Entry>
---@return table<string, vlakern.doc.Class>
function catalog.read()
   local exports, exported_at, public, classes = catalog.exports(), {}, {}, {}
   for name, fn in pairs(exports) do exported_at[place_of(fn)] = "vk." .. name end
   for _, path in ipairs(source_files()) do
      local entries, own_classes = parse_file(path)
      for name, class in pairs(own_classes) do classes[name] = class end
      for _, entry in ipairs(entries) do
         local is_declared = entry.name:find "^vk%." and exports[entry.name:sub(4)]
         local has_example = catalog.has_example(entry)
         entry.name = not is_declared and has_example and exported_at[entry.place] or entry.name
         if (is_declared or has_example) and not public[entry.name] then
            public[#public + 1], public[entry.name] = entry, entry
         end
      end
   end
   sort_by_subject(public)
   return public, classes
end

--- The comment over any Lua function, also a user's.
---@param fn function
---@return vlakern.doc.Entry?
function catalog.entry_over(fn)
   local path = debug.getinfo(internal.bodies[fn] or fn, "S").source:match "^@(.*)"
   local readable, entries = pcall(parse_file, path)
   for _, entry in ipairs(readable and entries or {}) do
      if entry.place == place_of(fn) and #entry.text + #entry.params > 0 then return entry end
   end
end

--- As in `vk.sum(t, [axis], [options]) -> Tensor`.
---@param entry vlakern.doc.Entry
---@return string
function catalog.signature(entry)
   local optional, arguments, results = {}, {}, {}
   for _, param in ipairs(entry.params) do optional[param.name] = param.type:find "%?$" end
   for i, name in ipairs(entry.arguments) do arguments[i] = optional[name] and "[" .. name .. "]" or name end
   for i, result in ipairs(entry.returns) do results[i] = result.type end
   local arrow = #results > 0 and " -> " .. table.concat(results, ", "):gsub("vlakern%.", "") or ""
   return ("%s(%s)%s"):format(entry.name, table.concat(arguments, ", "), arrow)
end

--- The parameters, the results that have a note, and the fields of their classes.
---@param entry vlakern.doc.Entry
---@param classes table<string, vlakern.doc.Class>
---@return vlakern.doc.Typed[]
function catalog.details(entry, classes)
   local details = {}
   local function add(name, typed)
      local spelled_out = typed.type:gsub("[%w_.]+", function(word) return classes[word] and classes[word].alias end)
      details[#details + 1] = {name = name, type = spelled_out:gsub("vlakern%.", ""), note = typed.note}
   end
   local function add_fields(prefix, typed)
      local class_name = typed.type:match "^([%w_.]+)%??$"
      local class = class_name ~= "vlakern.Tensor" and classes[class_name]
      for _, field in ipairs(class and class.fields or {}) do
         -- A handle's `free` is told where the handle is made, and not wherever it is passed.
         local hidden = field.name == "private" or field.name == "package" or field.name == "free" and typed.name
         if not hidden then add(prefix .. "." .. field.name, field) end
      end
   end
   for _, param in ipairs(entry.params) do
      add(param.name, param)
      add_fields(param.name, param)
   end
   for _, result in ipairs(entry.returns) do
      if result.note ~= "" then add("returns", result) end
      add_fields("result", result)
   end
   return details
end

return catalog
