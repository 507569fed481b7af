"""What the published esm2-8m makes of long proteins, with no flags."""

import numpy as np
from support import query, read_fasta, residues, run, table, write


def test_a_mutation_in_titins_kinase_is_harmful(published, data, device, tmp_path):
    files = data / "protein/titin_human_Q8WZ42.fasta", "--mutations", write(tmp_path / "m", "D32298A")
    [row] = table(run("score", *files, "--model", published("8m"), "--device", device).stdout)
    assert float(row["score"]) < -3 and row["beyond_trained_length"] == "1"


def test_a_domain_inside_a_long_chain_is_nearest_to_itself_alone(published, data, device, tmp_path):
    domains = [letters for _, letters in read_fasta(data / "homology/scop40_sccs.fa.gz")[::150] if len(letters) > 80]
    ends = np.cumsum([len(letters) for letters in domains])
    inside = int((ends <= 10000).sum())
    assert 40 < inside < len(domains)
    flags = ["--model", published("8m"), "--device", device]
    run("embed", write(tmp_path / "alone.fa", {f"d{i}": letters for i, letters in enumerate(domains)}), *flags)
    run("embed", write(tmp_path / "chain.fa", {"chain": "".join(domains)[:10000]}), *flags, "--per-residue")

    alone = np.stack([np.frombuffer(v, "<f4") for (v,) in query("alone.sqlite", "SELECT vector FROM embeddings")])
    means = np.stack([rows.mean(0) for rows in np.split(residues("chain.sqlite", 1, 6), ends[:inside])[:-1]])
    a, b = ((x - alone.mean(0)) / alone.std(0) for x in (means, alone))
    nearest = (a @ (b / np.linalg.norm(b, axis=1, keepdims=True)).T).argmax(1)
    # Neighbours colour a short domain in a chain of any length. Full attention finds fewer than one in ten of any size.
    found = nearest == np.arange(inside)
    assert found[[len(letters) >= 160 for letters in domains[:inside]]].all() and found.mean() >= 0.7
