from pathlib import Path

import numpy as np
from cluster import local_cluster
from commands import run_vicinal


def test_shards_give_the_bytes_and_the_messages_of_one_file(tmp_path, monkeypatch, capsys):
    def run(arguments, code=0):
        return run_vicinal(capsys, f"neighbors {arguments}", code)

    monkeypatch.chdir(tmp_path)
    rows = np.random.default_rng(0).normal(size=(300, 4)).astype(np.float32)
    np.save("rows.npy", rows)
    np.save("queries.npy", rows[:20] + 1)
    Path("shards").mkdir()
    for number, shard in zip((1, 2, 10), np.split(rows, 3), strict=True):
        np.save(f"shards/{number}.npy", shard)
    with local_cluster(workers=1) as client:
        shards = f"shards --scheduler {client.scheduler.address}"
        for arguments in ("-k 3", "--queries queries.npy --radius 1"):
            assert run(f"{shards} {arguments}")[0] == run(f"rows.npy {arguments}")[0]
        assert "'cuda' or 'cuda:N'" in run(f"{shards} --device tpu", 2)[1]
        rows[250, 1] = np.nan
        np.save("shards/10.npy", rows[200:])
        assert "shards, row 251: column '2' has no value" in run(shards, 2)[1]
