-- Programs that were built against the release, on today's library. docs/install.md has the promise.
local lu = require "luaunit"
local release = require "tests.support.release"
local support = require "tests.support"

local function without_comments(header)
   return (header:gsub("/%*.-%*/", ""):gsub("\n#[^\n]*", ""):gsub('extern "C" {', ""):gsub("%s+", " "))
end

local function released_header()
   return without_comments(release.read "runtime/vlakern.h")
end

-- Each once, in order.
local function matches(text, pattern)
   local found, seen = {}, {}
   for name in text:gmatch(pattern) do
      if not seen[name] then found[#found + 1], seen[name] = name, true end
   end
   assert(#found > 0, "nothing matches " .. pattern)
   return found
end

local function released_functions()
   return matches(released_header(), "(vk_[%w_]+)%(")
end

local function cached(setting)
   return assert(support.read(support.build .. "/CMakeCache.txt"):match("\n" .. setting .. ":%u+=([^\n]*)"), setting)
end

local function compile(output, ...)
   local sanitizers = cached "VLAKERN_SANITIZE" == "ON" and "-fsanitize=address,undefined" or "-fno-sanitize=all"
   support.output {"cc", sanitizers, "-o", output, ...}
   return output
end

-- The release's library had no SOVERSION. Linking against its names alone gives the program that its users have.
local function build_as_released(source)
   local names = "void " .. table.concat(released_functions(), "(void) {}\nvoid ") .. "(void) {}\n"
   local library = compile(support.temporary "libvlakern.so", "-shared", "-fPIC", "-Wl,-soname,libvlakern.so",
      support.temporary("names.c", names))
   return compile(support.temporary "program", source, "-I", release.path "runtime", "-I", cached "LUA_INCLUDE_DIR",
      "-pthread", "-rdynamic", "-Wl,--as-needed", library, cached "LUA_LIBRARY", "-lm", "-ldl")
end

local function run(device, ...)
   local libraries = support.build .. ":" .. (os.getenv "LD_LIBRARY_PATH" or support.build)
   return support.output {env = {LUA_PATH = package.path, LUA_CPATH = package.cpath, VLAKERN_DEVICE = device,
      LD_LIBRARY_PATH = libraries}, ...}
end

local function run_host(name, device, ...)
   return run(device, build_as_released(release.path("tests/hosts/" .. name .. ".c")), ...)
end

local function lines_of(text)
   local lines = {}
   for line in text:gmatch "[^\n]+" do lines[#lines + 1] = tonumber(line) or line end
   return lines
end

return release.tests(function(tests)
   support.on_devices(tests, "plain_host", function(device)
      lu.assertStrMatches(run_host("plain", device), "refused: [^\n]*%[2, 3%][^\n]*\n" .. device .. ": 7 0.5 0 8\n")
   end)

   -- hosts_test.lua checks today's host.
   support.on_devices(tests, "embedding_host", function(device)
      local got = lines_of(run_host("embed", device))
      lu.assertEquals(#got, 2 * 3 * 256)
      support.assert_close(got, lines_of(run(device, support.build .. "/host_embed")), 1e-5)
   end)

   support.on_devices(tests, "host_of_many_states", function(device)
      local source = 'io.write(require("vlakern").ones {8, 8}:sum():item() .. "\\n")'
      lu.assertEquals(lines_of(run_host("states", device, 2, 2, source)), {64, 64, 64, 64})
   end)

   function tests.test_structs_and_functions_are_declared_as_they_were()
      local today = without_comments(support.read "runtime/vlakern.h")
      local released = released_header():gsub("enum %b{}[^;]*;", ";")
      for _, pattern in ipairs {"typedef struct %b{}[^;]*;", "[%w_ *]+%b()[^;{}]*;"} do
         for _, declaration in ipairs(matches(released, pattern)) do
            lu.assertTrue(today:find(declaration, 1, true) ~= nil, "this has changed: " .. declaration)
         end
      end
   end

   function tests.test_constants_keep_their_values_and_functions_are_exported()
      local lines = {"#include <stdio.h>", "#include <vlakern.h>", "void *volatile address;", "int main(void) {"}
      for _, name in ipairs(matches(released_header(), "VK_[%w_]+")) do
         lines[#lines + 1] = ('printf("%s %%d\\n", %s);'):format(name, name)
      end
      for _, name in ipairs(released_functions()) do lines[#lines + 1] = ("address = (void *)%s;"):format(name) end
      local source = support.temporary("names.c", table.concat(lines, "\n") .. "\n}\n")
      local today = compile(support.temporary "program", source, "-I", "runtime", support.build .. "/libvlakern.so")
      lu.assertEquals(run("cpu", today), run("cpu", build_as_released(source)))
      lu.assertStrContains(support.output {"readelf", "--dynamic", today}, "[libvlakern.so.0]")
   end
end)
