-- The evoformer command: time a block, run blocks on given tensors, or take an alignment to contacts.
local vk = require "vlakern"
local command = require "vlakern.command"
local duration = require("vlakern.workbench.common").duration
local evoformer = require "vlakern.models.evoformer"
local files = require "vlakern.formats.files"
local flops = require "vlakern.models.evoformer.flops"
local seeded = require "vlakern.models.evoformer.seeded"
local weights = require "vlakern.weights"

local counted, report = command.counted, command.report

local TIMED_SIZE = {cuda = {seqs = 512, residues = 384}, cpu = {seqs = 64, residues = 128}}
-- Under this many operations a block, launching its kernels takes about as long as running them.
local LAUNCH_BOUND = 1e11
local ALPHAFOLD_BLOCKS = 48
-- As CASP counts them.
local LONG_RANGE = 24
local LISTED_CONTACTS = 10

---@param options table
local function report_peak(options)
   report("memory", "%.1f MiB at the peak", vk.memory.stats {device = options.device}.peak / 2 ^ 20)
end

--- Calls `run` with the settings for a progress bar, and reports the time and memory that it took.
---@param options table
---@param run fun(settings: table): table<string, vlakern.Tensor>
---@return table<string, vlakern.Tensor>
local function run_once(options, run)
   vk.synchronize()
   vk.memory.reset_peak {device = options.device}
   local start = vk.clock()
   local results = run {progress = command.progress "blocks"}
   vk.synchronize()
   report("time", "%s", duration(vk.clock() - start))
   report_peak(options)
   return results
end

--- Stops if any result is not finite; else writes them to --out, in a type that NumPy has.
---@param results table<string, vlakern.Tensor>
---@param names string[]
---@param options table
local function deliver(results, names, options)
   local wide = {}
   for _, name in ipairs(names) do
      local t = results[name]
      local bad = vk.scope(function() return t:isfinite():logical_not():sum():item() end)
      if bad > 0 then
         command.fail("%d of the %d values of %s are not finite%s: check the inputs and weights%s", bad, t:numel(),
            name, options.out and ", so nothing was written" or "",
            options.dtype == "float16" and ", or use --dtype bfloat16" or "")
      end
      wide[name] = options.out and t:to(options.dtype == "float64" and "float64" or "float32", "cpu")
   end
   if not options.out then return end
   vk.save(options.out, wide)
   report("wrote", "%s: %s", options.out, table.concat(names, ", "))
end

--- The packed model. The unpacked weights end with the scope.
---@param pack function
---@param options table
---@param seeded_weights (fun(): table)?
---@return any
local function load_model(pack, options, seeded_weights)
   return vk.scope(function()
      vk.seed(options.seed or 0)
      return pack(options.weights or assert(seeded_weights)(),
         {dtype = options.dtype, device = options.device, opm_first = options.opm_first})
   end)
end

---@param options table
local function time_blocks(options)
   local device, blocks = options.device, options.blocks or 1
   local seqs, residues = options.seqs or TIMED_SIZE[device].seqs, options.residues or TIMED_SIZE[device].residues
   report("model", "%s at AlphaFold's widths, with random weights", counted(blocks, "block"))
   report("input", "%s x %s, random", counted(seqs, "sequence"), counted(residues, "residue"))
   local stack = load_model(evoformer.stack, options, function() return seeded.stack(blocks, nil, device) end)
   local placement = {dtype = options.dtype, device = device}
   -- z grows fastest: where it cannot fit, that is told before m is filled.
   local z, m = vk.randn({residues, residues, stack.c_z}, placement), vk.randn({seqs, residues, stack.c_m}, placement)
   local work, run = flops(seeded.ALPHAFOLD, seqs, residues), function(...) return stack(...) end
   local captured = device == "cuda" and work < LAUNCH_BOUND
   vk.memory.reset_peak {device = device}
   -- On the CPU this first run is the measure. On a GPU it also loads code, and more runs cost little.
   local seconds = vk.scope(function()
      local start = vk.clock()
      local new_m, new_z = stack(m, z, nil, nil, {progress = command.progress "blocks"})
      local elapsed = vk.clock() - start
      deliver({m = new_m, z = new_z}, {"m", "z"}, options)
      return elapsed
   end)
   if captured then run = vk.capture(run, m, z) end
   if device == "cuda" then seconds = vk.bench(function() return run(m, z) end, {warmup = 1}).median end
   report("time", "%s%s%s", duration(seconds), blocks > 1 and (", %s a block"):format(duration(seconds / blocks)) or "",
      captured and ", replayed as a CUDA graph" or "")
   report("speed", "%.3g TFLOP/s", blocks * work / seconds / 1e12)
   report_peak(options)
end

---@param options table
local function run_on_tensors(options)
   local input = weights.open(options.input, {prefix = ""}):tensors()
   for _, name in ipairs {"m", "z"} do
      if not vk.is_tensor(input[name]) then command.fail("%s has no tensor named %s", options.input, name) end
   end
   local stack = load_model(evoformer.stack, options)
   report("model", "%s, c_m %d, c_z %d, %s order", counted(stack.blocks, "block"), stack.c_m, stack.c_z,
      stack.opm_first and "multimer" or "monomer")
   report("input", "m %s, z %s, %smsa_mask, %spair_mask", input.m:shape(), input.z:shape(),
      input.msa_mask and "" or "no ", input.pair_mask and "" or "no ")
   deliver(run_once(options, function(settings)
      local m, z = stack(input.m, input.z, input.msa_mask, input.pair_mask, settings)
      return {m = m, z = z}
   end), {"m", "z"}, options)
   if stack.fused and not stack.opm_first then
      io.stderr:write "evoformer: warning: these weights are laid out as a multimer model's, which needs --opm-first\n"
   end
end

---@param contacts vlakern.Tensor
---@param query string
local function list_contacts(contacts, query)
   local residues = #query
   if residues <= LONG_RANGE then return print "\nThe query is too short for long-range contacts." end
   local position = vk.arange(1, residues, {device = contacts:device()})
   local distant = (position - position:unsqueeze(2)):ge(LONG_RANGE)
   local unlisted = vk.where(distant, contacts, -1):flatten()
   print(("\nThe likeliest contacts (under 8 Å) of residues at least %d apart, counted from 1:"):format(LONG_RANGE))
   local function residue(i) return query:sub(i, i) .. i end
   for _ = 1, math.min(LISTED_CONTACTS, distant:sum():item()) do
      local place = unlisted:argmax():item()
      local i, j = (place - 1) // residues + 1, (place - 1) % residues + 1
      print(("  %-6s %-6s %.3f"):format(residue(i), residue(j), unlisted[place]:item()))
      unlisted[place] = -1
   end
end

---@param options table
local function run_on_alignment(options)
   local alignment = evoformer.read_alignment(options.msa)
   local trunk = load_model(evoformer.trunk, options,
      function() return seeded.trunk(options.blocks or ALPHAFOLD_BLOCKS, options.device) end)
   report("model", "%s after %s, c_m %d, c_z %d%s", counted(trunk.main.blocks, "block"),
      counted(trunk.extra.blocks, "extra-MSA block"), trunk.main.c_m, trunk.main.c_z,
      options.weights and "" or ", with random weights: the contacts mean nothing")
   vk.seed(options.seed or 0)
   local features = evoformer.features(alignment,
      {clusters = options.clusters, extra = options.extra, sample = not options.no_sample, device = options.device})
   report("alignment", "%s, %s (%s dropped): %s, %d extra", counted(#alignment.rows[1], "residue"),
      counted(#alignment.rows, "sequence"), counted(alignment.duplicates, "duplicate"),
      counted(#features.msa_feat, "cluster"), #features.extra_feat)
   local results = run_once(options, function(settings) return trunk(features, settings) end)
   deliver(results, {"single", "z", "m", "distogram", "contacts"}, options)
   list_contacts(results.contacts, alignment.rows[1])
   if options.plot then vk.show(results.contacts, options.plot[1], {min = 0, max = 1}) end
end

--- The three uses, each with the options that it takes beside --device and --dtype.
local USES = {
   msa = {run = run_on_alignment, when = "with --msa",
      takes = "msa weights out blocks clusters extra seed no_sample plot"},
   input = {run = run_on_tensors, when = "with --input", takes = "input weights out opm_first"},
   timing = {run = time_blocks, when = "without --msa or --input", takes = "seqs residues blocks seed opm_first"},
}

--- Mistakes are found before the work, which can take long on a CPU.
---@param use table
---@param options table
local function check_options(use, options)
   local known = {device = true, dtype = true}
   for name in use.takes:gmatch "%S+" do known[name] = true end
   local unused = {}
   for name in pairs(options) do
      if not known[name] then unused[#unused + 1] = "--" .. name:gsub("_", "-") end
   end
   table.sort(unused)
   if unused[1] then command.fail("%s cannot be used %s (see --help)", table.concat(unused, " and "), use.when) end
   if options.input and not (options.weights and options.out) then command.fail "--input needs --weights and --out" end
   if options.weights and options.blocks then command.fail "--blocks is for random weights: --weights has its own" end
   if options.out then
      local ending = options.out:lower():match "%.(%a+)$"
      if ending ~= "safetensors" and ending ~= "npz" then command.fail "--out must end in .safetensors or .npz" end
      command.check_out(options, "weights", "input", "msa")
   end
   if options.plot and options.plot[1] then
      if not options.plot[1]:lower():find "%.png$" then command.fail "--plot must end in .png, or stand alone" end
      files.check_writable(options.plot[1])
   end
end

---@type vlakern.CommandSpec
return {
   name = "evoformer",
   description = "AlphaFold 2's Evoformer. With no files, it times a block at AlphaFold's widths on random weights.",
   epilog = [[
Examples:
   evoformer --seqs 128 --residues 256
   evoformer --weights params_model_1.npz --msa protein.a3m --out result.npz
   evoformer --weights block.safetensors --input in.safetensors --out out.safetensors]],
   options = function(parser)
      local function file(name, text) return parser:option(name, text):argname "FILE" end
      local function count(name, least, text) parser:option(name, text):convert(command.integer(least)):argname "N" end
      file("--weights", "DeepMind's .npz, or OpenFold's names in .pt or .safetensors (default: random).")
      file("--msa", "An alignment in A3M, aligned FASTA or Stockholm, to take to contacts.")
      file("--input", "m, z, and optionally msa_mask and pair_mask, to run through the main blocks.")
      file("--out", "A .safetensors or .npz file for m and z; with --msa also single, distogram and contacts.")
      count("--clusters", 1, "Sequences in the main MSA (default: 512).")
      count("--extra", 0, "Sequences in the extra MSA (default: 1024).")
      count("--seed", 0, "For drawing sequences and random weights (default: 0).")
      parser:flag("--no-sample", "Take sequences in file order.")
      file("--plot", "Draw the contacts in the terminal, or in this PNG file."):args "?"
      parser:flag("--opm-first", "Run the outer product mean first, as the blocks of multimer models do.")
      count("--seqs", 1, "Sequences to time (default: 512 on CUDA, 64 on the CPU).")
      count("--residues", 1, "Residues to time (default: 384 on CUDA, 128 on the CPU).")
      count("--blocks", 1, "Blocks with random weights (default: 1, or 48 with --msa).")
   end,
   run = function(options)
      local use = USES[options.msa and "msa" or options.input and "input" or "timing"]
      check_options(use, options)
      report("device", "%s (%s), %s", options.device, vk.device_name(options.device), options.dtype)
      use.run(options)
   end,
}
