-- Fails where a model requires a module that is neither its own part nor public by the table in docs/models.md.
local function read(path)
   local file <close> = assert(io.open(path))
   return file:read "a"
end

local public, clean = {}, true
for cell in read "docs/models.md":match "\n## Public modules\n(.*)":gmatch "\n|([^|]*)" do
   for name in cell:gmatch "`(.-)`" do public[name] = true end
end

for _, path in ipairs(arg) do
   local own = "vlakern.models." .. path:match "/vlakern/models/([%w_]+)" .. "."
   for rest in read(path):gsub("%-%-[^\n]*", ""):gmatch "%f[%w_]require%f[^%w_]([^\n]*)" do
      local name = rest:match "^%s*%(?%s*[\"']([%w_.]+)[\"']" or rest
      if not (public[name] or name:sub(1, #own) == own) then
         print(("%s: requires %s, which is not a public module in docs/models.md"):format(path, name))
         clean = false
      end
   end
end
os.exit(clean)
