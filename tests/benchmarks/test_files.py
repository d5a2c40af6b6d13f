from click.testing import CliRunner

from benchmarks.files import main


def test_the_file_benchmark_times_each_kind_of_work_at_a_tiny_size():
    command = (
        "iris --copies 2 --repeats 1 --scale 0.001 --only libsvm --only commands --only small --only models"
    )
    result = CliRunner().invoke(main, command, catch_exceptions=False)
    works = [line.split()[0].rstrip(",:") for line in result.stdout.splitlines()[-11:]]
    assert works == ["load_libsvm", "fastlr", "fastlr", *["small"] * 4, *["save", "load"] * 2]
