-- NVRTC, behind a cache on disk. A file holds its whole key and a checksum, so a stale or damaged one is only a miss.
local files = require "vlakern.formats.files"
local internal = require "vlakern.internal"

local compiler = {}

local ENTRY = "<s4s4s4s4"

---@class vlakern.Code
---@field image string
---@field symbols string[]

--- FNV-1a, a word at a time, with the high half folded down.
---@param bytes string
---@return integer
local function hash(bytes)
   local padded, state = bytes .. ("\0"):rep(8), 0xcbf29ce484222325 ~ #bytes
   for at = 1, #bytes, 8 do
      state = (state ~ string.unpack("<i8", padded, at)) * 0x100000001b3
      state = state ~ state >> 32
   end
   return state
end

local function setting(name, suffix)
   local value = os.getenv(name)
   return value and value ~= "" and value .. suffix or nil
end

---@return string?
local function cache_folder()
   return setting("VLAKERN_CACHE", "") or setting("XDG_CACHE_HOME", "/vlakern") or setting("HOME", "/.cache/vlakern")
end

---@return vlakern.Code?
local function read_entry(path, key)
   local found, bytes = pcall(files.read, path)
   if not found or #bytes < 8 or string.unpack("<i8", bytes) ~= hash(bytes:sub(9)) then return nil end
   local stored_key, image, first, second = string.unpack(ENTRY, bytes, 9)
   return stored_key == key and {image = image, symbols = {first, second}} or nil
end

--- A cache that cannot be written only makes the next run slower.
---@param code vlakern.Code
local function write_entry(path, key, code)
   for slash in path:gmatch "()/" do internal.make_folder(path:sub(1, slash), true) end
   local bytes = ENTRY:pack(key, code.image, code.symbols[1] or "", code.symbols[2] or "")
   pcall(files.replace, path, string.pack("<i8", hash(bytes)) .. bytes)
end

--- A header of the user's may change while the source stays the same.
local function may_read_files(source, flags)
   for _, flag in ipairs(flags) do
      if flag:find "^%-I" or flag:find "^%-[%w-]*include" then return true end
   end
   for name in source:gmatch "#%s*include%s*(%S+)" do
      if not name:find "^<%w" then return true end
   end
   return false
end

---@type table<string, any>
local loaded = {}

--- Compiles `source`, or finds it in a cache, and returns what `finish` makes of the code; or nil and the compiler's
--- log. That result is kept for the life of the Lua state, as the code stays loaded on the GPU.
---@generic T
---@param source string
---@param flags string[]
---@param names string[] C++ names, whose symbols `finish` is given
---@param finish fun(code: vlakern.Code): T
---@return T?
---@return string? log
function compiler.build(source, flags, names, finish)
   local parts = {internal.describe_compiler(), table.concat(flags, "\0"), table.concat(names, "\0"), source}
   local key = table.concat(parts, "\0\0")
   local cached = not may_read_files(source, flags)
   if cached and loaded[key] then return loaded[key] end
   local folder = cached and cache_folder()
   local path = folder and ("%s/%016x.kernel"):format(folder, hash(key))
   local code = path and read_entry(path, key)
   if not code then
      local log, image, first, second = internal.compile(source, flags, names)
      if not image then return nil, log end
      code = {image = image, symbols = {first, second}}
      if path then write_entry(path, key, code) end
   end
   loaded[key] = finish(code)
   return loaded[key]
end

return compiler
