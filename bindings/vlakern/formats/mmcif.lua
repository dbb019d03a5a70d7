-- The PDBx/mmCIF format: tables of named columns.
local files = require "vlakern.formats.files"

local mmcif = {}

local ATOM_COLUMNS = {"group_PDB", "id", "type_symbol", "label_atom_id", "label_alt_id", "label_comp_id",
   "label_asym_id", "label_entity_id", "label_seq_id", "pdbx_PDB_ins_code", "Cartn_x", "Cartn_y", "Cartn_z",
   "occupancy", "B_iso_or_equiv", "auth_seq_id", "auth_asym_id", "pdbx_PDB_model_num"}

--- Calls `take(token, is_quoted, line)` for each word, quoted string and text field. A text field is given as "".
---@param text string
---@param take fun(token: string, is_quoted: boolean, line: integer)
---@param fail vlakern.Fail
local function each_token(text, take, fail)
   local field_start
   for number, line in files.lines(text) do
      local position = 1
      if line:find "^;" then
         if field_start then take("", true, number) end
         field_start, position = not field_start and number or nil, 2
      end
      while not field_start do
         local start, first, after = line:match("^%s*()(%S)%S*()", position)
         if not first or first == "#" then break end
         if first == "'" or first == '"' then
            -- A quote closes its string only before a space, so 'O5'' needs no escape.
            after = line:match(first .. "%f[%s\0]()", start + 1) or fail("line %d: a quote is not closed", number)
            take(line:sub(start + 1, after - 2), true, number)
         else
            take(line:sub(start, after - 1), false, number)
         end
         position = after
      end
   end
   if field_start then fail("line %d: the text that starts here with ';' does not end", field_start) end
end

--- Gives each row of the first data block's tables to the reader of that name. A row has its values by lower-case
--- column, less "." and "?", which mean that there is none.
---@param text string
---@param readers table<string, fun(row: table<string, string>, line: integer)>
---@param fail vlakern.Fail
local function each_row(text, readers, fail)
   local category, columns, row, filled, in_loop, has_values, last_line, blocks = nil, {}, {}, 0, false, false, 0, 0
   local function end_table()
      if readers[category] and in_loop and filled > 0 then
         fail("line %d: the last row of _%s has %d of its %d values", last_line, category, filled, #columns)
      end
      if readers[category] and not in_loop then readers[category](row, last_line) end
      category, columns, row, filled, in_loop, has_values = nil, {}, {}, 0, false, false
   end
   each_token(text, function(token, is_quoted, line)
      local keyword = not is_quoted and token:match "^%a*_"
      keyword = keyword and keyword:lower()
      if keyword == "data_" or keyword == "loop_" then
         end_table()
         blocks, in_loop = blocks + (keyword == "data_" and 1 or 0), keyword == "loop_"
      elseif blocks > 1 then
         return
      elseif keyword == "_" then
         local name, column = token:lower():match "^_([^.]*)%.?(.*)"
         if has_values and (in_loop or name ~= category) then end_table() end
         category, columns[#columns + 1] = name, column
      else
         filled, has_values = filled + 1, true
         if not readers[category] then return end
         local column = columns[filled] or fail("line %d: %s belongs to no column", line, files.quote(token))
         row[column], last_line = (is_quoted or token ~= "." and token ~= "?") and token or nil, line
         if in_loop and filled == #columns then
            readers[category](row, line)
            row, filled = {}, 0
         end
      end
   end, fail)
   end_table()
end

---@param row table<string, string>
---@param line integer
---@param fail vlakern.Fail
---@return vlakern.ListedAtom
local function parse_atom(row, line, fail)
   local function number(column)
      local value = tonumber(row[column] or "")
      if value and math.abs(value) < 1e9 then return value end
      return fail("line %d: an atom's %s must be a number, got %s", line, column, files.quote(row[column] or "?"))
   end
   local function name(kind)
      return row["label_" .. kind] or row["auth_" .. kind] or fail("line %d: an atom has no label_%s", line, kind)
   end
   return {number "cartn_x", number "cartn_y", number "cartn_z", name = name "atom_id", residue = name "comp_id",
      number = math.floor(number(row.label_seq_id and "label_seq_id" or "auth_seq_id")),
      insertion = row.pdbx_pdb_ins_code or "", hetero = row.group_pdb == "HETATM",
      alternate = row.label_alt_id ~= nil, occupancy = tonumber(row.occupancy or "") or 1}
end

--- The first model's chains.
---@param text string
---@param fail vlakern.Fail
---@return vlakern.ListedChain[]
function mmcif.parse(text, fail)
   local chains, by_key, entities, first_model = {}, {}, {}, nil
   local function entity(id)
      entities[id or ""] = entities[id or ""] or {}
      return entities[id or ""]
   end
   each_row(text, {
      entity_poly_seq = function(row)
         -- A position at which the sample was mixed is listed once for each residue.
         local names = entity(row.entity_id)
         if tonumber(row.num or "") ~= #names then names[#names + 1] = row.mon_id end
      end,
      atom_site = function(row, line)
         first_model = first_model or row.pdbx_pdb_model_num
         local is_unnumbered_ligand = row.group_pdb == "HETATM" and not (row.label_seq_id or row.auth_seq_id)
         if row.pdbx_pdb_model_num ~= first_model or is_unnumbered_ligand then return end
         local key = ("%s %s"):format(row.label_asym_id, row.auth_asym_id)
         if not by_key[key] then
            by_key[key] = {name = row.auth_asym_id or row.label_asym_id or "", atoms = {},
               declared = entity(row.label_entity_id)}
            chains[#chains + 1] = by_key[key]
         end
         table.insert(by_key[key].atoms, parse_atom(row, line, fail))
      end,
   }, fail)
   return chains
end

---@param model vlakern.WrittenModel
---@return string
function mmcif.format(model)
   local lines, entities, entity_of = {"data_model", "#", "_entry.id model"}, {}, {}
   local function add(format, ...) lines[#lines + 1] = format:format(...) end
   local function start_table(category, columns)
      add "#\nloop_"
      for _, column in ipairs(columns) do add("_%s.%s", category, column) end
   end
   for _, chain in ipairs(model) do
      local entity = entity_of[chain.sequence] or {id = #entities + 1, residues = chain, chains = {}}
      entities[entity.id], entity_of[chain.sequence] = entity, entity
      table.insert(entity.chains, chain.name)
   end
   start_table("entity", {"id", "type"})
   for id in ipairs(entities) do add("%d polymer", id) end
   start_table("entity_poly", {"entity_id", "type", "pdbx_strand_id"})
   for id, entity in ipairs(entities) do add("%d polypeptide(L) %s", id, table.concat(entity.chains, ",")) end
   start_table("entity_poly_seq", {"entity_id", "num", "mon_id"})
   for id, entity in ipairs(entities) do
      for number, residue in ipairs(entity.residues) do add("%d %d %s", id, number, residue.name) end
   end
   start_table("struct_asym", {"id", "entity_id"})
   for _, chain in ipairs(model) do add("%s %d", chain.name, entity_of[chain.sequence].id) end
   if model.atoms > 0 then start_table("atom_site", ATOM_COLUMNS) end
   local serial = 0
   for _, chain in ipairs(model) do
      for number, residue in ipairs(chain) do
         for _, atom in ipairs(residue) do
            serial = serial + 1
            add("ATOM %d %.1s %s . %s %s %d %d ? %.3f %.3f %.3f 1.00 %.2f %d %s 1", serial, atom.name, atom.name,
               residue.name, chain.name, entity_of[chain.sequence].id, number, atom[1], atom[2], atom[3], residue.plddt,
               number, chain.name)
         end
      end
   end
   add "#\n"
   return table.concat(lines, "\n")
end

return mmcif
