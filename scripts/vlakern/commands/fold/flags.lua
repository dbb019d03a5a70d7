-- The fold command's flags: ColabFold's, ours, and those of ColabFold's that we lack.
local command = require "vlakern.command"
local pairing = require "vlakern.formats.pairing"

local flags = {}

local NO_SEARCH = "there is no search server here: make an A3M with colabfold_search or colabfold_batch --msa-only, "
   .. "and give that as INPUT"
local NO_TEMPLATE_SEARCH = "there is no template search: put the structures in a folder, and give "
   .. "--templates --custom-template-path DIR"

--- Flags with what to do instead. One with "=" is accepted with that value, which asks for nothing.
local LACKING = {
   {"amber num-relax=0 use-gpu-relax relax-max-iterations relax-tolerance relax-stiffness relax-max-outer-iterations",
      "there is no relaxation: run colabfold_relax or OpenMM on the PDB files"},
   {"msa-only host-url af3-json", NO_SEARCH},
   {"pair-strategy=greedy", "leave it out: a species is paired wherever two chains have it"},
   {"pdb-hit-file local-pdb-path max-template-date max-template-hits custom-template-cache-path", NO_TEMPLATE_SEARCH},
   {"use-dropout num-ensemble=1 disable-cluster-profile", "for varied structures use --num-seeds or a small --max-msa"},
   {"save-all save-single-representations save-pair-representations no-use-probs-extra",
      "a Lua script gets the tensors from vlakern.models.alphafold"},
   {"jobname-prefix", "a job is named after its file, its FASTA record or its id: rename that"},
   {"calc-extra-ptm", "leave it out: a complex's scores always have pairwise_iptm"},
   {"zip skip-output", "leave it out, and pack or remove the files afterwards"},
   {"sort-queries-by=length", "leave it out: the longest jobs run first"},
   {"recompile-padding compile-mode use-pallas disable-unified-memory debug-logging",
      "leave it out: nothing is compiled, and JAX is not used"},
}

local MODEL_TYPES = {"auto", "alphafold2", "alphafold2_ptm", "alphafold2_multimer_v3"}
local OLD_MODEL_TYPES = {AlphaFold2 = "alphafold2", ["AlphaFold2-ptm"] = "alphafold2_ptm",
   ["AlphaFold2-multimer-v3"] = "alphafold2_multimer_v3"}

---@param text string
---@return string?, string?
local function model_type(text)
   for _, name in ipairs(MODEL_TYPES) do
      if name == (OLD_MODEL_TYPES[text] or text) then return name end
   end
   return nil, ("must be one of %s, got '%s'"):format(table.concat(MODEL_TYPES, ", "), text)
end

---@param text string
---@return integer[]?, string?
local function model_order(text)
   local order, listed = {}, {}
   for word in (text .. ","):gmatch "(.-)," do
      local number = tonumber(word:match "^ *[1-5] *$" or "")
      if not number or listed[number] then return nil, ("needs distinct models of 1,2,3,4,5, got '%s'"):format(text) end
      order[#order + 1], listed[number] = number, true
   end
   return order
end

---@param text string
---@return integer[]?, string?
local function max_msa(text)
   local centres, extra = text:match "^(%d+):(%d+)$"
   local sizes = {command.integer(1)(centres or ""), (command.integer(0)(extra or ""))}
   if sizes[1] and sizes[2] then return sizes end
   return nil, ("needs --max-seq and --max-extra-seq, such as 512:1024, got '%s'"):format(text)
end

---@param text string
---@return number?, string?
local function not_negative(text)
   local value = tonumber(text)
   if value and value >= 0 then return value end
   return nil, ("needs a number of at least 0, got '%s'"):format(text)
end

---@param text string
---@return integer[]?, string?
local function shard(text)
   local before, after = text:match "^(%d+)/(%d+)$"
   local own, count = command.integer(1)(before or ""), command.integer(1)(after or "")
   if own and count and own <= count then return {own, count} end
   return nil, ("needs I/N with I from 1 to N, such as 1/8, got '%s'"):format(text)
end

---@param text string
---@return string[]?, string?
local function chain_names(text)
   local names = {}
   for word in (text .. ","):gmatch "(.-)," do
      local name = word:match "^ *(%w+) *$"
      if not name then return nil, ("needs the chains' names, such as B or A,C, got '%s'"):format(text) end
      names[#names + 1] = name
   end
   return names
end

---@param parser table
local function declare_lacking(parser)
   for _, group in ipairs(LACKING) do
      for name, harmless in group[1]:gmatch "([^%s=]+)=?(%S*)" do
         parser:option("--" .. name):args(harmless == "" and "?" or 1):hidden(true):action(function(_, _, value)
            if value ~= harmless then command.fail("--%s is not supported; %s", name, group[2]) end
         end)
      end
   end
end

--- Adds the arguments and flags to an argparse parser.
---@param parser table
function flags.declare(parser)
   local function option(name, argname, convert, text)
      return parser:option(name, text):argname(argname):convert(convert or tostring)
   end
   local function count(name, least, text) return option(name, "N", command.integer(least), text) end
   parser:argument("input", "An alignment, ColabFold's A3M for a complex, a FASTA or CSV of jobs with ':' between "
      .. "chains, a structure, or a folder of those."):argname "INPUT":args "?"
   parser:argument("out", "The folder for the results."):argname "OUT":args "?"
   option("--data", "DIR", nil, "The folder of DeepMind's weights (default: ~/.cache/colabfold).")
   option("--weights", "FILE", nil, "One file of weights, in place of --data.")
   option("--model-type", "TYPE", model_type, "alphafold2, alphafold2_ptm or alphafold2_multimer_v3 "
      .. "(default: auto, which is the second for one chain and the third for a complex).")
   count("--num-models", 1, "How many models to run (default: 5).")
   option("--model-order", "LIST", model_order, "Which models, in order (default: 1,2,3,4,5).")
   count("--num-recycle", 0, "Passes after the first (default: 3, or 20 in the multimer).")
   option("--recycle-early-stop-tolerance", "X", not_negative,
      "Stop once a pass changes distances by less (default: 0, or 0.5 Å in the multimer).")
   count("--num-seeds", 1, "Seeds to run each model with (default: 1).")
   count("--random-seed", 0, "The first seed (default: 0).")
   count("--max-seq", 1, "Rows of the main MSA, with a monomer's 4 templates (default: 512, or 508 in the multimer).")
   count("--max-extra-seq", 0, "Rows of the extra MSA (default: 5120, or 2048 in the multimer).")
   option("--max-msa", "N:M", max_msa, "Both of those at once.")
   count("--clusters", 1, "Sequences in the main MSA, in place of --max-seq.")
   count("--extra", 0, "The same as --max-extra-seq.")
   parser:flag("--no-sample", "Take sequences in file order, and mask nothing.")
   option("--msa-mode", "single_sequence", nil, "Ignore INPUT's alignment.")
   option("--msas", "DIR", nil, "A folder of alignments, in which each chain's is found by its sequence.")
   option("--bait", "FILE", nil, "Fold each job of this file with each of INPUT's.")
   parser:option("--pair-mode", "The rows that a complex takes of its chains' alignments: unpaired_paired (default), "
      .. "paired or unpaired."):choices(pairing.MODES):argname "MODE"
   option("--initial-guess", "FILE", nil, "Start from this structure, or without FILE from each job's own."):args "?"
   parser:flag("--templates", "Use the templates in --custom-template-path.")
   option("--custom-template-path", "DIR", nil, "A folder of PDB or mmCIF files, or one.")
   option("--template-chains", "LIST", chain_names, "Only these chains, such as B, take templates: from "
      .. "--custom-template-path, or else from the job's own structure.")
   parser:option("--rank", "plddt, ptm, iptm or multimer (default: auto, the first for one chain and the last for a "
      .. "complex)."):choices {"auto", "plddt", "ptm", "iptm", "multimer"}:argname "SCORE"
   option("--stop-at-score", "X", not_negative, "Stop once the ranking score, from 0 to 100, is higher.")
   parser:flag("--save-recycles", "Write the structure after each pass too.")
   parser:flag("--mmcif", "Write mmCIF in place of PDB.")
   parser:flag("--overwrite-existing-results", "Fold the jobs that have a .done.txt in OUT too.")
   option("--shard", "I/N", shard, "Fold only the Ith of N shares of the jobs, from 1.")
   option("--memory", "GIB", not_negative, "The most that tensors may take on the device (default: all of it).")
   declare_lacking(parser)
end

--- Refuses flags that contradict each other, and leaves one name for each setting.
---@param options table
function flags.settle(options)
   local function exclude(first, ...)
      for _, second in ipairs {...} do
         if options[first] and options[second] then
            command.fail("give --%s or --%s, not both", first, (second:gsub("_", "-")))
         end
      end
   end
   if options.input and not options.out then command.fail "give a folder for the results after INPUT (see --help)" end
   if not options.input and (options.weights or options.data or options.bait) then
      command.fail "give INPUT and OUT (see --help)"
   end
   if options.msa_mode and options.msa_mode ~= "single_sequence" then
      command.fail("--msa-mode can only be single_sequence; %s", NO_SEARCH)
   end
   if options.templates and not (options.custom_template_path or options.template_chains) then
      command.fail("--templates alone is not supported; %s", NO_TEMPLATE_SEARCH)
   end
   if options.custom_template_path and not options.templates then
      command.fail "--custom-template-path needs --templates"
   end
   if (options.num_models or 1) > 5 then command.fail("--num-models must be at most 5, got %d", options.num_models) end
   if options.weights and (options.num_models or 1) > 1 then
      command.fail "--weights is one model: for several, give their folder as --data"
   end
   exclude("msas", "msa_mode")
   exclude("weights", "data", "model_order")
   exclude("clusters", "max_seq", "max_msa")
   exclude("extra", "max_extra_seq", "max_msa")
   if options.max_msa then options.max_seq, options.max_extra_seq = table.unpack(options.max_msa) end
   options.extra = options.extra or options.max_extra_seq
   options.random_seed, options.num_seeds = options.random_seed or 0, options.num_seeds or 1
   if options.model_type == "auto" then options.model_type = nil end
   if options.rank == "auto" then options.rank = nil end
end

--- The options that shape a result, as text. Paths are left out, since a run may go on from another folder or host.
---@param options table
---@return string
function flags.settings(options)
   local words = {}
   for name in ("model_type num_models model_order num_recycle recycle_early_stop_tolerance num_seeds random_seed "
      .. "max_seq clusters extra no_sample msa_mode pair_mode templates template_chains rank stop_at_score "
      .. "save_recycles mmcif dtype"):gmatch "%S+" do
      local value = type(options[name]) == "table" and table.concat(options[name], ",") or options[name]
      words[#words + 1] = value and ("%s=%s"):format(name, value) or nil
   end
   for _, name in ipairs {"msas", "initial_guess"} do words[#words + 1] = options[name] and name or nil end
   return table.concat(words, " ")
end

return flags
