local lu = require "luaunit"
local shell = require "tests.support.shell"
local support = require "tests.support"

local tests = {}

function tests.test_the_prompt_prints_tensors_and_outlives_errors()
   local result = support.run {support.lua, "scripts/repl.lua", stdin = "vk.ones(2):matmul(3)\nvk.ones {2} * 3\n"}
   lu.assertStrContains(result.stderr, "stdin:1: vlakern.matmul: ")
   lu.assertStrContains(result.stdout, "tensor([3., 3.], shape=[2], dtype=float32")
   lu.assertEquals(result.status, 0)
end

function tests.test_a_script_gets_its_arguments_and_gives_its_status()
   local script = support.temporary("it's a $script.lua", "print(vk.ones {3}:sum():item(), ...); os.exit(7)")
   lu.assertEquals(support.command("repl", script, "a b", "'$(c)'"),
      {status = 7, stdout = "3.0\ta b\t'$(c)'\n", stderr = ""})
end

local function typed(lines, ...)
   local result = support.run {stdin = lines, support.lua, "scripts/repl.lua", ...}
   lu.assertEquals(result.status, 0, result.stderr)
   return result.stdout, result.stderr
end

function tests.test_an_error_is_one_line_with_the_users_callers()
   lu.assertEquals(select(2, typed "vk.help 'zebra'\n"), "stdin:1: vlakern.help: no function has 'zebra' in its name\n")
   local output, errors = typed "function f()\n error 'no'\nend\nf()\n1 +\n2\nerror {}\nif true then\n"
   lu.assertStrMatches(errors, "stdin:2: no\n  at stdin:2\n  at stdin:1\ntable: %w+\n[^\n]*'end' expected[^\n]*\n")
   lu.assertStrContains(output, ">> 3\n")
end

function tests.test_habits_that_do_not_work_get_a_pointer()
   for line, pointer in pairs {["x.shape[1]"] = "use t:shape()", ["x:numpy()"] = "use t:totable()",
      ["vk.conv2d(x)"] = "there is vk.nn.conv2d", ["vk.nn.relu(x)"] = "there is vk.relu", ["x @ x"] = "use a:matmul(b)",
      ["x:repeat(2)"] = "use t:tile", ["torch.ones(2)"] = "the library is vk"} do
      lu.assertStrContains(select(2, typed("x = vk.ones(2)\n" .. line)), pointer)
   end
end

function tests.test_checkpoints_and_weights_print_their_shapes()
   local rows = "  block.2   [1000, 2]  float32  cpu\n  block.10  []         int64    cpu\n  step      7\n"
   local output = typed [[
      x, n = vk.ones(1000, 2, {device = "cpu"}), vk.ones({}, {dtype = "int64", device = "cpu"})
      {step = 7, block = {[10] = n, [2] = x}}
      print(require "vlakern.weights".open {["block.10"] = n, ["block.2"] = x, step = 7})
      {vk.ones(100):unbind()}
      loop = {} loop.again = loop
      loop
   ]]
   lu.assertStrContains(output, "> table of 2 tensors, 2,001 elements\n" .. rows)
   lu.assertStrContains(output, "> weights of 2 tensors, 2,001 elements\n" .. rows)
   lu.assertStrMatches(output, ".*\n  30 [^\n]*\n  %.%.%. 40 more\n  71 .*> table: %w+\n.*")
end

function tests.test_the_prompt_stays_after_a_script()
   local script = support.temporary("script.lua", "seen = table.concat({arg[0]:sub(-10), arg[2], ...}, ' ') error 'no'")
   local output, errors = typed("seen, early\n", "-i", "-e", "early = 5", script, "a", "-i")
   lu.assertEquals({output, errors:match "no\n$"}, {"> script.lua -i a -i\t5\n> \n", "no\n"})
end

function tests.test_what_tab_offers()
   local complete = require "vlakern.prompt.completion"
   local function offered(line)
      local names = complete(line)
      table.sort(names)
      return table.concat(names, " ")
   end
   rawset(_G, "typed", {x = require "vlakern".ones(2), vk = require "vlakern", text = "abc"})
   lu.assertEquals(offered "y = 1 + typed.vk.nn.conv", "conv1d conv2d")
   lu.assertEquals(offered "typed.x:ze", "zeros_like")
   lu.assertEquals(offered "f(x):resh", "reshape")
   lu.assertEquals(offered "a..typed.text:up", "upper")
   lu.assertEquals(offered "print(setmet", "setmetatable")
   lu.assertEquals(offered "typed.missing.a", "")
   rawset(_G, "typed", nil)
end

-- The script holds a pipe open, so `cat` ends only once the script has. Left alone, it goes on to print.
function tests.test_killing_the_command_ends_the_script()
   local script = support.temporary("waits.lua", [[
      io.open(..., "w"):close()
      for _ = 1, 300 do os.execute "sleep 0.1" end
      print "still running"
   ]])
   for lua in (support.lua .. "\n" .. support.run {"sh", "-c", "command -v lua5.1"}.stdout):gmatch "[^\n]+" do
      lu.assertEquals(support.output {"sh", "-c", [[
         { "$0" scripts/repl.lua "$1" "$2" &
           until [ -e "$2" ] || ! kill -0 $!; do sleep 0.05; done; kill -KILL $!; } | cat
         ls "$2" >/dev/null]], lua, script, support.temporary_folder() .. "/started"}, "")
   end
end

-- What a terminal shows of the prompt, as a shell script types at it. A terminal drops what was typed before Ctrl-C, so
-- the script can `await` a file, or wait until the screen has `shown` a pattern.
local function at_a_terminal(keys, device)
   local folder = support.temporary_folder()
   support.write(folder .. "/keys.sh", [[
      await() { for _ in $(seq 1200); do [ -e "$1" ] || sleep 0.05; done; }
      shown() { for _ in $(seq 1200); do grep -qsz "$1" screen && break; sleep 0.05; done; }
   ]] .. keys)
   local repl = shell.join {support.lua, support.output {"realpath", "scripts/repl.lua"}:match "[^\n]*"}
   return support.output {"sh", "-c", 'sh keys.sh | timeout 120 script -qfec "exec $0" screen', repl,
      cwd = folder, env = {VLAKERN_DEVICE = device, TERM = "dumb", INPUTRC = "/dev/null"}}
end

function tests.test_tab_completes_and_ctrl_c_drops_what_was_typed()
   lu.assertStrContains(at_a_terminal [[
      shown '> '
      printf 'kept = vk.zeros(2, 3):num\t()\nif true then\nkept = "half'
      shown half
      printf '\003'
      shown 'half.*> '
      printf 'print("after", kept, io.type(io.open "keys.\t)) io.open("done", "w")\n'
      await done
      printf '\004'
   ]], "after\t6\tfile")
end

support.on_devices(tests, "ctrl_c_stops_a_loop_and_frees_its_scope", function(device)
   local screen = at_a_terminal([[
      echo 'x = vk.ones {300, 300}; before = vk.memory.stats().live'
      echo 'vk.scope(function() local y = x + 1; io.open("looping", "w"); while true do y:matmul(x):free() end end)'
      await looping
      printf '\003'
      echo 'io.open("again", "w"); while true do end'
      await again
      printf '\003'
      echo 'print("after", x:sum():item(), vk.memory.stats().live - before < 1000); io.open("done", "w"); os.exit()'
      await done
   ]], device)
   lu.assertStrContains(screen, "interrupted!")
   lu.assertStrContains(screen, "after\t90000.0\ttrue")
end)

return tests
