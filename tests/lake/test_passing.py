import subprocess
import sys
import tempfile

from touchline.storage import passing_folder

HOLDER = """
from touchline.storage import passing_folder
with passing_folder() as folder:
    print(folder, flush=True)
    input()
"""


def test_a_killed_runs_files_go_and_a_living_ones_stay(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", HOLDER], text=True, **pipes) as holder:
        theirs = holder.stdout.readline().strip()
        with passing_folder() as first, passing_folder() as second:
            assert {*map(str, tmp_path.iterdir())} == {theirs, str(first), str(second)}
        holder.kill()
    with passing_folder() as own:
        assert [*tmp_path.iterdir()] == [own]
