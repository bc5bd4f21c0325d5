"""The two examples that write text run as a user runs them."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
PROMPT = "The history of the city begins in the"
TEXT = "Où est le café? Là, à gauche.\n" * 40


@pytest.fixture
def start(tmp_path):
    def start(name, *arguments, **variables):
        command = [sys.executable, ROOT / "examples" / f"{name}.py", *arguments]
        environment = os.environ | {"PYTHONPATH": str(ROOT), "PYTHONUTF8": "1", "PYTHONUNBUFFERED": "1"} | variables
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
        return subprocess.Popen(command, cwd=tmp_path, env=environment, **pipes)

    return start


def finish(process, *, fails=False):
    out, err = process.communicate(timeout=600)
    assert bool(process.returncode) == fails, err
    assert "Traceback" not in err
    return err if fails else out


@pytest.fixture(scope="module")
def distilgpt2():
    hub = pytest.importorskip("huggingface_hub")
    try:
        return hub.snapshot_download(
            "distilbert/distilgpt2", allow_patterns=["config.json", "tokenizer.json", "model.safetensors"]
        )
    except hub.errors.LocalEntryNotFoundError:
        pytest.skip("distilgpt2 cannot be fetched")


def test_gpt2_writes_what_transformers_writes_and_strays_when_warm(start, distilgpt2):
    wanted = f"{PROMPT} late 1800s, when the city was built on the site\n"  # from transformers' greedy `generate`
    assert finish(start("gpt2", "--prompt", PROMPT, "--tokens", "12")) == wanted
    warm = finish(start("gpt2", "--prompt", PROMPT, "--tokens", "12", "--temperature", "2", "--model", distilgpt2))
    assert warm.startswith(PROMPT)
    assert warm != wanted


def test_gpt2_with_no_network_says_what_to_do(start, tmp_path):
    pytest.importorskip("huggingface_hub")
    assert "--model" in finish(start("gpt2", HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(tmp_path)), fails=True)


@pytest.mark.parametrize(("model", "encoding"), [("lstm", "utf-8-sig"), ("transformer", "utf-16")])
def test_chars_learns_a_text_across_a_ctrl_c(start, tmp_path, model, encoding):
    (tmp_path / "my text.txt").write_text(TEXT, encoding, newline="\r\n")
    arguments = "my text.txt", "--model", model, "--steps", "60"
    first = start("chars", *arguments)
    assert first.stdout.readline().startswith("step 15:")
    first.send_signal(signal.SIGINT)
    [saved] = re.findall(r"saved step (\d+)", finish(first))
    rest = finish(start("chars", *arguments))
    assert rest.startswith(f"resuming from step {saved} ")
    assert r"gauche.\nOù est le café?" in rest.partition("step 60:")[2]


def test_chars_refuses_a_checkpoint_of_other_characters(start, tmp_path):
    (tmp_path / "text").write_text("ab" * 40)
    finish(start("chars", "text", "--steps", "1"))
    (tmp_path / "text").write_text("cd" * 40)
    assert "other characters" in finish(start("chars", "text", "--steps", "1"), fails=True)
