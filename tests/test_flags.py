"""One declaration of a flag serves the command line and the function alike."""

import inspect
import pkgutil
import pydoc
import shlex

import pytest

import optionchain
from optionchain.cli.arguments import COMMANDS, build_parser
from optionchain.flags import DumpFocusFlags, TeacherFlags
from options.distillation.dataset import DEFAULT_LAMBDA
from rollouts.formats.dumps import FOCUS_DUMPS


def parsed(line):
    name, *words = shlex.split(line)
    return vars(build_parser(name, name).parse_args(words))


@pytest.mark.parametrize(
    ("line", "keywords"),
    [
        ("train-edge", {}),
        ("train-edge --changepoint-dir here --cuda", {"run_dir": "here", "device": "cuda"}),
        ("train-edge --gpu 1 --sticky 0.25", {"device": "cuda:1", "sticky": 0.25}),
        ("train-edge --normalize --no-hindsight", {"normalize": "minmax", "hindsight": False}),
        ("train-edge --tensorboard --seed 3", {"tensorboard": "tensorboard", "seed": 3}),
        ("sweep --seeds 1 2 --seeds 3 --no-options", {"seeds": [1, 2, 3], "no_options": True}),
        ("edit-objects --merge A B --merge C D", {"merge": [["A", "B"], ["C", "D"]]}),
    ],
)
def test_a_command_line_becomes_the_keywords_that_it_names(line, keywords):
    assert parsed(line) == keywords


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("evaluate --episodes many", "invalid int value"),
        ("evaluate --cuda --device cpu", "not allowed with"),
        ("evaluate --workers 2 --scheduler there", "not allowed with"),
        ("evaluate --no-options", "unrecognized arguments"),
        ("record-rollouts", "required: --out"),
    ],
)
def test_a_wrong_command_line_exits_with_2_and_says_why(line, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        parsed(line)
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("name", COMMANDS)
def test_only_the_edge_or_a_reports_runs_can_be_given_without_a_keyword(name):
    keywords = inspect.signature(pkgutil.resolve_name(COMMANDS[name].function)).parameters
    positional = [key for key, value in keywords.items() if value.kind != value.KEYWORD_ONLY]
    expected = "run_dir" if name == "report" else "train_edge"
    assert positional == ([expected] if expected in keywords else [])


def test_a_command_keeps_the_defaults_that_it_overrides():
    """Of two base classes that both have a field, a dataclass takes the first one's default."""

    def defaults(function):
        keywords = inspect.signature(function).parameters
        return keywords["seed"].default, keywords["max_steps"].default

    assert defaults(optionchain.discover_chain) == (None, 100_000)
    assert defaults(optionchain.train_edge) == defaults(optionchain.get_reward) == (None, None)
    assert defaults(optionchain.record_rollouts) == (0, 3000)
    assert inspect.signature(optionchain.sweep).parameters["max_steps"].default == 100_000


def test_defaults_that_are_written_out_for_a_quick_help_are_the_librarys():
    assert TeacherFlags().weighting_lambda == DEFAULT_LAMBDA
    assert DumpFocusFlags().focus_dumps_name == FOCUS_DUMPS


def test_help_shows_the_keywords_and_an_unknown_one_is_refused():
    assert "episodes: int = 10" in pydoc.render_doc(optionchain.evaluate)
    with pytest.raises(TypeError, match="unexpected keyword argument 'episode'"):
        optionchain.evaluate(episode=3)
