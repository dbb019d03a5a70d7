-- Runs the tests, each file in a process of its own, so that a crash is one failure. See docs/testing.md.
local root = arg[0]:match "^(.*)/tests/run%.lua$" or "."
dofile(root .. "/scripts/launcher.lua")
package.path = ("%s/?.lua;%s/?/init.lua;%s"):format(root, root, package.path)

local argparse = require "argparse"
local shell = require "tests.support.shell"
local worker = require "tests.support.worker"

local SECONDS_PER_FILE = 900

local parser = argparse("./run test", "Runs every test, or those in the chosen files.")
parser:argument("files", "Files, or parts of their paths."):args "*"
parser:option("-k --only", "Runs the tests whose names hold this text.")
parser:option("-j --jobs", "Files to run at a time (default: one for each core)."):convert(tonumber)
parser:flag("-v --verbose", "Lists each test, and shows what the tests print.")
parser:option("--under", "A shell command that runs each file's process, such as a sanitizer.", "")
parser:option("--worker", "Runs one file, and logs its results here."):hidden(true)
local options = parser:parse()

if options.worker then return worker.run(options.files[1], options.only, options.worker) end

local function chosen_files()
   local listing = shell.output {"find", "tests", "-name", "*_test.lua", "-o", "-path", "tests/ops/*.lua", cwd = root}
   local files, used = {}, {}
   for file in listing:gmatch "[^\n]+" do
      local wanted = #options.files == 0
      for _, part in ipairs(options.files) do
         if file:find(part:gsub("^%./", ""), 1, true) then wanted, used[part] = true, true end
      end
      if wanted then files[#files + 1] = file end
   end
   for _, part in ipairs(options.files) do
      if not used[part] then parser:error(("no test file matches '%s'"):format(part)) end
   end
   -- The records take longest, so they start first.
   table.sort(files, function(a, b) return a:gsub("^tests/ops/", "/") < b:gsub("^tests/ops/", "/") end)
   return files
end

local function log_of(folder, file)
   return folder .. "/" .. file:gsub("/", "-")
end

-- An iterator over the files, in the order in which they finish.
local function run_all(files, folder)
   local cores = tonumber(shell.output {"env", "-u", "OMP_NUM_THREADS", "nproc"})
   local jobs = math.max(1, math.min(options.jobs or cores, #files))
   local runner, commands = shell.output {"realpath", arg[0]}:gsub("\n$", ""), {}
   for i, file in ipairs(files) do
      local log = log_of(folder, file)
      local words = {shell.lua, runner, file, "--worker", log, options.only and "--only=" .. options.only}
      commands[i] = ("timeout --foreground %d %s %s </dev/null >%s 2>&1; echo $? >%s; echo %s\0"):format(
         SECONDS_PER_FILE, options.under, shell.join(words), shell.quote(log .. ".output"),
         shell.quote(log .. ".status"), shell.quote(file))
   end
   -- Two threads a file still run the parallel loops; threads that spin would starve the other files.
   local environment = jobs > 1 and "OMP_NUM_THREADS=${OMP_NUM_THREADS:-2} OMP_WAIT_POLICY=passive" or ""
   return assert(io.popen(("cd %s && %s xargs -0 -r -n 1 -P %d sh -c <%s"):format(shell.quote(root), environment, jobs,
      shell.quote(shell.write(folder .. "/commands", table.concat(commands)))))):lines()
end

local totals, skip_reasons, failed_files = {passed = 0, failed = 0, skipped = 0}, {}, {}

local function report(file, log)
   local results, seconds = worker.results(log, tonumber(shell.read(log .. ".status") or ""))
   local counts = {passed = 0, failed = 0, skipped = 0}
   for _, result in ipairs(results) do
      counts[result.outcome] = counts[result.outcome] + 1
      totals[result.outcome] = totals[result.outcome] + 1
      if result.outcome == "failed" then
         print(("FAILED %s: %s\n   %s"):format(file, result.name, result.message:gsub("\n", "\n   ")))
      elseif options.verbose then
         print(("%-7s %s: %s"):format(result.outcome, file, result.name))
      end
      if result.outcome == "skipped" then skip_reasons[result.message] = (skip_reasons[result.message] or 0) + 1 end
   end
   if counts.failed > 0 then failed_files[#failed_files + 1] = file end
   if counts.failed > 0 or options.verbose then io.write(shell.read(log .. ".output") or "") end
   print(("%-4s %-44s %4d passed %4d skipped %6.1f s"):format(counts.failed > 0 and "FAIL" or "ok", file,
      counts.passed, counts.skipped, seconds))
end

local files, reported = chosen_files(), {}
local folder = shell.output {"mktemp", "-d"}:gsub("\n$", "")
for file in run_all(files, folder) do
   report(file, log_of(folder, file))
   reported[file] = true
end
-- Had xargs stopped early, these would have no log, and fail.
for _, file in ipairs(files) do
   if not reported[file] then report(file, log_of(folder, file)) end
end
shell.output {"rm", "-rf", folder}

for reason, count in pairs(skip_reasons) do print(("skipped %d: %s"):format(count, reason)) end
if #failed_files > 0 then print("failures in: " .. table.concat(failed_files, " ")) end
if totals.passed + totals.failed == 0 then print "No test ran." end
print(("%d passed, %d failed, %d skipped"):format(totals.passed, totals.failed, totals.skipped))
os.exit(totals.failed == 0 and totals.passed > 0)
