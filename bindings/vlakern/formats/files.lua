-- Reading whole files and replacing them atomically. Errors read `<path>: <what is wrong>`.
local check = require "vlakern.check"
local internal = require "vlakern.internal"

local files = {}

---@alias vlakern.Fail fun(format: string, ...: any): any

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

--- The end of a file's name in lower case, before any ".gz".
---@param path string
---@return string?
function files.extension(path) return path:lower():gsub("%.gz$", ""):match "%.(%w+)$" end

-- What is often found under a data file's name, by how it starts.
local IMPOSTORS = {
   ["^version https://git%-lfs"] = "it is a Git LFS pointer, and not the file itself: run git lfs pull",
   ["^\xFD7zXZ\0"] = "it is compressed with xz: run unxz on it",
   ["^BZh%d1AY&SY"] = "it is compressed with bzip2: run bunzip2 on it",
   ["^%(\xB5/\xFD"] = "it is compressed with Zstandard: run unzstd on it",
   ["^%s*<!DOCTYPE html"] = "it is a web page, and not the file that it shows: download the raw file",
   ["^" .. ("."):rep(257) .. "ustar[ \0]"] = "it is a tar archive: unpack it, and name the file inside",
}

--- Raises if a file that starts with these bytes is only a wrapping or a stand-in.
---@param start string
---@param fail vlakern.Fail
function files.refuse_impostor(start, fail)
   for pattern, message in pairs(IMPOSTORS) do
      if start:find(pattern) then fail(message) end
   end
end

--- What a `take` returns when it has read enough.
files.ENOUGH = {}

--- Calls `take` with each piece of a file's bytes, unpacked if it is gzip. It may be a pipe.
---@param path string
---@param take fun(piece: string, is_first: boolean): table?
local function each_piece(path, take)
   local fail = files.failure(path)
   local stream <close>, reason = internal.gzip_open(path)
   if not stream then fail("%s", reason) end
   for count = 1, math.maxinteger do
      local piece, damage = internal.gzip_read(stream)
      if piece == "" then return end
      if not piece then fail("%s", damage) end
      if count == 1 then files.refuse_impostor(piece, fail) end
      if take(piece, count == 1) == files.ENOUGH then return end
   end
end

--- All of a file's bytes, unpacked if it is gzip.
---@param path string
---@return string
function files.read_unpacked(path)
   local pieces = {}
   each_piece(path, function(piece) pieces[#pieces + 1] = piece end)
   return table.concat(pieces)
end

--- Calls `take` with each piece of a UTF-8 file's text, which has no byte-order mark and every line end as "\n".
---@param path string
---@param take fun(piece: string): table?
local function each_text_piece(path, take)
   local after_return = false
   each_piece(path, function(piece, is_first)
      if is_first and (piece:find "^\xFF\xFE" or piece:find "^\xFE\xFF") then
         files.failure(path) "the text is UTF-16: save it as UTF-8"
      end
      local start = is_first and piece:match "^\xEF\xBB\xBF()" or after_return and piece:match "^\n()"
      after_return = piece:sub(-1) == "\r"
      if start then piece = piece:sub(start) end
      return take(piece:find("\r", 1, true) and piece:gsub("\r\n?", "\n") or piece)
   end)
end

--- Calls `take` with each line of such a text and its number, and never holds much more of it.
---@param path string
---@param take fun(line: string, number: integer): table?
function files.each_line(path, take)
   local begun, number = {}, 0
   local function split(piece)
      local first = 1
      for stop in function() return piece:find("\n", first, true) end do
         local line = piece:sub(first, stop - 1)
         if begun[1] then line, begun = table.concat(begun) .. line, {} end
         first, number = stop + 1, number + 1
         if take(line, number) == files.ENOUGH then return files.ENOUGH end
      end
      if first <= #piece then begun[#begun + 1] = piece:sub(first) end
   end
   each_text_piece(path, split)
   if begun[1] then split "\n" end
end

--- All of such a text.
---@param path string
---@return string
function files.read_text(path)
   local pieces = {}
   each_text_piece(path, function(piece) pieces[#pieces + 1] = piece end)
   return table.concat(pieces)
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
