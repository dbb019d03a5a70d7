"""Writes tests/data/screens/: AlphaFold-Multimer's pairing of three made-up alignments, and ColabFold's interface scores.

It needs alphafold-colabfold 2.3.28 and colabfold 1.6.3."""
import itertools
import json
import pathlib
import random

import numpy as np
from alphafold.common import residue_constants
from alphafold.data import msa_pairing, parsers, pipeline
from alphafold.common import confidence
from colabfold.alphafold import extra_ptm, ipsae

FOLDER = pathlib.Path("tests/data/screens")
LETTERS = "ACDEFGHIKLMNPQRSTVWY"
NAMES = ["sp|P1234{n}|GENE_{s}", "tr|A0A146SKV{n}|A0A146SKV9_{s}/3-40 [subseq from] a protein", "tr|Q1234{n}_1|Q_{s}_12"]
NO_SPECIES = ["UniRef100_P12345", "sp|P123|GENE_HUMAN", "tr|P12345|GENE_HUMANS", "up|P12345|GENE_HUMAN",
              "sp|P12345_12|GENE_HUMAN", "sp|P12345|GENE_HUMAN_x", "a sp|P12345|GENE_HUMAN"]


def alignment(draw, length, counts):
    """A species' rows differ from the query in different numbers of places, so that their order is not a tie."""
    query = "".join(draw.choices(LETTERS, k=length))

    def changed(count):
        row = list(query)
        for place in draw.sample(range(length), count):
            row[place] = draw.choice([c for c in LETTERS + "-X" if c != query[place]])
        row[draw.randrange(length)] += draw.choice(["", "", "ag"])
        return "".join(row)

    records = [(draw.choice(NAMES).format(n=n, s=species), changed(changes))
               for species, count in counts.items() for n, changes in enumerate(draw.sample(range(1, 10), count))]
    records += [(name, changed(3)) for name in NO_SPECIES]
    records += [("sp|P99999|GENE_PANTR", records[0][1]), ("sp|P99998|GENE_GORGO", query), ("again", records[-1][1])]
    draw.shuffle(records)
    return "".join(f">{name}\n{row}\n" for name, row in [("query", query)] + records)


def paired(texts):
    """For each chain its paired rows, and its own; each as its letters and its number of insertions."""
    chains = []
    for text in texts:
        own = pipeline.make_msa_features([parsers.parse_a3m(text)])
        own["deletion_matrix"] = own.pop("deletion_matrix_int")
        chains.append({**own, **{key + "_all_seq": own[key] for key in ("msa", "deletion_matrix", "msa_species_identifiers")}})
    products = [[abs(np.prod(rows)) for rows in group] for group in msa_pairing.pair_sequences(chains).values()]
    tied = any(len(set(group)) < len(group) for group in products)
    chains = msa_pairing.deduplicate_unpaired_sequences(msa_pairing.create_paired_features(chains))

    def spelled(chain, suffix):
        return [("".join(residue_constants.ID_TO_HHBLITS_AA[int(i)] for i in row), int(deletions.sum()))
                for row, deletions in zip(chain["msa" + suffix], chain["deletion_matrix" + suffix])]

    def distinct(rows):
        return [row for i, row in enumerate(rows) if all(row[0] != other[0] for other in rows[:i])]

    return [{"paired": spelled(chain, "_all_seq"), "own": distinct(spelled(chain, ""))} for chain in chains], tied


def write_pairing():
    for seed in itertools.count():
        draw = random.Random(seed)
        texts = {"a": alignment(draw, 14, {"HUMAN": 3, "MOUSE": 1, "ECOLI": 2, "YEAST": 1, "9ACTN": 2}),
                 "b": alignment(draw, 17, {"HUMAN": 2, "MOUSE": 2, "ECOLI": 2, "RAT": 2}),
                 "c": alignment(draw, 11, {"HUMAN": 4, "RAT": 1, "YEAST": 3, "PIG": 1})}
        results = {chains: paired([texts[name] for name in chains]) for chains in ("ab", "abc", "aab", "cb")}
        # NumPy's sort leaves the order of ties open.
        if not any(tied for _, tied in results.values()):
            break
    for name, text in texts.items():
        (FOLDER / f"{name}.a3m").write_text(text)
    (FOLDER / "paired.json").write_text(json.dumps({chains: rows for chains, (rows, _) in results.items()}) + "\n")


def write_interfaces():
    """Two chains that touch, with a glycine and an unplaced residue, and a third that is far off and unsure."""
    draw, lengths = np.random.default_rng(0), [7, 40, 4]
    chain = np.repeat([0, 1, 2], lengths)
    count = len(chain)
    ca = np.round(draw.normal(size=(count, 3)) * 6 + 100 * (chain == 2)[:, None], 1)
    cb = np.round(ca + draw.normal(size=(count, 3)), 1)
    positions, mask = np.zeros((count, 37, 3)), np.zeros((count, 37))
    positions[:, 1], positions[:, 3], mask[:, [1, 3]] = ca, cb, 1
    mask[2, 3] = mask[9] = 0
    # The logits are -(bin - middle)^2 / 50, but for a constant.
    middle = draw.integers(0, 36, size=(count, count)) + 33 * np.outer(chain == 2, chain == 0)
    logits, breaks = (2 * middle[..., None] * np.arange(64) - np.arange(64) ** 2) / 50, np.linspace(0, 31, 63)
    pae = np.asarray(confidence.compute_predicted_aligned_error(logits, breaks)["predicted_aligned_error"])
    plddt, ends = draw.integers(60, 99, size=count), extra_ptm.get_chain_indices(chain, use_jnp=False)
    expected = ipsae.get_interface_scores(pae, plddt, chain, positions, mask)
    head = {"predicted_aligned_error": {"logits": logits, "breaks": breaks, "asym_id": chain}}
    for key in "pairwise_iptm", "interface_pae":
        expected[key] = {}
    for a, b in itertools.combinations(range(3), 2):
        name, across = f"{'ABC'[a]}-{'ABC'[b]}", np.outer(chain == a, chain == b)
        expected["pairwise_iptm"][name] = float(extra_ptm.get_pairwise_iptm(head, chain, *ends[a], *ends[b]).max())
        expected["interface_pae"][name] = float(pae[across | across.T].mean())
    given = {"ca": ca, "cb": cb, "has_ca": mask[:, 1], "has_cb": mask[:, 3], "middle": middle, "plddt": plddt}
    (FOLDER / "interfaces.json").write_text(json.dumps(
        {"lengths": lengths, "expected": expected, **{key: value.tolist() for key, value in given.items()}},
        separators=(",", ":")) + "\n")


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    write_pairing()
    write_interfaces()
