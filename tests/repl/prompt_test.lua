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

support.on_devices(tests, "ctrl_c_stops_a_loop_and_frees_its_scope", function(device)
   local folder = support.temporary_folder()
   -- A terminal drops what was typed before Ctrl-C, so each line waits for the file that the last one makes.
   support.write(folder .. "/keys.sh", [[
      await() { for _ in $(seq 1200); do [ -e "$1" ] || sleep 0.05; done; }
      echo 'x = vk.ones {300, 300}; before = vk.memory.stats().live'
      echo 'vk.scope(function() local y = x + 1; io.open("looping", "w"); while true do y:matmul(x):free() end end)'
      await looping
      printf '\003'
      echo 'print("after", x:sum():item(), vk.memory.stats().live - before < 1000); io.open("done", "w"); os.exit()'
      await done
   ]])
   local repl = shell.join {support.lua, support.output {"realpath", "scripts/repl.lua"}:match "[^\n]*"}
   local screen = support.output {"sh", "-c", 'sh keys.sh | timeout 120 script -qec "exec $0" /dev/null', repl,
      cwd = folder, env = {VLAKERN_DEVICE = device}}
   lu.assertStrContains(screen, "interrupted!")
   lu.assertStrContains(screen, "after\t90000.0\ttrue")
end)

return tests
