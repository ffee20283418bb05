import pytest


@pytest.mark.parametrize(
    ("words", "shown", "hidden"),
    [
        ([], ["--molecules", "--target", "--model", "--splits", "--help-all"], ["--kernel-size", "--source", "--beam"]),
        (["--model", "hkn"], ["--kernel-size", "--epochs"], ["--trees", "--beam", "--decoder"]),
        (["--model=boost"], ["--trees", "Default: 0.06"], ["--kernel-size"]),
        (["--task", "translation"], ["--source", "--beam"], ["--trees"]),
        (["--help-all"], ["--kernel-size", "--trees", "--source", "--beam", "--decoder"], []),
    ],
)
def test_the_options_of_a_model_or_a_task_appear_on_request(command, words, shown, hidden):
    status, text, _ = command("train", *words, "--help")
    text = " ".join(text.split())
    assert status == 0
    assert [word for word in shown if word not in text] == [word for word in hidden if f"{word} " in text] == []
