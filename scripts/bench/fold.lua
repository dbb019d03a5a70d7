-- A warm pass of AlphaFold, features included, beside ColabFold's with its fused kernels.
dofile((arg[0]:match "^(.*/)" or "") .. "../launcher.lua")
local vk = require "vlakern"
local alphafold = require "vlakern.models.alphafold"
local amino_acids = require "vlakern.formats.amino_acids"
local columns = require("vlakern.workbench.common").columns
local command = require "vlakern.command"
local run_peer = require "bench.support.peer"
local wall_clock = require "bench.support.wall_clock"

local SIZES = {cuda = {"128", "261", "384", "768", "300+300"}, cpu = {"16", "8+8"}}
local DEPTH = 8000
-- The defaults: centres, and extra rows.
local ROWS = {[false] = {512, 5120}, [true] = {508, 2048}}

--- Random rows over chains of these lengths.
---@param size string
---@return alphafold.Job
local function random_job(size)
   local lengths, total = {}, 0
   for length in size:gmatch "%d+" do lengths[#lengths + 1], total = tonumber(length), total + tonumber(length) end
   local letters = vk.tensor({amino_acids.LETTERS:byte(1, -1)}, {dtype = "uint8", device = "cpu"})
   local text = letters[vk.randint(1, #letters, {DEPTH * total}, {device = "cpu"})]:bytes()
   local job = {chains = {}, rows = {}}
   for row = 1, DEPTH do job.rows[row] = text:sub((row - 1) * total + 1, row * total) end
   for i, length in ipairs(lengths) do job.chains[i], text = text:sub(1, length), text:sub(length + 1, total) end
   return job
end

--- The median time from the end of one pass to the end of the next, and whether they ran in pieces. A lone pass is
--- timed from the start.
local function time_pass(model, job, rows, passes)
   local ends, seconds = {passes == 1 and vk.clock() or nil}, {}
   local result = model(job, {clusters = rows[1], extra = rows[2], recycles = passes - 1, tolerance = 0,
      on_pass = function() ends[#ends + 1] = vk.clock() end})
   for i = 2, #ends do seconds[i - 1] = ends[i] - ends[i - 1] end
   return wall_clock.median(seconds), result.in_pieces
end

--- The two stacks by themselves, on the tensors that a pass gives them.
local function time_blocks(model, job, rows)
   local given, seconds = {}, 0
   model(job, {clusters = rows[1], extra = rows[2], recycles = 0, watch = function(stage, t)
      if stage == "embedded_z" then given.z = t:to(model.dtype):clone():keep() end
   end})
   for i, stack in ipairs {model.parts.main, model.parts.extra} do
      local m = vk.randn({rows[i], #given.z, stack.c_m}, {dtype = model.dtype, device = model.device})
      seconds = seconds + vk.bench(function() stack(m, given.z) end, {warmup = 1, runs = 3}).median
   end
   given.z:free()
   return seconds
end

local function measure(size, options, peer)
   vk.seed(0)
   local job, on = vk.scope(random_job, size), {device = options.device}
   local model = alphafold.random {multimer = #job.chains > 1, blocks = options.blocks, dtype = options.dtype,
      device = options.device}
   local rows = options.rows or ROWS[model.multimer]
   collectgarbage()
   vk.memory.reset_peak(on)
   local seconds, in_pieces = vk.scope(time_pass, model, job, rows, options.passes)
   local peak = vk.memory.stats(on).peak
   local function theirs(format, number) return number and format:format(number) or "" end
   local outside = in_pieces and "in pieces" or options.passes == 1 and "whole"
      or ("%.1f%%"):format(100 * (1 - time_blocks(model, job, rows) / seconds))
   return {size, ("%.1f"):format(1e3 * seconds), theirs("%.1f", peer.seconds and 1e3 * peer.seconds),
      theirs("%.2f", peer.seconds and peer.seconds / seconds), outside,
      ("%.2f"):format(peak / 2 ^ 30), theirs("%.2f", peer.peak and peer.peak / 2 ^ 30), theirs("%.0f", peer.first)}
end

command.main {
   name = "bench fold",
   description = "Times a pass of AlphaFold on random weights. PYTHON names the interpreter that has ColabFold.",
   options = function(parser)
      parser:argument("sizes", "Lengths; a complex's as 300+300."):args "*"
      parser:flag("--no-peer", "Leave ColabFold out. It runs on the GPU, in bfloat16.")
      parser:option("--memory", "A limit in GiB, under which long jobs run in pieces."):convert(tonumber)
      parser:option("--rows", "Centres and extra rows, in place of the model's."):args(2):convert(command.integer(1))
      parser:option("--passes", "How many to run.", "6"):convert(command.integer(1))
      parser:option("--blocks", "Fewer blocks, which take no less memory."):convert(command.integer(1))
      parser:option("--kernels", "Which kernels to use.", "best"):choices {"best", "portable", "plain"}
   end,
   run = function(options)
      vk.use_kernels(options.kernels)
      if options.memory then vk.memory.limit(math.floor(options.memory * 2 ^ 30), {device = options.device}) end
      local sizes = options.sizes[1] and options.sizes or SIZES[options.device]
      local peers = (options.no_peer or options.device == "cpu") and {} or run_peer("colabfold_jax.py", sizes)
      local rows = {{"residues", "ms", "ColabFold", "lead", "not blocks", "GiB", "ColabFold", "its first pass, s"}}
      for i, size in ipairs(sizes) do rows[i + 1] = vk.scope(measure, size, options, peers[size] or {}) end
      print(("%s, %s, %d rows\n%s"):format(vk.device_name(options.device), options.dtype, DEPTH, columns(rows, 1)))
   end,
}
