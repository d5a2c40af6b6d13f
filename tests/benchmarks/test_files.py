from click.testing import CliRunner

from benchmarks.files import main


def test_the_file_benchmark_times_every_row_at_a_tiny_size():
    result = CliRunner().invoke(main, "iris --copies 2 --repeats 1 --table-rows 200", catch_exceptions=False)
    works = [line.split()[0].rstrip(",") for line in result.stdout.splitlines()[-4:]]
    assert works == ["load_libsvm", "fastlr", "load_table", "load_table"]
