-- vlakern.models.esm on random weights.
local lu = require "luaunit"
local vk = require "vlakern"
local cases = require "tests.esm.support"
local esm = require "vlakern.models.esm"
local support = require "tests.support"

local tests = {}

local ALL = {contacts = true, logits = true}

local function load(tensors, changes) return esm.load(tensors, {config = cases.config(changes)}) end
local function mean_of(model) return model {"MKTAYIAKQR"}[1].mean end

local function token(name)
   for id, other in ipairs(esm.TOKENS) do
      if other == name then return id end
   end
end

support.on_devices(tests, "a_padded_batch_equals_single_runs", function(device)
   local sequences = {"MK<mask>AY", table.unpack(cases.sequences)}
   for _, dtype in ipairs(support.floats) do
      local model = cases.narrow(device, dtype)
      for i, together in ipairs(model(sequences, ALL)) do
         local alone = model({sequences[i]}, ALL)[1]
         for _, kind in ipairs {"embeddings", "mean", "contacts", "logits"} do
            lu.assertEquals(together[kind]:dtype(), dtype == "float64" and dtype or "float32")
            support.assert_within(together[kind], alone[kind], support.tolerance[dtype], dtype .. " " .. kind)
         end
      end
   end
end)

support.on_devices(tests, "scores_are_the_log_odds_at_masked_sites", function(device)
   local model = cases.narrow(device)
   local function log_odds(masked, site, old, new)
      local log_p = model({masked}, {logits = true})[1].logits[site]:log_softmax(1)
      return (log_p[token(new)] - log_p[token(old)]):item()
   end
   local both = "<mask>KTA<mask>"
   local expected = {log_odds("M<mask>TAY", 2, "K", "R"), log_odds(both, 5, "Y", "W") + log_odds(both, 1, "M", "G"),
      log_odds("M<mask>TAY", 2, "K", "D"), 0, log_odds("MKTA<mask>", 5, "Y", "W")}
   for most, batches in pairs {[1] = 4, [14] = 2, [100] = 1} do
      local told
      local scores = model:score("MKTAY", {"K2R", "Y5W:M1G", "k2d", "A4A", "Y5W"},
         {batch_tokens = most, progress = function(...) told = {...} end})
      support.assert_close(scores, expected, 1e-4)
      lu.assertEquals(told, {batches, batches})
   end
end)

support.on_devices(tests, "nothing_leaks", function(device)
   local model = cases.narrow(device)
   support.assert_no_leak(function()
      model(cases.sequences, ALL)
      model:score("MKTAY", {"K2R"})
   end)
end)

function tests.test_batches_hold_like_lengths_within_the_limit()
   local sequences = {}
   for i, length in ipairs {8, 98, 7, 300, 90, 98, 1, 8} do sequences[i] = ("A"):rep(length) end
   lu.assertEquals(esm.batches(sequences), {{4}, {2, 6, 5}, {1, 8, 3}, {7}})
   lu.assertEquals(esm.batches(sequences, {batch_tokens = 200}), {{4}, {2, 6}, {5}, {1, 8, 3}, {7}})
end

function tests.test_bad_sequences_and_variants_are_refused()
   local model = cases.narrow()
   support.assert_raises("vlakern.esm: sequence 2 has '-' at 3, which is not a residue", model, {"M", "<mask>K-A"})
   support.assert_raises("sequence 1 is empty", model, {""})
   support.assert_raises("at least one string", model, {})
   support.assert_raises("sequences must be a table", model, "MKT")
   for variant, text in pairs {
      A2G = "'A2G' does not fit the sequence, whose residue 2 is K", M0A = "outside the sequence",
      Y6A = "count from 1 to 5", K99999999999999999999A = "outside the sequence", ["K2*"] = "not a substitution",
      ["K2R:"] = "not a substitution", ["K2R:T3A:K2D"] = "changes residue 2 twice",
   } do
      support.assert_raises(text, model.score, model, "MKTAY", {"M1A", variant})
   end
end

function tests.test_a_file_without_heads_gives_embeddings_alone()
   local tensors, bare = cases.tensors(), {["pooler.dense.bias"] = vk.ones {32}}
   for name, t in pairs(tensors) do
      if name:find "^esm%.e" then bare[name:sub(5)] = t end
   end
   local model = load(bare)
   support.assert_equal(mean_of(model), mean_of(load(tensors)))
   support.assert_raises("no contact_head", model, {"MK"}, {contacts = true})
   support.assert_raises("no lm_head", model.score, model, "MK", {"M1A"})
end

function tests.test_stored_frequencies_and_a_decoder_of_its_own_are_used()
   local expected = mean_of(load(cases.tensors(), {rope_theta = 16}))
   lu.assertTrue(support.relative_error(mean_of(load(cases.tensors())), expected) > 1e-3)
   for _, owner in ipairs {"encoder.layer.1.attention.self.", "encoder.layer.*.attention.self.", ""} do
      local tensors = cases.tensors()
      tensors["esm." .. owner .. "rotary_embeddings.inv_freq"] = vk.tensor {1, 1 / 2, 1 / 4, 1 / 8}
      tensors["lm_head.decoder.weight"] = vk.zeros {33, 32}
      support.assert_close(mean_of(load(tensors)), expected)
      support.assert_close(load(tensors)({"M"}, ALL)[1].logits[1], tensors["lm_head.bias"])
   end
end

function tests.test_other_models_are_refused()
   for text, changes in pairs {
      ["its model_type is 'llama'"] = {model_type = "llama"},
      ["which has rotary positions"] = {position_embedding_type = "absolute"},
      ["no emb_layer_norm_before"] = {emb_layer_norm_before = true},
      ["does not give 5 heads"] = {num_attention_heads = 5},
      ["must be [33, 64], got [33, 32]"] = {hidden_size = 64},
      ["would be left unused: esm.encoder.layer.1."] = {num_hidden_layers = 1},
      ["the weights have no esm.encoder.layer.2."] = {num_hidden_layers = 3},
   } do
      support.assert_raises(text, load, cases.tensors(), changes)
   end
end

return tests
