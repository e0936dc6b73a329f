"""The conversion of command-line arguments to a request, and the checks of output paths."""

from dataclasses import fields
from inspect import signature

import pytest

import stationcast as sc
from stationcast.cli.options import OPTIONS, READ_OPTIONS
from stationcast.cli.outputs import check_output_paths
from stationcast.cli.request import CommandRequest


def test_every_option_is_request_field_or_read_keyword():
    field_names = {field.name for field in fields(CommandRequest)}
    assert set(READ_OPTIONS) <= set(signature(sc.read).parameters)
    assert set(OPTIONS) - set(READ_OPTIONS) - field_names == {"no_verify"}


def test_omitted_options_take_request_defaults():
    assert CommandRequest.from_arguments(dict.fromkeys(OPTIONS)) == CommandRequest()


def test_arguments_are_parsed_and_grouped(tmp_path):
    request = CommandRequest.from_arguments(
        {
            "columns": ["a=b = ignore"],
            "dates": "dmy",
            "tolerances": ["rain=1.5"],
            "seed": 0,
            "no_verify": True,
            "save": tmp_path / "model",
        }
    )
    assert request.read_options == {"columns": {"a=b": "ignore"}, "dates": "dmy"}
    assert request.tolerances == {"rain": 1.5}
    assert request.seed == 0
    assert request.saves_model and not request.verify and not request.writes_report


@pytest.mark.parametrize("argument", ["rain", "=1", "rain=wet"])
def test_invalid_pair_error_names_flag_and_argument(argument):
    with pytest.raises(sc.InputError, match=f"--tolerance .*{argument}") as raised:
        CommandRequest.from_arguments({"tolerances": [argument]})
    assert raised.value.kind == "bad_option"


@pytest.mark.parametrize("option_name", ["sources", "guidance", "compare", "sites", "load"])
def test_output_cannot_overwrite_input(tmp_path, option_name):
    path = tmp_path / "input.csv"
    path.write_text("time")
    value = path if option_name in ("sites", "load") else [path]
    with pytest.raises(sc.InputError) as raised:
        check_output_paths(CommandRequest.from_arguments({option_name: value, "out": path}))
    assert raised.value.kind == "cannot_write"
