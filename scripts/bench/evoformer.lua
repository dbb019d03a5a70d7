-- The Evoformer block beside ColabFold and the best PyTorch, by sublayer and whole, with its error and its peak memory.
dofile((arg[0]:match "^(.*/)" or "") .. "../launcher.lua")
local vk = require "vlakern"
local columns_of = require("vlakern.workbench.common").columns
local command = require "vlakern.command"
local count_flops = require "vlakern.models.evoformer.flops"
local evoformer = require "vlakern.models.evoformer"
local hard_cases = require "bench.support.hard_cases"
local run_peer = require "bench.support.peer"
local seeded = require "vlakern.models.evoformer.seeded"

local SIZES = {cuda = {{128, 256}, {512, 384}, {512, 768}}, cpu = {{64, 128}}}
local COLABFOLD_SIZES, COLABFOLD_BLOCKS = {"1x384", "8x152", "512x264", "512x384", "508x1048", "5120x384"}, 8

--- Each mask hides a tenth of its entries, at random, so that no tile of it is all ones.
local function random_inputs(stack, sequences, residues)
   local like = {dtype = stack.dtype, device = stack.device}
   local function mask(rows) return vk.rand({rows, residues}, {device = stack.device}):gt(0.1):to "float32" end
   return vk.scope(function()
      return {
         m = vk.randn({sequences, residues, stack.c_m}, like),
         z = vk.randn({residues, residues, stack.c_z}, like),
         msa_mask = mask(sequences),
         pair_mask = mask(residues),
      }
   end)
end

local function apply(stack, s)
   return stack(s.m, s.z, s.msa_mask, s.pair_mask)
end

local function seconds_of(fn, ...)
   local arguments = {...}
   return vk.bench(function() return fn(table.unpack(arguments)) end, {seconds = 0.05}).median
end

local function milliseconds(seconds)
   return seconds and ("%.3f"):format(seconds * 1e3) or "-"
end

local function ratio(theirs, ours)
   return theirs and ("%.2fx"):format(theirs / ours) or "-"
end

--- Operations a second in a large product.
local function measure_ceiling(block)
   local size = block.device == "cuda" and 8192 or 2048
   local square <close> = vk.randn({size, size}, {dtype = block.dtype, device = block.device})
   return 2 * size ^ 3 / seconds_of(vk.matmul, square, square:transpose(1, 2))
end

--- The peer gets the weights, and an input with our result for it.
local function ask_peer(block, weights, sizes)
   local path, s = os.tmpname(), random_inputs(block, table.unpack(sizes[1]))
   local file = path .. ".safetensors"
   local _ <close> = setmetatable({}, {__close = function()
      os.remove(path)
      os.remove(file)
   end})
   s["result.m"], s["result.z"] = apply(block, s)
   for name, weight in pairs(weights) do s[name] = weight end
   vk.save(file, s)
   local arguments = {block.device, file}
   for _, size in ipairs(sizes) do arguments[#arguments + 1] = table.concat(size, "x") end
   return (run_peer("evoformer_torch.py", arguments))
end

local function show_block(block, size, peer, ceiling)
   local s, columns = random_inputs(block, table.unpack(size)), "%-20s %9s %9s %8s %9s %9s %8s"
   local total_flops, flops = count_flops(seeded.ALPHAFOLD, table.unpack(size))
   local function show(name, own, best, masked, operations)
      print(columns:format(name, milliseconds(own), milliseconds(best), ratio(best, own), milliseconds(masked),
         milliseconds(operations / ceiling), ("%.4g"):format(operations / own / 1e12)))
   end
   print("\n" .. columns:format(table.concat(size, " x ") .. ", ms", "vlakern", "PyTorch", "lead", "masks on", "floor",
      "TFLOP/s"))
   local best_total, masked_total = peer and 0, peer and 0
   for _, sublayer in ipairs(block.sublayers) do
      local masked = peer and peer[sublayer.name .. ".masked"]
      local best = peer and math.min(masked, peer[sublayer.name] or masked)
      if peer then best_total, masked_total = best_total + best, masked_total + masked end
      show(sublayer.name, seconds_of(sublayer.run, s), best, masked, flops[sublayer.name])
   end
   show("block", seconds_of(apply, block, s), best_total, masked_total, total_flops)
end

local function time_block(block, sequences, residues)
   return vk.scope(function() return seconds_of(apply, block, random_inputs(block, sequences, residues)) end)
end

local function show_other_sizes(block, peers)
   local odd, even = time_block(block, 509, 381), time_block(block, 512, 384)
   print(("\nblock, 509 x 381: %s ms, %+.1f%% on 512 x 384"):format(milliseconds(odd), 100 * (odd / even - 1)))
   local extra = evoformer.block(seeded.block(seeded.ALPHAFOLD_EXTRA), {dtype = block.dtype})
   print(("extra-MSA block, 5120 x 384: %s ms"):format(milliseconds(time_block(extra, 5120, 384))))

   for _, residues in ipairs {384, 768, 1024} do
      local s, times = random_inputs(block, 1, residues), {}
      for _, sublayer in ipairs(block.sublayers) do
         if sublayer.name:find "tri_mul" then times[#times + 1] = milliseconds(seconds_of(sublayer.run, s)) end
      end
      print(("triangle multiplication, N = %d: %s ms"):format(residues, table.concat(times, " and ")))
   end
   local s = random_inputs(block, 1, 1024)
   local function random(shape) return vk.randn(shape, {dtype = block.dtype}) end
   local heads, cudnn = {1024, 1024, 4, 32}, peers.core and peers.core.cudnn
   local core = seconds_of(vk.nn.attention, random(heads), random(heads), random(heads),
      {bias = random {4, 1024, 1024}, mask = s.pair_mask})
   print(("triangle attention core, N = 1024: %s ms; cuDNN with no mask %s ms, %s")
      :format(milliseconds(core), milliseconds(cudnn), ratio(cudnn, core)))
end

--- As the peer does it: a block's share of a stack, with masks that hide nothing.
local function time_stack(size, dtype)
   local sequences, residues = size:match "(%d+)x(%d+)"
   local widths = tonumber(sequences) > 1024 and seeded.ALPHAFOLD_EXTRA or seeded.ALPHAFOLD
   local stack = evoformer.stack(seeded.stack(COLABFOLD_BLOCKS, widths), {dtype = dtype})
   local s = random_inputs(stack, tonumber(sequences), tonumber(residues))
   s.msa_mask:fill_(1)
   s.pair_mask:fill_(1)
   return seconds_of(apply, stack, s) / COLABFOLD_BLOCKS
end

local function show_beside_colabfold(options, peers)
   local rows = {{"block, ms", "ColabFold", "vlakern", "lead", "portable", "lead"}}
   for i, size in ipairs(COLABFOLD_SIZES) do
      local theirs = peers[size] and peers[size].seconds
      rows[i + 1] = {size, milliseconds(theirs)}
      for _, kernels in ipairs {"best", "portable"} do
         vk.use_kernels(kernels)
         local ours = vk.scope(time_stack, size, options.dtype)
         table.move({milliseconds(ours), ratio(theirs, ours)}, 1, 2, #rows[i + 1] + 1, rows[i + 1])
      end
   end
   vk.use_kernels(options.kernels)
   print("\n" .. columns_of(rows, 1))
end

local function show_peak(dtype)
   local stack = vk.scope(function() return evoformer.stack(seeded.stack(48), {dtype = dtype}) end)
   local s = random_inputs(stack, 512, 768)
   vk.memory.reset_peak()
   apply(stack, s)
   local peak = vk.memory.stats().peak / 2 ^ 30
   print(("peak over 48 blocks at 512 x 768, with weights and inputs: %.3f GiB"):format(peak))
end

command.main {
   name = "bench evoformer",
   description = "Times one block at AlphaFold's widths, masks on. PYTHON names the interpreter that has the peers.",
   dtype = {cuda = "bfloat16", cpu = "float32"},
   options = function(parser)
      parser:flag("--no-peer", "Leave both peers out. They run in bfloat16 on CUDA, and PyTorch in float32 on the CPU.")
      parser:option("--peer", "Run only this one."):choices {"pytorch", "colabfold"}
      parser:option("--kernels", "Which kernels to use.", "best"):choices {"best", "portable", "plain"}
   end,
   run = function(options)
      vk.use_kernels(options.kernels)
      local weights, sizes = seeded.block(nil, options.device), SIZES[options.device]
      -- Both sides start from the same rounded weights.
      for name, weight in pairs(weights) do weights[name] = weight:to(options.dtype) end
      local block = evoformer.block(weights, {dtype = options.dtype, device = options.device})
      local function wanted(peer) return not options.no_peer and (options.peer or peer) == peer end
      local peers = wanted "pytorch" and vk.scope(ask_peer, block, weights, sizes) or {}
      local ceiling = vk.scope(measure_ceiling, block)
      print(("%s, %s; a large product runs at %.4g TFLOP/s")
         :format(vk.device_name(options.device), options.dtype, ceiling / 1e12))
      for _, size in ipairs(sizes) do vk.scope(show_block, block, size, peers[table.concat(size, "x")], ceiling) end
      if options.device == "cpu" then return end
      show_beside_colabfold(options, wanted "colabfold" and run_peer("colabfold_jax.py", COLABFOLD_SIZES) or {})
      hard_cases.show_sharp()
      hard_cases.show_lopsided()
      vk.scope(show_other_sizes, block, peers)
      vk.scope(show_peak, options.dtype)
      for _, name in ipairs(peers.error and {"m", "z"} or {}) do
         local own, theirs = peers.error["vlakern." .. name], peers.error["torch." .. name]
         print(("error in %s against float32: %.2e; PyTorch %.2e, %.2f of it"):format(name, own, theirs, own / theirs))
      end
   end,
}
