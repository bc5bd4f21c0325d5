import errno
import io
from pathlib import Path

import numpy as np
import pytest

import tensorflow_hs as hs
from tensorflow_hs.formats.messages import parse


def events(folder):
    return [parse("Event", record) for file in sorted(folder.iterdir()) for record in hs.read_records(file)]


@pytest.fixture
def summary(s):
    return s.run(s.perform(hs.scalar_summary("loss", 0.0)))


def test_an_event_is_written_each_time_that_its_action_runs_and_not_before(s, summary, tmp_path):
    with hs.event_writer(tmp_path / "new/run") as writer:
        log = writer.log_summary(np.int64(7), summary)
        assert [event.file_version for event in events(tmp_path / "new/run")] == ["brain.Event:2"]
        s.perform(log.then(log))
        assert [(event.step, event.summary.value[0].tag) for event in events(tmp_path / "new/run")[1:]] == [
            (7, "loss")
        ] * 2


def test_later_logs_in_a_folder_sort_after_earlier_ones(s, summary, tmp_path):
    for step in range(1, 13):
        with hs.event_writer(tmp_path) as writer:
            s.perform(writer.log_summary(step, summary))
    assert [event.step for event in events(tmp_path) if event.step] == list(range(1, 13))


def test_a_build_is_logged_as_its_graph(s, tmp_path):
    with hs.event_writer(tmp_path) as writer:
        s.perform(writer.log_graph(hs.no_op(name="seen")))
    assert hs.GraphDef.from_bytes(events(tmp_path)[1].graph_def) == hs.as_graph_def(hs.no_op(name="seen"))


def test_mistakes_are_named_and_leave_the_log_readable(s, summary, tmp_path):
    with hs.event_writer(tmp_path) as writer:
        with pytest.raises(hs.BuildError, match="running a summary"):
            writer.log_summary(1, s.perform(hs.merge_all_summaries()))
        with pytest.raises(hs.BuildError, match="64-bit integer"):
            writer.log_summary(0.5, summary)
        with pytest.raises(hs.FormatError, match="not a binary Summary"):
            writer.log_summary(1, b"loss")
    with pytest.raises(hs.RunError, match="closed"):
        s.perform(writer.log_summary(1, summary))
    assert len(events(tmp_path)) == 1


@pytest.mark.oracle
def test_tensorboard_follows_a_log_that_is_still_open(s, tmp_path):
    reader = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    x = s.perform(hs.placeholder([]))
    summaries = [
        hs.scalar_summary("loss", x),
        hs.histogram_summary("w", [1.0, 2.0]),
        hs.image_summary("digit", np.ones((1, 2, 3, 1))),
    ]
    merged = s.perform(hs.Build.sequence(summaries).then(hs.merge_all_summaries()))
    with hs.event_writer(tmp_path) as writer:
        log = reader.EventAccumulator(str(tmp_path)).Reload()
        s.perform(writer.log_graph(hs.no_op(name="seen")))
        for step in range(3):
            s.perform(writer.log_summary(step, s.run(merged, {x: step / 2})))
            assert [(event.step, event.value) for event in log.Reload().Scalars("loss")][-1] == (step, step / 2)
    assert log.Histograms("w")[0].histogram_value.sum == 3
    assert (log.Images("digit/image/0")[0].height, log.Images("digit/image/0")[0].width) == (2, 3)
    assert [node.name for node in log.Graph().node] == ["seen"]


def test_a_full_disk_is_a_format_error_even_once_the_log_is_closed(tmp_path, monkeypatch):
    class Full(io.RawIOBase):
        name = "full"

        def writable(self):
            return True

        def write(self, data):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "open", lambda *_: io.BufferedWriter(Full()))
    with pytest.raises(hs.FormatError, match="No space"), hs.event_writer(tmp_path):
        pass
