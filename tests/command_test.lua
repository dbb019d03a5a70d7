-- What the commands share.
local lu = require "luaunit"
local shell = require "tests.support.shell"
local support = require "tests.support"

local tests = {}

local function demo(body)
   return support.temporary("demo.lua", ([[
      dofile "scripts/launcher.lua"
      local command = require "vlakern.command"
      command.main {name = "demo", description = "Shows off.",
         options = function(parser)
            parser:option "--size":convert(command.integer(1)):default "3"
            parser:argument "words":args "*"
         end,
         run = function(options) %s end}
   ]]):format(body))
end

local function run(body, ...)
   return support.run {env = {VLAKERN_TRACEBACK = false, VLAKERN_DEVICE = "cpu"}, support.lua, demo(body), ...}
end

support.on_devices(tests, "the_type_follows_the_device", function(device)
   local show = "print(options.size, options.device, options.dtype)"
   lu.assertEquals(run(show, "--device", device).stdout,
      device == "cpu" and "3\tcpu\tfloat32\n" or "3\tcuda\tbfloat16\n")
   lu.assertEquals(run(show, "--device", device, "--dtype=float16", "--size=1e3").stdout,
      ("1000\t%s\tfloat16\n"):format(device))
end)

function tests.test_mistakes_get_one_line()
   support.assert_refused(run("", "--size", "2.5"), "demo: --size needs a whole number of at least 1, got '2.5'")
   support.assert_refused(run("", "--size", "-2"), "demo: --size needs a whole number of at least 1, got '-2'")
   support.assert_refused(run("", "--dtyp", "float32"), "Did you mean '--dtype'?")
   support.assert_refused(run("", "--device", "moon"), "device must be cpu or cuda")
   support.assert_refused(run "require 'vlakern'.load 'absent.npy'", "demo: absent.npy: No such file")
   support.assert_refused(support.run {env = {CUDA_VISIBLE_DEVICES = ""}, support.lua, demo "", "--device", "cuda"},
      "demo: cuda is not available")
end

function tests.test_output_that_cannot_be_written_is_a_failure()
   support.assert_refused(support.run {"sh", "-c", '"$@" >/dev/full', "sh", support.lua, demo "io.write 'x'"},
      "No space left")
   local printing = support.temporary("prints.lua", "print 'x'; os.exit(true)")
   for _, words in ipairs {{demo "print 'x'"}, {demo "", "--help"}, {"scripts/repl.lua", printing},
      {"scripts/main.lua", "--version"}, {"scripts/main.lua", "--help"}} do
      support.assert_refused(support.run {env = {LUA_PATH = package.path, LUA_CPATH = package.cpath},
         "sh", "-c", '"$@" >/dev/full', "sh", support.lua, table.unpack(words)}, "the output could not be written")
   end
end

function tests.test_choices_are_checked_where_argparse_has_none()
   local as_old = [[local argparse = require "argparse"
      getmetatable(argparse():option "--any").choices, getmetatable(argparse():argument "any").choices = nil, nil]]
   local script = demo "print(options.dtype)"
   lu.assertEquals(support.output {support.lua, "-e", as_old, script, "--dtype", "float16"}, "float16\n")
   support.assert_refused(support.run {support.lua, "-e", as_old, script, "--dtype", "int8"},
      "demo: --dtype must be one of")
end

function tests.test_a_traceback_on_request()
   local result = support.run {env = {VLAKERN_TRACEBACK = "1"}, support.lua, demo "error 'x'"}
   lu.assertStrContains(result.stderr, "stack traceback")
end

function tests.test_progress_shows_only_on_a_terminal()
   local body = "local step = command.progress 'blocks'; step(1, 3); step(3, 3)"
   lu.assertEquals(run(body).stderr, "")
   local screen = support.output {"script", "-qec", shell.join {support.lua, demo(body)}, "/dev/null"}
   lu.assertStrMatches(screen, "\rblocks %[##########%.+%] 1/3, %d+ s left\27%[K\r\27%[K")
end

function tests.test_an_older_lua_hands_over()
   local older = support.run {"sh", "-c", "command -v lua5.1"}.stdout:match "[^\n]+"
   if not older then support.skip "lua5.1 is not installed" end
   local script = demo "print(_VERSION, options.words[1]); os.exit(5)"
   lu.assertEquals(support.run {older, script, "it's $x"}, {status = 5, stdout = "Lua 5.4\tit's $x\n", stderr = ""})
   support.assert_refused(support.run {env = {PATH = "/nowhere"}, older, script}, "Lua 5.1, and Lua 5.4 is needed")
   for file in support.output {"find", "scripts", "-maxdepth", "1", "-name", "*.lua"}:gmatch "[^\n]+" do
      support.output {older, "-e", ("assert(loadfile %q)"):format(file)}
   end
end

function tests.test_a_checkout_that_is_not_built()
   support.assert_refused(support.run {env = {VLAKERN_BUILD = "/nowhere"}, support.lua, demo ""}, "./run build")
end

return tests
