-- The ranking of all the jobs in a folder of results, as summary.csv and index.html.
local describe = require "vlakern.commands.fold.describe"
local files = require "vlakern.formats.files"
local index_page = require "vlakern.commands.fold.index_page"
local records = require "vlakern.commands.fold.records"
local scores = require "vlakern.commands.fold.scores"

local summary = {}

---@class fold.Column
---@field key string its name in the CSV
---@field title string? on the page, which leaves out the others
---@field format string? of a number

---@type fold.Column[]
local COLUMNS = {
   {key = "rank", title = "Rank", format = "%d"}, {key = "job", title = "Job"}, {key = "chains", title = "Chains"},
   {key = "score", title = "Score", format = "%.2f"}, {key = "iptm", title = "ipTM", format = "%.4f"},
   {key = "ipsae", title = "ipSAE", format = "%.4f"}, {key = "pdockq2", title = "pDockQ2", format = "%.4f"},
   {key = "interface_pae", title = "Interface PAE, Å", format = "%.2f"}, {key = "pdockq", format = "%.4f"},
   {key = "contacts", title = "Contacts", format = "%d"}, {key = "plddt", title = "pLDDT", format = "%.2f"},
   {key = "ptm", title = "pTM", format = "%.4f"}, {key = "complex_iptm", format = "%.4f"}, {key = "ranked_by"},
   {key = "residues", title = "Residues", format = "%d"}, {key = "sequences", title = "Sequences", format = "%d"},
   {key = "paired", title = "Paired", format = "%d"}, {key = "unaligned"}, {key = "structure"}, {key = "status"},
   {key = "cause"},
}

-- Scores of different kinds do not compare, so each kind has its part of the ranking.
local KINDS = {multimer = 1, iptm = 2, ptm = 3, plddt = 4}

--- What the summary keeps of a job: its best prediction's scores.
---@param run fold.Run
---@param structure string the name of that one's file
---@return table # the scores of a fold.Record
function summary.record_of(run, structure)
   local best, job, interfaces = run.ranked[1], run.job, {}
   for i, pair in ipairs(best.interfaces) do
      interfaces[i] = {chains = scores.pair_name(pair.first, pair.second), iptm = pair.iptm, interface_pae = pair.pae,
         ipsae = math.max(table.unpack(pair.ipsae)), pdockq2 = math.max(table.unpack(pair.pdockq2)),
         pdockq = pair.pdockq, contacts = pair.contacts}
   end
   return {ranked_by = run.rank, score = best.score, plddt = best.mean_plddt, ptm = best.ptm,
      complex_iptm = best.iptm, interfaces = interfaces, residues = #job.rows[1], structure = structure,
      sequences = job.aligned and #job.rows or 1, paired = describe.paired_rows(job),
      unaligned = job.aligned and table.concat(describe.chains_alone(job), " ") or "all"}
end

--- Best first; then those with no score, and the failures last.
---@param folder string
---@param names string[]
---@return fold.Record[]
local function ranked_records(folder, names)
   local all, kind = {}, {}
   for _, name in ipairs(names) do all[#all + 1] = records.read(folder, name:match "^(.*)%.(%l+)%.txt$") end
   for _, record in ipairs(all) do
      record.score = KINDS[record.ranked_by] and tonumber(record.score) or nil
      kind[record] = record.cause and 6 or record.score and KINDS[record.ranked_by] or 5
   end
   table.sort(all, function(a, b)
      if kind[a] ~= kind[b] then return kind[a] < kind[b] end
      if a.score ~= b.score then return a.score > b.score end
      return a.stem < b.stem
   end)
   return all
end

--- A row for each pair of a job's chains, or one for the job. Each has its cells as text by key, and the job's stem.
---@param ranked fold.Record[]
---@return table<string, string>[]
local function rows_of(ranked)
   local rows = {}
   for rank, record in ipairs(ranked) do
      record.rank, record.job = record.score and rank, record.name or records.printable(record.stem)
      record.status = record.cause and "failed" or "done"
      for _, pair in ipairs(record.interfaces and record.interfaces[1] and record.interfaces or {{}}) do
         local row = {stem = record.stem}
         for _, column in ipairs(COLUMNS) do
            local value = pair[column.key] or record[column.key]
            row[column.key] = value and (column.format or "%s"):format(value) or ""
         end
         rows[#rows + 1] = row
      end
   end
   return rows
end

--- A spreadsheet would run a cell that starts as a formula does, so that gets an apostrophe.
---@param text string
---@return string
local function text_cell(text)
   text = text:gsub("^%s*[-+=@]", "'%0")
   return text:find '[",;]' and '"' .. text:gsub('"', '""') .. '"' or text
end

---@param rows table<string, string>[]
---@return string
local function to_csv(rows)
   local lines, keys = {}, {}
   for i, column in ipairs(COLUMNS) do keys[i] = column.key end
   for i, row in ipairs(rows) do
      local cells = {}
      for place, column in ipairs(COLUMNS) do cells[place] = text_cell(row[column.key]) end
      lines[i] = table.concat(cells, ",") .. "\n"
   end
   return table.concat(keys, ",") .. "\n" .. table.concat(lines)
end

--- Another shard may end a job meanwhile, and have its summary replaced by this one. So it is written until it is true.
---@param folder string
function summary.write(folder)
   local names = records.list(folder)
   repeat
      local rows, written = rows_of(ranked_records(folder, names)), table.concat(names, "/")
      files.replace(folder .. "/summary.csv", to_csv(rows))
      files.replace(folder .. "/index.html", index_page(COLUMNS, rows))
      names = records.list(folder)
   until table.concat(names, "/") == written
end

return summary
