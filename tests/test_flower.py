"""What we rely on behind Flower's public API. Start here with a new release of Flower."""

import ast
import inspect
import re
from contextlib import closing
from pathlib import Path

import pytest
from flwr.app import Message, RecordDict

from fed_ecg.federation import flower

PROJECT = Path(__file__).parents[1]
PUBLIC = {"flwr.app", "flwr.clientapp", "flwr.serverapp", "flwr.serverapp.strategy"}
NAMES = {name for names in flower.PRIVATE.values() for name in names.split()}
SOURCES = {
    path.relative_to(PROJECT): path.read_text(encoding="utf-8")
    for pattern in ("*.py", "fed_ecg/**/*.py", "benchmarks/**/*.py")
    for path in PROJECT.glob(pattern)
    if path.name != "flower.py"
}
NODES = [(path, node) for path, source in SOURCES.items() for node in ast.walk(ast.parse(source))]


def test_nothing_else_imports_a_private_module():
    for path, node in NODES:
        if isinstance(node, ast.ImportFrom):
            modules = [node.module or ""]
        elif isinstance(node, ast.Import):
            modules = [each.name for each in node.names]
        else:  # as for `import_module`
            modules = re.findall(r"^flwr\.[\w.]+$", str(getattr(node, "value", "")))
        assert {each for each in modules if each.split(".")[0] == "flwr"} <= PUBLIC, path


def test_every_private_name_exists_and_is_used():
    used = set(re.findall(r"\bflower\.(\w+)", "".join(SOURCES.values())))
    assert used >= NAMES
    assert all(hasattr(flower, name) for name in used)


def test_every_call_fits_flowers_signature():
    checked = 0
    for _, node in NODES:
        if isinstance(node, ast.Call) and re.fullmatch(r"flower(\.\w+)+", ast.unparse(node.func)):
            called = flower
            for name in ast.unparse(node.func).split(".")[1:]:
                called = getattr(called, name)
            keywords = {each.arg: None for each in node.keywords}
            if hasattr(called, "DESCRIPTOR"):  # a protobuf message
                assert keywords.keys() <= set(called.DESCRIPTOR.fields_by_name)
            else:
                inspect.signature(called).bind(*node.args, **keywords)
            checked += 1
    assert checked > 40


@pytest.mark.parametrize("stage", ["setup", "share_keys", "collect_masked_vectors", "unmask"])
def test_secagg_runs_a_stage_at_a_time(stage):
    method = getattr(flower.SecAggPlusWorkflow, f"{stage}_stage")
    assert list(inspect.signature(method).parameters) == ["self", "grid", "context", "state"]


def test_a_message_has_the_sender_and_id_that_we_give_it():
    flower.act_as(7, 8)
    message = Message(RecordDict(), 9, "train")
    flower.set_message_id(message, "ours")
    metadata = message.metadata
    assert (metadata.src_node_id, metadata.run_id, metadata.message_id) == (7, 8, "ours")


def test_a_grid_shows_its_api_and_takes_a_limit_on_retries():
    with closing(flower.HttpGrid("127.0.0.1:1", True, None, token="unused")) as grid:  # never dials
        assert isinstance(flower.runtime_api(grid), flower.RuntimeHttpClient)
        assert grid._retry_invoker.max_tries is None
        flower.limit_retries(grid, 3)
        assert grid._retry_invoker.max_tries == 3
