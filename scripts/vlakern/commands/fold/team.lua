-- The processes that share a run's jobs: MPI's ranks under mpirun or srun, or else this one alone.
local vk = require "vlakern"
local command = require "vlakern.command"

-- In which Open MPI's, MPICH's and Slurm's launchers say how many processes they started.
local SIZE_VARIABLES = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}

---@class fold.Team
---@field rank integer from 0
---@field size integer
---@field device string? the device that this rank is to use
---@field begin fun(text: string): boolean waits for all, and tells whether they gave the same text
---@field add fun(counter: integer, amount: integer): integer adds to a counter that all share, and gives its value
---@field leave fun(counter: integer): integer rank 0 waits until all have left, and gets that counter; others get 0
---@field finish fun()

---@return fold.Team
local function alone()
   local counters = {}
   local function add(counter, amount)
      counters[counter] = (counters[counter] or 0) + amount
      return counters[counter]
   end
   return {rank = 0, size = 1, add = add, begin = function() return true end,
      leave = function(counter) return add(counter, 0) end, finish = function() end}
end

---@return integer
local function launched()
   for _, name in ipairs(SIZE_VARIABLES) do
      local size = math.tointeger(tonumber(os.getenv(name) or ""))
      if size then return size end
   end
   return 1
end

--- Processes that could not reach each other would each fold every job, unless each has its shard.
---@param device string? as the user named it
---@param is_shard boolean
---@return fold.Team
return function(device, is_shard)
   local started = launched()
   if started < 2 then return alone() end
   if not package.searchpath("vlakern.ranks", package.cpath) then
      return is_shard and alone() or command.fail("%d processes were started, and this build has no MPI: install "
         .. "Open MPI and build again, or give each its --shard", started)
   end
   local ranks = require "vlakern.ranks"
   local rank, size, rank_on_host = ranks.start()
   if size ~= started and not is_shard then
      command.fail("%d processes were started, and MPI joins %d: try srun --mpi=pmix, or give each its --shard",
         started, size)
   end
   local named = device or os.getenv "VLAKERN_DEVICE" or ""
   local cards = (named == "" or named == "cuda") and vk.card_count() or 0
   return {rank = rank, size = size, device = cards > 0 and ("cuda:%d"):format(rank_on_host % cards) or nil,
      begin = ranks.begin, add = ranks.add, leave = ranks.leave, finish = ranks.finish}
end
