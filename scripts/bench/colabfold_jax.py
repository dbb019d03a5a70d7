"""Times a warm pass of ColabFold's AlphaFold, with its fused kernels, on random weights: colabfold_jax.py SIZE...

A size is a monomer's length, or a complex's as 300+300; their features are not timed. With sequences, as 512x384, it
is one Evoformer block, which past 1,024 sequences is the extra-MSA stack's. It needs JAX with CUDA, alphafold-colabfold
and colabfold-kernels. The sizes compile side by side, and then take turns on the card.
"""
import multiprocessing
import os
import statistics
import sys
import time

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
DEPTH, BLOCKS = 8000, 8
# What ColabFold gives XLA in place of tuning each product.
TILING = "block_m: 64 block_n: 64 block_k: 16 num_stages: 3 num_warps: 4 num_ctas: 1"
JIT = {"compiler_options": {"xla_gpu_override_gemm_autotuner": TILING}}


def configure(name, on_gpu):
    from alphafold.model import config

    c = config.model_config(name)
    c.model.stop_at_score, c.model.rank_by = 1e9, "plddt"
    c.model.global_config.use_pallas, c.model.global_config.compute_capability = on_gpu, 90
    trunk = c.model.embeddings_and_evoformer
    for stack in trunk.evoformer, trunk.template.template_pair_stack:
        for side in "incoming", "outgoing":
            stack["triangle_multiplication_" + side].fuse_projection_weights = True
    for head in "distogram", "masked_msa", "experimentally_resolved":
        c.model.heads[head].weight = 0.0
    return c


def monomer_batch(runner, length, rng):
    import numpy as np

    msa = rng.integers(0, 20, (DEPTH, length)).astype(np.int32)
    runner.config.data.common.num_recycle = 0
    features = runner.process_features({
        "aatype": np.eye(21, dtype=np.int32)[msa[0]], "between_segment_residues": np.zeros(length, np.int32),
        "residue_index": np.arange(length, dtype=np.int32), "seq_length": np.full(length, length, np.int32),
        "msa": msa, "deletion_matrix_int": np.zeros_like(msa), "num_alignments": np.full(length, DEPTH, np.int32),
        "domain_name": np.array([b"x"], object), "sequence": np.array([b"A" * length], object)}, 0)
    return {name: value[:1] for name, value in features.items()}


def complex_batch(runner, lengths, rng):
    """The multimer samples inside its pass, so it is given no more rows than it keeps."""
    import numpy as np

    trunk, total = runner.config.model.embeddings_and_evoformer, sum(lengths)
    msa = rng.integers(0, 20, (trunk.num_msa + trunk.num_extra_msa, total)).astype(np.int32)
    chain, ones = np.repeat(np.arange(1, len(lengths) + 1), lengths), np.ones(msa.shape, np.float32)
    return {
        "aatype": msa[0], "residue_index": np.concatenate([np.arange(length) for length in lengths]),
        "asym_id": chain, "entity_id": chain, "sym_id": np.ones_like(chain), "seq_mask": ones[0],
        "msa": msa, "deletion_matrix": 0 * ones, "msa_mask": ones, "bert_mask": ones,
        "cluster_bias_mask": np.eye(1, len(msa), dtype=np.float32)[0],
        "all_atom_positions": np.zeros((total, 37, 3), np.float32), "all_atom_mask": np.zeros((total, 37), np.float32),
        "template_aatype": np.zeros((4, total), np.int32),
        "template_all_atom_mask": np.zeros((4, total, 37), np.float32),
        "template_all_atom_positions": np.zeros((4, total, 37, 3), np.float32)}


def whole_pass(size, on_gpu, rng):
    import numpy as np
    from alphafold.model import model

    lengths = [int(length) for length in size.split("+")]
    runner = model.RunModel(configure("model_1_multimer_v3" if lengths[1:] else "model_3_ptm", on_gpu), jit_kwargs=JIT)
    total = sum(lengths)
    batch = complex_batch(runner, lengths, rng) if lengths[1:] else monomer_batch(runner, total, rng)
    batch["prev"] = {name: np.zeros(shape, np.float16) for name, shape in [
        ("prev_msa_first_row", (total, 256)), ("prev_pair", (total, total, 128)), ("prev_pos", (total, 37, 3))]}
    return runner.init, runner.apply, batch, 1


def blocks(size, on_gpu, rng):
    import haiku as hk
    import jax
    import jax.numpy as jnp
    from alphafold.model import common_modules, layer_stack, modules, utils

    (sequences, residues), c = map(int, size.split("x")), configure("model_3_ptm", on_gpu).model
    extra = sequences > 1024

    def stack(batch):
        common_modules.set_kernel_context(c.global_config)
        with utils.half_context():
            step = modules.EvoformerIteration(c.embeddings_and_evoformer.evoformer, c.global_config, is_extra_msa=extra)
            return layer_stack.layer_stack(BLOCKS)(lambda x: step(x, batch[1], is_training=False))(batch[0])

    shapes = {"msa": (sequences, residues, 64 if extra else 256), "pair": (residues, residues, 128)}
    batch = ({name: jnp.asarray(rng.standard_normal(shape, "float32"), jnp.bfloat16) for name, shape in shapes.items()},
             {name: jnp.ones(shape[:2], jnp.bfloat16) for name, shape in shapes.items()})
    transformed = hk.transform(stack)
    return transformed.init, jax.jit(transformed.apply, **JIT), batch, BLOCKS


def prepare(size):
    import jax
    import jax.numpy as jnp
    import numpy as np

    rng, device = np.random.default_rng(0), jax.devices()[0]
    init, apply, batch, count = (blocks if "x" in size else whole_pass)(size, device.platform == "gpu", rng)
    batch, key = jax.device_put(batch), jax.random.PRNGKey(0)

    def draw(path, like):
        name = path[-1].key
        deviation = 0.1 if name in ("scale", "offset", "bias") or name.endswith("_b") else 0.03
        return jnp.asarray(rng.standard_normal(like.shape, np.float32) * deviation + (name == "scale"), like.dtype)

    parameters = jax.tree_util.tree_map_with_path(draw, jax.eval_shape(init, key, batch))

    def timed_pass():
        began = time.perf_counter()
        jax.block_until_ready(apply(parameters, key, batch))
        return (time.perf_counter() - began) / count

    return timed_pass, device


def measure(size, all_compiled, card):
    try:
        timed_pass, device = prepare(size)
        print(size, "first", timed_pass(), flush=True)
    finally:
        all_compiled.wait()
    with card:
        print(size, "seconds", statistics.median(timed_pass() for _ in range(5)), flush=True)
    print(size, "peak", (device.memory_stats() or {}).get("peak_bytes_in_use", 0), flush=True)


if __name__ == "__main__":
    shared = multiprocessing.Barrier(len(sys.argv) - 1), multiprocessing.Lock()
    workers = [multiprocessing.Process(target=measure, args=(size, *shared)) for size in sys.argv[1:]]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    sys.exit(any(worker.exitcode for worker in workers))
