-- Reading whole files and replacing them atomically. Errors read `<path>: <what is wrong>`.
local check = require "vlakern.check"
local internal = require "vlakern.internal"

local files = {}

---@alias vlakern.Fail fun(format: string, ...: any)

--- A function that raises an error about this file.
---@param path string
---@return vlakern.Fail
function files.failure(path)
   check.type("path", path, "string")
   if path == "" or path:find "\0" then check.fail("path must not be empty or hold a NUL byte") end
   return function(format, ...) check.fail("%s: %s", path, format:format(...)) end
end

--- A piece of a file, made fit to stand in a one-line message.
---@param text any
---@return string
function files.quote(text)
   local shown = tostring(text):sub(1, 100)
   return ("'%s'"):format((shown:gsub(utf8.len(shown) and "%c" or "[%c\128-\255]", function(byte)
      return ("\\x%02X"):format(byte:byte())
   end)))
end

---@param path string
---@return file*
function files.open(path)
   local fail = files.failure(path)
   local file, message = io.open(path, "rb")
   if not file then fail("%s", tostring(message):sub(#path + 3)) end
   return file --[[@as file*]]
end

--- All of a file's bytes. It may be a pipe.
---@param path string
---@return string
function files.read(path)
   local file <close> = files.open(path)
   local bytes, message = file:read "a"
   if not bytes then files.failure(path)("%s", message) end
   return bytes
end

--- A UTF-8 file's text, with no byte-order mark and with every line end as "\n".
---@param path string
---@return string
function files.read_text(path)
   local text, fail = files.read(path), files.failure(path)
   local start = text:sub(1, 2)
   if start == "\xFF\xFE" or start == "\xFE\xFF" then fail "the text is UTF-16: save it as UTF-8" end
   if start == "\x1F\x8B" then fail "the file is compressed: run gunzip on it" end
   if text:sub(1, 3) == "\xEF\xBB\xBF" then text = text:sub(4) end
   if text:find("\r", 1, true) then text = text:gsub("\r\n?", "\n") end
   return text
end

--- Iterates over a text's lines, each after its number.
---@param text string
---@return fun(): integer?, string?
function files.lines(text)
   local number, position = 0, 1
   return function()
      if position > #text then return nil end
      local first, stop = position, text:find("\n", position, true) or #text + 1
      number, position = number + 1, stop + 1
      return number, text:sub(first, stop - 1)
   end
end

-- Closing a guard removes its draft.
local DRAFT_GUARD = {__close = function(guard) return guard.draft and os.remove(guard.draft) end}

--- Calls `fill(draft, ensure)` to write a new file at the path `draft`, which then takes the place of `path`.
--- `ensure(ok, message)` raises on a failure. After any error the old file is as it was, and no draft is left.
---@param path string
---@param fill fun(draft: string, ensure: fun(ok: any, message: string?): any)
function files.replace_with_draft(path, fill)
   local fail = files.failure(path)
   local function ensure(ok, message, ...)
      if not ok then fail("cannot write: %s", (message:gsub("^.*: ", ""))) end
      return ok, message, ...
   end
   local guard <close> = setmetatable({}, DRAFT_GUARD)
   local draft, target = ensure(internal.create_draft(path, guard))
   if draft == target then return fill(draft, ensure) end
   fill(draft, ensure)
   ensure(internal.sync_file(draft))
   ensure(os.rename(draft, target))
   guard.draft = nil
end

--- Whether two paths lead to one file that exists.
---@type fun(a: string, b: string): boolean
files.same = internal.same_file

--- Raises now what replacing the file would raise after long work, where that can be foreseen.
---@param path string
function files.check_writable(path)
   local fail = files.failure(path)
   local guard <close> = setmetatable({}, DRAFT_GUARD)
   local draft, message = internal.create_draft(path, guard)
   if not draft then fail("cannot write: %s", message) end
end

--- Makes a folder, with those above it that are missing.
---@param path string
function files.make_folder(path)
   local fail = files.failure(path)
   for slash in (path .. "/"):gmatch "()/" do
      local made, message = internal.make_folder(path:sub(1, slash --[[@as integer]]))
      if not made then fail("cannot make the folder: %s", message) end
   end
end

--- Replaces a file atomically, with a string or with the strings that `contents(write)` passes to `write`.
---@param path string
---@param contents string|fun(write: fun(...: string))
function files.replace(path, contents)
   files.replace_with_draft(path, function(draft, ensure)
      local file <close> = ensure(io.open(draft, "wb"))
      local function write(...) ensure(file:write(...)) end
      if type(contents) == "string" then write(contents) else contents(write) end
      ensure(file:close())
   end)
end

return files
