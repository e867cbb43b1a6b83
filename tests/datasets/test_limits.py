"""Each limit is passed in a process that has little memory and processor time to do it in."""

import gzip
import subprocess
import sys
import zipfile

import pytest

from evalsite.errors import TooLarge
from tests.datasets.content import workbook, zipped

CAPPED = """
import resource, sys
from pathlib import Path
from evalsite.startup import start
start()
resource.setrlimit(resource.RLIMIT_DATA, (600 << 20, 600 << 20))
resource.setrlimit(resource.RLIMIT_CPU, (40, 40))
from datasets.models import Dataset
from datasets.services import import_file
from evalsite.errors import TooLarge
for name in sys.argv[1:]:
    try:
        print(name, "was read:", import_file(Dataset(), Path(name), actor="", preview=True).added)
    except TooLarge as error:
        print(error)
"""


def sparse(path):
    with path.open("wb") as file:
        file.truncate(500_000_001)


def packed_zeros(megabytes, entry, others=()):
    def write(path):
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for name, content in others:
                archive.writestr(name, content)
            with archive.open(entry, "w") as stream:
                for _ in range(megabytes):
                    stream.write(b"0" * 1_000_000)

    return write


def holding(make):
    return lambda path: path.write_bytes(each.encode() if type(each := make()) is str else each)


def far_corner():
    return workbook(Cases=[["q"], *[[]] * 99_998, [None] * 16_000 + ["stray"]])


def one_shared_text():
    return workbook(Cases=[["q"], *[["x" * 32_000]] * 20_000])


TOO_LARGE = {
    "shared.xlsx": (holding(one_shared_text), "640 MB of text in its cells"),
    "unpacked.csv.gz": (holding(lambda: gzip.compress(b"\n" * 11_000_000) * 11), "limit of 120 MB"),
    "size.csv": (sparse, "over the limit of 500 MB"),
    "unpacked.zip": (packed_zeros(121, "cases.csv"), "Unpacked, it is over the limit of 120 MB"),
    "line.zip": (packed_zeros(17, "cases.csv"), "A row is over the limit of 16 MB"),
    "json-line.zip": (packed_zeros(101, "cases.jsonl"), "A row is over the limit of 100 MB"),
    "file.zip": (packed_zeros(51, "a.pdf", [("cases.csv", "doc\na.pdf")]), "limit of 50 MB"),
    "entries.zip": (holding(lambda: zipped(dict.fromkeys(map(str, range(50_001)), ""))), "50,000"),
    "quote.csv": (holding(lambda: 'q\n"' + ("x" * 999 + "\n") * 17_000), "limit of 16 MB"),
    "case.jsonl": (holding(lambda: '{"q": "' + "x" * 16_000_000 + '"}'), "limit of 16 MB"),
    "cases.csv": (holding(lambda: "q\n" + "x\n" * 2_000_000), "more than 1,000 cases"),
    "columns.csv": (holding(lambda: ",".join(map(str, range(100_000)))), "the limit is 500"),
    "fields.jsonl": (holding(lambda: "".join(f'{{"{n}": 1}}\n' for n in range(501))), "500 fields"),
    "deep.jsonl": (holding(lambda: '{"q": ' + "[" * 65 + "]" * 65 + "}"), "64 levels"),
    "deeper.json": (holding(lambda: '{"q": ' + "[" * 1_000_000), "64 levels"),
    "deep.csv": (holding(lambda: "q\n" + "[" * 1_000_000), "64 levels"),
    "corner.xlsx": (holding(far_corner), "20,000,000 cells"),
}


def test_each_limit_gets_a_quick_refusal(cli):
    for name, (write, _) in TOO_LARGE.items():
        write(cli.folder / name)
    limits = {"EVALSITE_DATASET_MAX_UNPACKED_MB": "120", "EVALSITE_DATASET_MAX_CASES": "1000"}
    command = [sys.executable, "-c", CAPPED, *TOO_LARGE]
    done = subprocess.run(
        command, cwd=cli.folder, env=cli.env | limits, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    for line, (name, (_, message)) in zip(done.stdout.splitlines(), TOO_LARGE.items(), strict=True):
        assert line.startswith(name)
        assert message in line


def test_what_is_just_within_the_limits_is_read(imported, monkeypatch):
    monkeypatch.setenv("EVALSITE_DATASET_MAX_CASES", "2")
    dataset, report = imported(('{"q": ' + "[" * 64 + "]" * 64 + "}\n") * 2, "a.jsonl")
    assert report.added == 2
    with pytest.raises(TooLarge, match="would make 3 cases"):
        imported("q\n[]", into=dataset)
