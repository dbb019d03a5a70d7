-- ./run docs: writes the API reference, from the doc comments, to the file that is named.
dofile((arg[0]:match "^(.*/)" or "") .. "../scripts/launcher.lua")
require "vlakern"
local catalog = require "vlakern.repl.catalog"
local files = require "vlakern.formats.files"

local INTRODUCTION = [[
# API reference

`./run docs` writes this page from the doc comments, which `vk.help` and editors also read. The examples assume
`local vk = require "vlakern"`. A function that takes a tensor first is also its method. Arguments in brackets are
optional. Axes and positions count from 1, and negative ones from the end.
]]

local entries, classes = catalog.read()

---@param entry vlakern.doc.Entry
---@return string
local function section(entry)
   local lines = {("### `%s`\n\n`%s`\n"):format(entry.name, catalog.signature(entry))}
   table.move(entry.text, 1, #entry.text, 2, lines)
   local in_place = entries[entry.name .. "_"]
   if in_place and #in_place.text == 0 then lines[#lines + 1] = ("\nIn place: `%s`."):format(in_place.name) end
   local details = catalog.details(entry, classes)
   for i, detail in ipairs(details) do
      lines[#lines + 1] = ("%s- `%s`: `%s`%s"):format(i == 1 and "\n" or "", detail.name, detail.type,
         detail.note ~= "" and " " .. detail.note or "")
   end
   return table.concat(lines, "\n") .. "\n"
end

local subjects = {}
for _, entry in ipairs(entries) do
   if #entry.text > 0 then
      if not subjects[entry.subject] then
         subjects[entry.subject] = {name = entry.subject, links = {}, sections = {}}
         subjects[#subjects + 1] = subjects[entry.subject]
      end
      local anchor = entry.name:lower():gsub("[^%w_]", "")
      table.insert(subjects[entry.subject].links, ("[%s](#%s)"):format(entry.name:gsub("^vk%.", ""), anchor))
      table.insert(subjects[entry.subject].sections, section(entry))
   end
end

local contents, parts = {"| subject | functions |", "|---|---|"}, {}
for _, subject in ipairs(subjects) do
   contents[#contents + 1] = ("| %s | %s |"):format(subject.name, table.concat(subject.links, ", "))
   parts[#parts + 1] = ("## %s\n\n%s"):format(subject.name, table.concat(subject.sections, "\n"))
end
files.replace(arg[1], ("%s\n%s\n\n%s"):format(INTRODUCTION, table.concat(contents, "\n"), table.concat(parts, "\n")))
