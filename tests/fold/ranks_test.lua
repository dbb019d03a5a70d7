-- However a screen is divided or interrupted, it writes the files of one process.
local lu = require "luaunit"
local fold = require "tests.fold.support"
local shell = require "tests.support.shell"
local support = require "tests.support"

local tests = {}

local MSAS = "tests/data/screens"
local JOBS = 8

local function command(input, out, device, ...)
   return {shell.lua, "scripts/fold.lua", input, out, "--weights", "tests/data/alphafold/multimer.npz", "--msas", MSAS,
      "--max-msa", "8:8", "--num-recycle", 1, "--num-seeds", 2, "--device", device, ...}
end

-- The list, in which one job is bad, and the files that one process makes of it.
local function reference(device)
   local lines = {"id,sequence", "bad,MK1"}
   for i = 2, JOBS do
      local bait = support.read(("%s/%s.a3m"):format(MSAS, i % 2 == 0 and "a" or "b")):match "\n(%u+)"
      lines[#lines + 1] = ("job%d,%s:%s"):format(i, bait, ("GWEPTAK"):rep(i))
   end
   local input, out = support.temporary("jobs.csv", table.concat(lines, "\n")), support.temporary "out"
   lu.assertEquals(shell.run(command(input, out, device)).status, 1)
   lu.assertEquals(#fold.names(out), (JOBS - 1) * 7 + 3)
   return input, fold.contents(out)
end

local function assert_same_files(out, expected)
   local got = fold.contents(out)
   for name, bytes in pairs(expected) do lu.assertTrue(got[name] == bytes, name .. " differs") end
   for name in pairs(got) do lu.assertNotNil(expected[name], name .. " is left over") end
end

local function under_mpirun(ranks, words)
   if not package.searchpath("vlakern.ranks", package.cpath) then support.skip "this build has no MPI" end
   table.move(words, 1, #words, 6)
   words[1], words[2], words[3], words[4], words[5] = "timeout", 120, "mpirun", "-n", ranks
   words.env = {OMPI_ALLOW_RUN_AS_ROOT = 1, OMPI_ALLOW_RUN_AS_ROOT_CONFIRM = 1, OMPI_MCA_rmaps_base_oversubscribe = 1,
      PRTE_MCA_rmaps_default_mapping_policy = ":oversubscribe", OMP_NUM_THREADS = false}
   return shell.run(words)
end

support.on_devices(tests, "three_ranks", function(device)
   local input, expected = reference(device)
   local out = support.temporary "out"
   local result = under_mpirun(3, command(input, out, device))
   lu.assertEquals(result.status, 1)
   lu.assertStrContains(result.stderr, "1 of 8 jobs failed")
   assert_same_files(out, expected)
   lu.assertEquals({select(2, result.stdout:gsub("pass +job", "")), (select(2, result.stdout:gsub("of 8 jobs", "")))},
      {(JOBS - 1) * 4, JOBS})
   lu.assertStrContains(result.stdout, "for rank 2 of 3")
end)

function tests.test_more_ranks_than_jobs()
   local input, out = MSAS .. "/a.a3m", support.temporary "out"
   for _ = 1, 2 do lu.assertEquals(under_mpirun(3, command(input, out, "cpu")).status, 0) end
   lu.assertEquals(#fold.names(out), 9)
end

function tests.test_a_rank_that_fails_ends_them_all()
   local input, out = reference "cpu", support.temporary "out"
   local function with_second(word)
      return under_mpirun(2, {"sh", "-c", ('[ "$OMPI_COMM_WORLD_RANK" = 0 ] || set -- "$@" %s; exec "$@"'):format(word),
         "sh", table.unpack(command(input, out, "cpu"))})
   end
   for word, message in pairs {["--shard 1/2"] = "ranks see different jobs", ["--weights absent"] = "No such file"} do
      local result = with_second(word)
      lu.assertEquals(result.status, 1)
      lu.assertStrContains(result.stderr, message)
   end
end

function tests.test_processes_that_mpi_does_not_join_are_refused()
   local words = command(MSAS .. "/a.a3m", support.temporary "out", "cpu")
   words.env = {SLURM_STEP_NUM_TASKS = 4}
   local result = shell.run(words)
   lu.assertEquals(result.status, 1)
   lu.assertStrMatches(result.stderr, ".*4 processes were started.*give each its %-%-shard.*")
end

function tests.test_three_shards_at_once()
   local input, expected = reference "cpu"
   local out = support.temporary "out"
   local text = shell.output {"sh", "-c", 'for i in 1 2 3; do "$@" --shard $i/3 & done; wait', "sh",
      table.unpack(command(input, out, "cpu"))}
   assert_same_files(out, expected)
   lu.assertEquals(select(2, text:gsub("pass +job", "")), (JOBS - 1) * 4)
end

-- Each run is killed just before its nth renaming of a file: with a draft written, or amid the ranking.
function tests.test_a_killed_run_goes_on()
   local input, expected = reference "cpu"
   local out = support.temporary "out"
   local function run_until(renames)
      local words = command(input, out, "cpu")
      table.insert(words, 2, ([[-e local rename, left = os.rename, %d
         function os.rename(...)
            left = left - 1
            if left == 0 then os.execute "kill -KILL $PPID" end
            return rename(...)
         end]]):format(renames))
      return shell.run(words)
   end
   for _, renames in ipairs {1, 4, 6, 9, 11, 12, 19, 33} do
      lu.assertEquals(run_until(renames).status, 137)
      for name, bytes in pairs(fold.contents(out)) do lu.assertTrue((expected[name] or bytes) == bytes, name) end
   end
   lu.assertStrContains(run_until(-1).stdout, "4 done before")
   assert_same_files(out, expected)
   -- The bad job's record, and then the summary.
   lu.assertEquals(run_until(2).status, 137)
   run_until(-1)
   assert_same_files(out, expected)
end

return tests
