-- A screen of complexes of many lengths: its wall time beside its passes, or one rank beside several.
local folder_of_script = arg[0]:match "^(.*/)" or ""
dofile(folder_of_script .. "../launcher.lua")
local vk = require "vlakern"
local alphafold = require "vlakern.models.alphafold"
local amino_acids = require "vlakern.formats.amino_acids"
local command = require "vlakern.command"
local files = require "vlakern.formats.files"
local packing = require "vlakern.models.alphafold.packing"
local process = require "vlakern.process"
local run_peer = require "bench.support.peer"
local weights = require "vlakern.weights"

local SIZES = {cuda = {jobs = 200, shortest = 150, longest = 600, rows = 3000, blocks = 48, msa = "508:2048"},
   cpu = {jobs = 16, shortest = 30, longest = 60, rows = 300, blocks = 1, msa = "16:32"}}
local PASSES, SPECIES, PEER_SAMPLE = 4, 1500, 10
local SECONDS = {s = 1, ms = 1e-3, us = 1e-6}
-- Run before the command, it prints the memory that is held as each job ends.
local WATCH_MEMORY = [[
   local write = print
   function print(line)
      write(line)
      if line:find "^progress" then write("held", require("vlakern").memory.stats {device = %q}.reserved) end
   end]]

--- Writes a random alignment with UniProt's names, and gives its query.
local function write_alignment(path, length, rows)
   local letters = vk.tensor({amino_acids.LETTERS:byte(1, -1)}, {dtype = "uint8", device = "cpu"})
   local text, lines = letters[vk.randint(1, #letters, {rows * length}, {device = "cpu"})]:bytes(), {}
   for row = 1, rows do
      local sequence = text:sub((row - 1) * length + 1, row * length)
      lines[row] = (">tr|A%05d|A_S%d\n%s\n"):format(row, math.random(SPECIES), sequence)
   end
   files.replace(path, table.concat(lines))
   return text:sub(1, length)
end

--- The weights, a bait, and prey of evenly spread lengths. It gives each complex's size, as the peer takes it.
local function write_inputs(folder, size)
   local drawn, bait, prey, sizes = weights.random(packing.sizes {multimer = true, blocks = size.blocks}),
      size.shortest // 2, {}, {}
   alphafold.load(drawn)
   vk.save(folder .. "/weights.safetensors", drawn:tensors())
   for _, t in pairs(drawn:tensors()) do t:free() end
   write_alignment(folder .. "/bait.a3m", bait, size.rows)
   files.make_folder(folder .. "/msas")
   for i = 1, size.jobs do
      local length = size.shortest - bait + (size.longest - size.shortest) * (i - 1) // math.max(size.jobs - 1, 1)
      local query = vk.scope(write_alignment, ("%s/msas/%d.a3m"):format(folder, i), length, size.rows)
      prey[i], sizes[i] = (">prey%d\n%s\n"):format(i, query), bait .. "+" .. length
   end
   files.replace(folder .. "/prey.fasta", table.concat(prey))
   return sizes
end

--- Runs the screen after `launcher`, and gives its wall time and what it printed.
local function run_screen(folder, size, options, launcher)
   local words = {process.interpreter(), "-e", WATCH_MEMORY:format(options.device), folder_of_script .. "../fold.lua",
      folder .. "/prey.fasta", folder .. "/out", "--bait", folder .. "/bait.a3m", "--msas", folder .. "/msas",
      "--weights", folder .. "/weights.safetensors", "--max-msa", size.msa, "--num-recycle", PASSES - 1,
      "--recycle-early-stop-tolerance", 0, "--overwrite-existing-results", "--device", options.device, "--dtype",
      options.dtype}
   local start, screen = vk.clock(), assert(io.popen(launcher .. process.join(words)))
   local text = screen:read "a"
   if not screen:close() then command.fail "the screen failed" end
   return vk.clock() - start, text
end

--- A job's last pass has none of the host's work beside it, so it is the warm one.
local function report_screen(seconds, text, jobs)
   local warm, held = 0, {}
   for number, unit in text:gmatch("recycle=" .. PASSES - 1 .. " [^\n]*%(([%d.]+) (%l+)") do
      warm = warm + PASSES * tonumber(number) * SECONDS[unit]
   end
   for bytes in text:gmatch "\nheld\t(%d+)" do held[#held + 1] = tonumber(bytes) / 2 ^ 30 end
   command.report("wall", "%.1f s, which is %.3f times the warm passes' %.1f s", seconds, seconds / warm, warm)
   command.report("memory", "%.2f GiB held after the first job, %.2f at most, and %.2f after the last", held[1],
      math.max(table.unpack(held)), held[#held])
   command.report("vlakern", "%.0f jobs an hour", 3600 * jobs / seconds)
end

local function report_peer(sizes)
   local sample, warm, first = {}, 0, 0
   local count = math.min(PEER_SAMPLE, #sizes)
   for i = 1, count do sample[i] = sizes[math.ceil((i - 0.5) * #sizes / count)] end
   for _, peer in pairs(run_peer("colabfold_jax.py", sample)) do
      warm, first = warm + peer.seconds, first + peer.first
   end
   command.report("ColabFold", "%.0f jobs an hour in warm passes alone, and %.0f with its compiling",
      3600 * #sample / (PASSES * warm), 3600 * #sample / (first + (PASSES - 1) * warm))
end

command.main {
   name = "bench screen",
   description = "Times a pull-down on random weights. PYTHON names the interpreter that has ColabFold.",
   options = function(parser)
      parser:option("--jobs", "How many (default: 200, or 16 small ones on the CPU)."):convert(command.integer(2))
      parser:option("--ranks", "Compare so many ranks of one thread with one."):convert(command.integer(2))
      parser:flag("--no-peer", "Leave ColabFold out. It runs on the GPU, in bfloat16.")
   end,
   run = function(options)
      local size, folder = SIZES[options.device], os.tmpname() .. "-screen"
      local _ <close> = setmetatable({}, {__close = function()
         process.execute(process.join {"rm", "-rf", folder, folder:match "^(.*)%-screen$"})
      end})
      size.jobs = options.jobs or size.jobs
      files.make_folder(folder)
      vk.seed(0)
      math.randomseed(0)
      local sizes = vk.scope(write_inputs, folder, size)
      vk.memory.trim()
      command.report("device", "%s, %s; %d jobs of %d to %d residues", vk.device_name(options.device), options.dtype,
         size.jobs, size.shortest, size.longest)
      if options.ranks then
         local one = run_screen(folder, size, options, "OMP_NUM_THREADS=1 mpirun -n 1 ")
         local many = run_screen(folder, size, options, ("OMP_NUM_THREADS=1 mpirun -n %d "):format(options.ranks))
         return command.report("ranks", "%.1f s for one, and %.1f s for %d: %.2f times as fast", one, many,
            options.ranks, one / many)
      end
      local seconds, text = run_screen(folder, size, options, "")
      report_screen(seconds, text, size.jobs)
      if options.device == "cuda" and not options.no_peer then report_peer(sizes) end
   end,
}
