import pytest
from lamina.driver.options import DECLARATIONS
from lamina.tools.command_line import CommandLine


def parse(words):
    line = CommandLine("tool", "A tool.")
    line.add("file", nargs="?")
    line.add("--bench", action="store_true")
    line.add_compiler_flags()
    return line.parse(words.split() if isinstance(words, str) else words)


@pytest.mark.parametrize(
    ("words", "value"),
    [
        ("-fcse", True),
        ("--fcse", True),
        ("-nofcse", False),
        ("--nofcse", False),
        ("-fno-cse", False),
        ("-fcse=FALSE", False),
        ("-fcse=Yes", True),
        ("-fcse=no", False),
        ("-fcse=0", False),
        ("-fcse=1", True),
        ("-fcse -fno-cse", False),
        ("-nofcse -fcse", True),
    ],
)
def test_booleans(words, value):
    assert parse(words).options == {"cse": value}


def test_a_boolean_does_not_swallow_the_next_word():
    assert parse("-fcse model.onnx").file == "model.onnx"


@pytest.mark.parametrize(
    "words",
    [
        "-fnum_stream=3",
        "-fnum_stream 3",
        "--fnum_stream=3",
        "--fnum-stream 3",
        "-fnum_stream=2 -fnum_stream=3",
    ],
)
def test_values(words):
    assert parse(words).options == {"num_stream": 3}


def test_short_names_and_aliases():
    arguments = parse(["-f", "ONNX", "-p", "batch:4", "--device", "CPU", "-bench", "--", "-odd"])
    assert arguments.options == {"format": "onnx", "default_device": "cpu"}
    assert (arguments.params, arguments.bench, arguments.file) == ("batch:4", True, "-odd")


@pytest.mark.parametrize("words", [["-fconst_folding_backend="], ["-fconst_folding_backend", ""]])
def test_an_empty_value(words):
    assert parse(words).options == {"const_folding_backend": ""}


@pytest.mark.parametrize("words", ["-O0 -fcse", "-fcse -O0", "-O2 -fcse -O0"])
def test_an_explicit_flag_beats_the_level_wherever_it_stands(words):
    options = parse(words).options
    assert (options["cse"], options["kernel_fusion_level"]) == (True, 0)


@pytest.mark.parametrize("declared", DECLARATIONS.values(), ids=DECLARATIONS)
def test_every_option_has_its_flags(declared):
    for flag in declared.flag_names:
        assert parse([f"-{flag}={declared.default}"]).options == {declared.name: declared.default}


def test_insertions_at_one_place_add_up():
    arguments = parse("--insert-pass before:fuse=a{n=1} --insert-pass=before:fuse=b")
    assert arguments.passes == {"before:fuse": ["a{n=1}", "b"]}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("-fkernel_fusion_levl=1", "unknown flag '-fkernel_fusion_levl'; did you mean '-fkernel_f"),
        ("-fcs", "did you mean '-fcse'"),
        ("-fcse=maybe", "cse must be true or false, got 'maybe'"),
        ("-nofcse=1", "-nofcse takes no value"),
        ("-nofnum_stream", "unknown flag"),
        ("-fkernel_fusion_level=4", "must be one of 0, 1, 2, 3, got 4"),
        ("-fnum_stream -1", "must be an integer of at least 1, got -1"),
        ("-fnum_stream", "-fnum_stream needs a value"),
        ("-O4", "invalid choice"),
        ("--insert-pass cse", "expected PLACE=PASSES"),
    ],
)
def test_a_wrong_command_line_exits_2(words, message, capsys):
    with pytest.raises(SystemExit) as exit:
        parse(words)
    assert exit.value.code == 2
    assert message in capsys.readouterr().err
