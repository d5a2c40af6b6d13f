import bz2
import gzip
import io
import lzma
import math
import tracemalloc
from decimal import Decimal, localcontext

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from fastlr import iter_libsvm, load_libsvm
from fastlr.io.libsvm import blocks, parser
from fastlr.io.libsvm.reader import MAX_INDEX, LibsvmReader
from fastlr.io.libsvm.syntax import parse_line

CLEAN = b"1 1:0.5 3:-2\n-1\n-1 2:1e-3 4:7\n"
DENSE = [[0.5, 0, -2, 0], [0, 0, 0, 0], [0, 1e-3, 0, 7]]
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)


def read(text, **options):
    return load_libsvm(io.BytesIO(text), **options)


@pytest.fixture
def tiny_blocks(monkeypatch):
    monkeypatch.setattr("fastlr.io.libsvm.reader.BLOCK_BYTES_PER_THREAD", 500)
    monkeypatch.setattr(parser, "PIECE_BYTES", 100)


@pytest.fixture
def sample(tmp_path):
    rng = np.random.default_rng(0)
    X = sp.random(300, 40, 0.1, "csr", random_state=rng, data_rvs=lambda size: rng.normal(size=size))
    dump_svmlight_file(X, rng.integers(3, size=300), str(tmp_path / "sample.svm"), zero_based=False)
    return tmp_path / "sample.svm"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace(b"\n", b"\r\n"),
        CLEAN.replace(b"\n", b" # note\r"),
        CLEAN.replace(b" ", b" \t ").replace(b"\n", b" \n\n \n"),
        b"\xef\xbb\xbf" + CLEAN + b"\x1a",
        b"# caf\xe9: 1:2\n+1 qid:3 3:-2. 1:.5#4:4\n-1.0 qid:a\n  -1 4:+7 002:1E-03\n",
        gzip.compress(CLEAN[:5]) + gzip.compress(CLEAN[5:]),
        bz2.compress(CLEAN),
        lzma.compress(CLEAN),
    ],
    ids=range(10),
)
def test_every_spelling_of_a_file_gives_the_same_matrix(text):
    X, y = read(text)
    assert X.toarray().tolist() == DENSE
    assert X.indices.tolist() == [0, 2, 1, 3]
    assert y.tolist() == [1, -1, -1]


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_matches_scikit_learn_across_blocks_and_threads(sample, tiny_blocks, n_jobs):
    expected, labels = load_svmlight_file(str(sample))
    sample.write_bytes(sample.read_bytes().replace(b"\n", b" # a:b\r\n\r\n", 150))
    X, y = load_libsvm(sample, n_jobs=n_jobs)
    assert (expected != X).nnz == 0
    assert np.array_equal(y, labels)


def assert_same_bits_as_float(words):
    X, _ = read("".join(f"0 1:{word}\n" for word in words).encode())
    assert X.data.tobytes() == np.array([float(word) for word in words]).tobytes()


@pytest.mark.parametrize("style", ["{!r}", "{:.16g}", "{:.18e}", "{:.30e}", "{:.6g}", "{:f}"])
def test_printed_floats_read_back_as_python_reads_them(style):
    rng = np.random.default_rng(1)
    anywhere = rng.integers(2**63, size=5000).view(np.float64)
    values = np.concatenate([anywhere[anywhere < 1e308], rng.normal(size=5000), [0.0, -0.0, 5e-324]])
    assert_same_bits_as_float([style.format(value) for value in values.tolist()])


def test_numbers_halfway_between_floats_round_as_python_rounds_them():
    rng = np.random.default_rng(2)
    words = ["9007199254740993", "9007199254740993.0", "1e23", "0." + "0" * 400 + "1e400", "1e-999"]
    with localcontext(prec=800):
        for value in (rng.random(500) * 10.0 ** rng.integers(-20, 25, 500)).tolist():
            middle = (Decimal(value) + Decimal(math.nextafter(value, math.inf))) / 2
            words += [str(middle), f"{middle:.17e}", f"{middle:.18e}", f"{middle:.22e}"]
    assert_same_bits_as_float(words)


TOKENS = [*"0123456789", *" :" * 4, *"\n\r\t#.eE+-,x\0", " qid:", "\n1 ", " 7:1", " 5:.5", "9" * 12]


@seeded
@given(st.lists(st.sampled_from(TOKENS), max_size=20), st.booleans())
def test_kernel_agrees_with_the_plain_parser_on_any_text(tokens, needs_labels):
    text = "".join(tokens).encode()
    reader = LibsvmReader(io.BytesIO(text), needs_labels=needs_labels)
    rows = []
    for number, line in enumerate(text.splitlines(), 1):
        try:
            rows += filter(None, [parse_line(line, (1, MAX_INDEX), needs_labels)])
        except ValueError:
            with pytest.raises(ValueError, match=f"line {number}:"):
                reader.read()
            return
    X, y = reader.read()
    np.testing.assert_array_equal(y, [row.label for row in rows])
    assert [list(zip(row.indices + 1, row.data, strict=True)) for row in X] == [
        sorted(row.entries.items()) for row in rows
    ]


def test_long_unsorted_rows_are_sorted():
    order = np.random.default_rng(3).permutation(5000) + 1
    X, _ = read(("1 " + " ".join(f"{index}:{index}" for index in order)).encode())
    assert X.data.tolist() == (X.indices + 1).tolist() == list(range(1, 5001))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"python 1:2", "label, 'python'"),
        (b"1,2 1:2", "multi-label"),
        (b"1;2;3", "table"),
        (b"2:1", "not with a label"),
        (b"1 2", "expected index:value"),
        (b"1 2:", "not a finite number"),
        (b"1 2:nan", "not a finite number"),
        (b"1 2:1e999", "not a finite number"),
        (b"1 2:1,5", "decimals with a point"),
        (b"1 -2:1", "negative"),
        (b"1 3:1 2:1 3:1", "index 3 appears twice"),
        (b"1 0:1", "zero_based=True"),
        (b"1 4000000000:1", "above the limit of 134,217,728"),
        (b"1 18446744073709551617:1", "above the limit"),
        ("1 2:1".encode("utf-16"), "UTF-16"),
    ],
)
def test_a_fault_is_reported_with_file_line_and_cause(sample, tiny_blocks, line, cause):
    sample.write_bytes(sample.read_bytes() + b"\r\n# note\r" + line + b"\nlater fault\n")
    with pytest.raises(ValueError, match=f"sample.svm, line 303: .*{cause}"):
        load_libsvm(sample, n_jobs=2)


def test_an_endless_line_is_refused(tiny_blocks, monkeypatch):
    monkeypatch.setattr(blocks, "MAX_LINE_BYTES", 3000)
    with pytest.raises(ValueError, match="line 4: the line is longer"):
        read(CLEAN + b"1" * 10_000, n_jobs=1)


@pytest.mark.parametrize("module", [gzip, bz2, lzma])
def test_a_truncated_archive_is_an_error(sample, module):
    sample.write_bytes(module.compress(sample.read_bytes())[:-20])
    with pytest.raises(ValueError, match=r"sample\.svm is damaged or cut short"):
        load_libsvm(sample)


def test_an_index_means_the_same_column_whatever_else_the_file_holds():
    train, _ = read(b"1 0:5 2:7\n", zero_based=True)
    test, _ = read(b"1 2:7\n", zero_based=True)
    assert train[0, 2] == test[0, 2] == 7
    with pytest.raises(ValueError, match="True or False"):
        read(CLEAN, zero_based="auto")


def test_narrower_files_are_padded_and_wider_ones_cut_with_a_count(sample, tiny_blocks):
    whole, _ = load_libsvm(sample)
    assert load_libsvm(sample, 2**30)[0].shape == (300, 2**30)
    with pytest.warns(UserWarning, match=r"ignored 10 column\(s\).*index 31, 32, 33, \.\.\."):
        X, _ = load_libsvm(sample, 30)
    assert (whole[:, :30] != X).nnz == 0


@pytest.mark.parametrize("chunk_bytes", [1, 700, 10**6])
def test_chunks_share_one_width_and_add_up_to_the_file(sample, chunk_bytes):
    whole, labels = load_libsvm(sample)
    matrices, ys = zip(*iter_libsvm(sample, chunk_bytes=chunk_bytes), strict=True)
    assert (sp.vstack(matrices) != whole).nnz == 0
    assert np.array_equal(np.concatenate(ys), labels)


def test_a_stream_needs_a_width_and_is_left_open():
    stream = io.BytesIO(CLEAN)
    with pytest.raises(ValueError, match="Pass n_features"):
        next(iter_libsvm(stream))
    assert [X.shape for X, _ in iter_libsvm(stream, 4)] == [(3, 4)]
    assert not stream.closed


def test_an_empty_file_gives_an_empty_matrix():
    X, y = read(b"# nothing\n")
    assert (X.shape, y.shape) == ((0, 0), (0,))


def test_reader_notes_spellings_index_base_and_label_counts():
    text = b"\xef\xbb\xbf+1 0:1\n-1.0 5:1\n1 2:1\n"
    reader = LibsvmReader(io.BytesIO(text), zero_based=None, spellings={})
    assert reader.read()[0].shape == (3, 6)
    assert (reader.zero_based, reader.spellings) == (True, {1: "+1", -1: "-1.0"})
    for content, base, width in ((text, True, 6), (text.replace(b" 0:", b" 1:"), False, 5)):
        reader = LibsvmReader(io.BytesIO(content), zero_based=None)
        assert (reader.survey(), reader.zero_based, reader.n_features) == ({1: 2, -1: 1}, base, width)


def test_peak_memory_is_under_twice_the_matrix_and_bounded_when_streaming(tmp_path):
    path = tmp_path / "large.svm"
    path.write_bytes(("1" + "".join(f" {i}:0.123456789" for i in range(1, 101)) + "\n").encode() * 15_000)
    read(CLEAN)
    tracemalloc.start()
    X, _ = load_libsvm(path, n_jobs=1)
    whole_peak, size = tracemalloc.get_traced_memory()[1], X.data.nbytes + X.indices.nbytes
    del X
    tracemalloc.reset_peak()
    rows = sum(len(y) for _, y in iter_libsvm(path, 100, chunk_bytes=1 << 18, n_jobs=1))
    streaming_peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert rows == 15_000
    assert whole_peak < 2 * size
    assert streaming_peak < size / 8
