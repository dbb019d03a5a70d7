-- The esm command: from a FASTA file to embeddings and contacts, or to the scores of substitutions.
local vk = require "vlakern"
local command = require "vlakern.command"
local duration = require("vlakern.workbench.common").duration
local esm = require "vlakern.models.esm"
local files = require "vlakern.formats.files"
local notes = require "vlakern.formats.notes"
local read_sequences = require "vlakern.formats.sequences"

local counted, report = command.counted, command.report

local LONGEST_TRAINED = 1022

--- The records of a FASTA file, each of one chain with no gaps, under a name that can be a tensor's.
---@param path string
---@return vlakern.AlignmentRecord[]
local function read_proteins(path)
   local file, line_of, long = read_sequences(path, {may_list_jobs = true}), {}, {}
   if file.is_a3m then file.fail "it is Stockholm or a table, and FASTA is needed" end
   if file.headers[1] then file.fail("line %d describes a complex: give each chain a record", file.headers[1].line) end
   for _, record in ipairs(file.sequences) do
      if record.fault then file.fail("%s", record.fault) end
      -- A title pasted from a web page has no-break spaces between its words.
      record.name = record.name:gsub("\u{A0}.*", "")
      local name, row = record.name, record.row or ""
      local fault = name == "" and "needs a name after the '>'"
         or (not utf8.len(name) or name:find "%c") and "needs a name in UTF-8, with no control characters"
         or line_of[name] and ("has the name of line %d's: a name is a title's first word"):format(line_of[name])
         or row == "" and "has no residues"
         or row:find ":" and "has ':' between chains: give each chain a record"
         or row:find "[-.]" and "has gaps, as in an alignment: remove each '-' and '.'"
      if fault then file.fail("line %d: the record %s %s", record.line, files.quote(name), fault) end
      line_of[name], long[#long + 1] = record.line, #row > LONGEST_TRAINED and name or nil
   end
   if long[1] then
      notes.warn(path, "longer than the %d residues that ESM-2 was trained on, and run whole: %s", LONGEST_TRAINED,
         notes.list(long))
   end
   return file.sequences
end

---@param options table
---@return string[]
local function kinds_of_result(options)
   local kinds = options.mean_only and {"mean"} or {"embeddings", "mean"}
   kinds[#kinds + 1] = options.contacts and "contacts" or nil
   return kinds
end

--- All results are held until the file is written, so a lack of room would otherwise show only after long work.
---@param proteins vlakern.AlignmentRecord[]
---@param width integer
---@param options table
local function check_room(proteins, width, options)
   local values = 0
   for _, protein in ipairs(proteins) do
      local length = #protein.row
      values = values + width * (options.mean_only and 1 or length + 1) + (options.contacts and length ^ 2 or 0)
   end
   -- An .npz file is put together from a second copy.
   local needed = values * (options.dtype == "float64" and 8 or 4) * (files.extension(options.out) == "npz" and 2 or 1)
   local memory = vk.memory.stats {device = "cpu"}
   if needed > memory.limit - memory.live then
      command.fail("the results need %.1f GiB of memory, and there are %.1f: divide the file, or use --mean-only",
         needed / 2 ^ 30, (memory.limit - memory.live) / 2 ^ 30)
   end
end

---@param name string
---@param options table
local function refuse_not_finite(name, options)
   command.fail("%s is not finite, so nothing was written: check the weights%s", files.quote(name),
      options.dtype == "float16" and ", or use --dtype bfloat16" or "")
end

--- The results by their names in the file, on the CPU.
---@param model table
---@param proteins vlakern.AlignmentRecord[]
---@param options table
---@return table<string, vlakern.Tensor>
local function embed(model, proteins, options)
   local sequences, named, progress = {}, {}, command.progress "batches"
   for i, protein in ipairs(proteins) do sequences[i] = protein.row end
   local batches = esm.batches(sequences, {batch_tokens = options.batch_tokens})
   for done, places in ipairs(batches) do
      local batch = {}
      for i, place in ipairs(places) do batch[i] = sequences[place] end
      vk.scope(function()
         for i, result in ipairs(model(batch, {contacts = options.contacts})) do
            for _, kind in ipairs(kinds_of_result(options)) do
               local name = proteins[places[i]].name .. "." .. kind
               named[name] = result[kind]:to "cpu":keep()
               if not named[name]:isfinite():all():item() then refuse_not_finite(name, options) end
            end
         end
      end)
      progress(done, #batches)
   end
   return named
end

--- Prints a line for each variant.
---@param model table
---@param sequence string
---@param options table
---@return number[]
local function score(model, sequence, options)
   local variants = {}
   for variant in table.concat(options.score, " "):gmatch "[^%s,]+" do variants[#variants + 1] = variant end
   if not variants[1] then command.fail "--score needs a substitution such as A24G" end
   local scores = model:score(sequence, variants,
      {batch_tokens = options.batch_tokens, progress = command.progress "scoring"})
   for i, value in ipairs(scores) do
      if value ~= value or math.abs(value) == math.huge then refuse_not_finite(variants[i], options) end
      report(variants[i], "%.4f", value)
   end
   return scores
end

--- Mistakes are found before the weights are read.
---@param options table
local function check_options(options)
   if not (options.weights and options.fasta and (options.out or options.score)) then
      command.fail "needs --weights, --fasta, and --out or --score (see --help)"
   end
   if not options.out then
      if options.contacts or options.mean_only then command.fail "--contacts and --mean-only need --out" end
      return
   end
   local ending = options.out:lower():match "%.(%a+)$"
   if ending ~= "safetensors" and ending ~= "npz" then command.fail "--out must end in .safetensors or .npz" end
   command.check_out(options, "weights", "fasta")
   local folder, name = options.out:match "^(.-)([^/]*)$"
   if name:find "^model[-%dof]*%.safetensors$" and files.same(folder .. ".", options.weights) then
      command.fail "--out would overwrite --weights"
   end
end

---@param options table
local function run(options)
   -- argparse gives a list for each use of the option.
   for i, words in ipairs(options.score) do options.score[i] = table.concat(words, " ") end
   options.score = options.score[1] and options.score
   check_options(options)
   local proteins, residues = read_proteins(options.fasta), 0
   for _, protein in ipairs(proteins) do residues = residues + #protein.row end
   if options.score and proteins[2] then
      command.fail("--score needs a file of one sequence, and %s has %d", options.fasta, #proteins)
   end
   report("device", "%s (%s), %s", options.device, vk.device_name(options.device), options.dtype)
   local model = esm.load(options.weights, {dtype = options.dtype, device = options.device})
   report("model", "ESM-2: %s, width %d, %s", counted(model.blocks, "block"), model.width, counted(model.heads, "head"))
   report("input", "%s, %s", counted(#proteins, "sequence"), counted(residues, "residue"))
   if options.out then check_room(proteins, model.width, options) end
   local start = vk.clock()
   local scores = options.score and score(model, proteins[1].row, options)
   local named = options.out and embed(model, proteins, options)
   report("time", "%s", duration(vk.clock() - start))
   if not named then return end
   local kinds = kinds_of_result(options)
   if scores then
      named[proteins[1].name .. ".scores"], kinds[#kinds + 1] = vk.tensor(scores, {device = "cpu"}), "scores"
   end
   vk.save(options.out, named)
   report("wrote", "%s: NAME.%s", options.out, table.concat(kinds, ", NAME."))
end

---@type vlakern.CommandSpec
return {
   name = "esm",
   description = "ESM-2, from protein sequences to embeddings, contacts and the scores of substitutions.",
   epilog = [[
Examples:
   esm --weights esm2_t33_650M_UR50D --fasta proteins.fasta --out result.npz --contacts
   esm --weights esm2_t33_650M_UR50D --fasta protein.fasta --score A24G A24G:K30R]],
   dtype = {cuda = "float16", cpu = "float32"},
   options = function(parser)
      parser:option("--weights", "A model's folder, as Hugging Face's hub has it."):argname "FOLDER"
      parser:option("--fasta", "The sequences. Each is named by its title's first word."):argname "FILE"
      parser:option("--out", "A .safetensors or .npz file for NAME.embeddings and NAME.mean."):argname "FILE"
      parser:flag("--contacts", "Also write NAME.contacts.")
      parser:flag("--mean-only", "Leave out NAME.embeddings.")
      parser:option("--score", "Print the log-odds of each, such as A24G, in the file's one sequence."):args "+"
         :count "*":argname "VARIANT"
      parser:option("--batch-tokens", "The most tokens in a batch (default: 8192)."):convert(command.integer(1))
         :argname "N"
   end,
   run = run,
}
