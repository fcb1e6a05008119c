import pandas as pd
import pytest

from wanderlust.storage.log_reader import read_log

LOG = "step,score,rooms,truncated\n1000,0.5,,0\n2000,100,,1\n"


@pytest.mark.parametrize(
    "content",
    [
        LOG.encode("utf-8-sig"),
        LOG.replace(",", "\t").encode("utf-16"),
        LOG.replace("\n", "\r\n").encode(),
        LOG.replace(",", ";").encode(),
        LOG.replace(",", ";").replace(".", ",").encode("utf-8-sig"),
        ("sep=;\n" + LOG.replace(",", ";")).encode(),
        b'"step","score","rooms","truncated"\n"2000","100","","1"\n"1000","0.5","","0"\n',
        LOG.rstrip().encode(),
        LOG.upper().replace("\n", ",\n").encode(),
        LOG.replace("\n", ",remarks\n").encode(),
        (LOG + "\n,,,\n").encode(),
        (LOG + "3000,4").encode(),
        (LOG + "3000,4,,").encode(),
    ],
    ids=range(13),
)
def test_resaved_or_truncated_log_is_read(tmp_path, content):
    (tmp_path / "log.csv").write_bytes(content)
    expected = pd.DataFrame({"step": [1000, 2000], "score": [0.5, 100], "rooms": [None, None], "truncated": [0, 1]})
    pd.testing.assert_frame_equal(read_log(tmp_path / "log.csv").astype(float), expected.astype(float))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LOG.replace(".", ","), "line 2: 5 cells"),
        (LOG.replace("0.5", '"0,5"'), "row 1: score must be a number"),
        (LOG.replace(",", ";").replace("1000", "1.001"), "row 1: step must be an integer"),
        (LOG.replace(",", ";").replace(".", ",").replace(";100;", ";2.500;"), "thousands separators"),
        (LOG.replace("100,", "inf,"), "row 2: score must be a number"),
        (LOG.partition("\n")[2], "header"),
        ("", "header"),
    ],
)
def test_ambiguous_log_is_rejected(tmp_path, text, message):
    (tmp_path / "log.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_log(tmp_path / "log.csv", ["score"])


def test_missing_score_is_rejected(tmp_path):
    (tmp_path / "episodes.csv").write_text("step,seconds,score,reward\n1,1,5,1\n2,2,n/a,1\n")
    with pytest.raises(ValueError, match="row 2: score must be a number"):
        read_log(tmp_path / "episodes.csv")
