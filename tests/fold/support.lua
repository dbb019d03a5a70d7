-- Running the fold command, and reading what it wrote.
local lu = require "luaunit"
local internal = require "vlakern.internal"
local support = require "tests.support"

local fold = {}

-- Gives what it printed, and the folder of results. A table among the words stands for its entries.
function fold.run(input, ...)
   local out = support.temporary "new/results"
   local result = fold.try(input, out, ...)
   lu.assertEquals({result.status, result.stderr}, {0, ""})
   return result.stdout, out
end

function fold.try(...)
   local words = {}
   for _, word in ipairs {"--device", "cpu", ...} do
      for _, entry in ipairs(type(word) == "table" and word or {word}) do words[#words + 1] = entry end
   end
   return support.command("fold", table.unpack(words))
end

function fold.names(folder)
   local names = internal.list_folder(folder) or {}
   table.sort(names)
   return names
end

-- Each file's bytes by its name.
function fold.contents(folder)
   local contents = {}
   for _, name in ipairs(fold.names(folder)) do contents[name] = support.read(folder .. "/" .. name) end
   return contents
end

-- The contents of the one file whose name matches.
function fold.read(folder, pattern)
   local found = {}
   for _, name in ipairs(fold.names(folder)) do found[#found + 1] = name:find(pattern) and name or nil end
   lu.assertEquals(#found, 1, pattern)
   return support.read(folder .. "/" .. found[1])
end

function fold.json(folder, pattern) return assert(internal.json_decode(fold.read(folder, pattern))) end

return fold
