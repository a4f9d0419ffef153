"""What is hidden in a command, in output and in a document, and what stays."""

import base64
import json
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from triage.model.results import Result
from triage.redaction import echoes
from triage.redaction.commands import learn_arguments, learn_variables, shown_check, shown_command
from triage.redaction.documents import hide_in_document
from triage.redaction.echoes import hide_in_output, hide_keys, without_credentials
from triage.signatures import signature

KEY = "ghp_" + "a1B2c3D4e5" * 3


@pytest.mark.parametrize(
    "command",
    [
        "env DB_PASS={} python r.py",
        "env -i GH_PAT={} python r.py",
        "TRITON_REDIS_PASSWORD={} NVIDIA_API_KEY={} pytest",
        "python r.py --token={} --password {} -p {} -u{} db.password={}",
        "python r.py -c {} -k {} -m {}",
        "python r.py --project triage --token {}",
        "python r.py triage --token {}",
        "pytest -q --token {} -x -u{} -v DB_PASS={}",
        "curl -H {} https://{}@example.invalid/d",
        "curl 'https://example.invalid/d?page=2&sig={}'",
        "cmake -DTOKEN={} .",
        "triage sweep . --env A={} --env=B={} '--with=lib @ https://{}@example.invalid/a.whl'",
        "triage bisect --good 3.0.0 -- triage sweep . --only gemm --env A={}",
        "triage bisect --script r.py -- --only {}",
    ],
)
@pytest.mark.parametrize("secret", ["SEKRIT", "hunter2", KEY])
def test_a_value_is_hidden_where_it_is_given(command, secret):
    hidden = shlex.split(command.replace("{}", "<hidden>"))
    typed = command.replace("{}", secret)
    assert shlex.split(shown_command(shlex.split(typed))) == hidden
    assert shlex.split(shown_check(f"cd . && {typed}"))[3:] == hidden
    assert shlex.split(shlex.split(shown_command(["sh", "-ec", typed]))[2]) == hidden
    assert shlex.split(shown_command(hidden)) == hidden


@pytest.mark.parametrize(
    "command",
    [
        "TRITON_INTERPRET=1 DISABLE_LLVM_OPT=nvptx-sched4reg TORCH_LOGS=output_code N=4096 python r.py",
        "CUDA_VISIBLE_DEVICES=0,1 OUT=/tmp/not/yet DTYPE=bfloat16 python -u r.py --size 8x128 --lr=1e-3",
        "python -m pytest -x -q python/test/unit/test_core.py::test_dot -k 'dot and not tf32' -n 4",
        """timeout 60 python3.11 -c 'import toy; x="a b"; assert toy.f(mode="fast") == x'""",
        'TOKEN=$HF_TOKEN PYTHONPATH="$PWD/python" make -j8 check --password "${PW}" > log 2>&1',
        "triage sweep suite --only gemm --preset paper --repo ssh://git@example.invalid/triton",
        "pytest -q python/test/unit && pytest -xvs unit/language -rfE gluon -kmatmul_fp8",
        "pytest --import-mode=importlib --verbose unit; lit -v test/TritonGPU --filter pipeline",
        "python r.py --size large --phase decode",
        "curl http://localhost:8080/@team/a?page=2",
    ],
)
def test_what_is_known_to_be_harmless_stays_as_written(command):
    assert shown_check(command) == command


@given(st.text(st.sampled_from("ab1 '\"\\$=-&;(:/@\n")))
def test_any_text_can_be_read_as_a_command(text):
    assert "hunter2" not in shown_check(f"A=hunter2 {text}")
    assert "hunter2" not in shown_command(["env", f"A=hunter2{text}", text])


@pytest.mark.parametrize("secret", ["token", "user:password", "me@example.org:p@ss", "me:a/b"])
def test_no_part_of_a_password_is_left(secret):
    text = f"cannot read https://{secret}@example.org/@team/x; ask a@example.org"
    assert without_credentials(text) == "cannot read https://example.org/@team/x; ask a@example.org"
    assert hide_keys(text) == text.replace(secret, "<hidden>")


@pytest.mark.parametrize("secret", ["swordfish", "it's a \\Secret\"", "pässwörd/+=", f"first line\n{KEY}"])
def test_an_echo_is_hidden_however_it_is_quoted(secret):
    learn_variables({"A": secret})
    for echo in (secret, repr(secret), json.dumps(secret), shlex.quote(secret), " ".join(secret.split())):
        assert hide_in_output(f"bad: {echo}!").replace("'", "").replace('"', "") == "bad: <hidden>!"


def test_a_part_of_a_secret_is_hidden(monkeypatch):
    monkeypatch.setenv("AUTH", f"Bearer {KEY}")
    monkeypatch.setenv("PIP_INDEX_URL", "https://me:swordfish@example.invalid/simple")
    learn_variables()
    assert hide_in_output(f"{KEY} and swordfish") == "<hidden> and <hidden>"
    assert hide_in_output(f"assert '{KEY[:12]}...{KEY[-13:]}' == ''") == "assert '<hidden>...<hidden>' == ''"
    cut = Result(outcome="fail", signature=signature(f"{'x' * 220} {KEY}"), detail=f"{KEY[9:]} is wrong")
    assert (cut.signature[220:], cut.detail) == (" <hidden>...", "<hidden> is wrong")


def test_short_common_and_openly_named_values_are_not_hunted(monkeypatch):
    monkeypatch.setenv("KERNEL", "layer_norm")
    monkeypatch.setenv("LEVEL", "fail")
    learn_variables({"A": "a", "B": "float16", "C": "triton", "D": "fast", "E": "hidden"})
    learn_arguments(["bisect", "--kernel", "layer_norm"])
    text = "triton: a layer_norm in float16 is faster, but may fail <hidden>"
    assert hide_in_output(text) == text
    assert hide_in_output("mode fast") == "mode <hidden>"


def test_ids_cases_and_code_stay_whole_in_a_document():
    sha = "0123456789abcdef" * 2 + "01234567"
    kept = {"commit": sha, "case": "ln_fwd N=8", "outcome": "crash", "text": "def ln_fwd(): pass"}
    document = kept | {"detail": f"ln_fwd at {sha}", "variables": [f"A={sha}", "B=ln_fwd", "C=crash", "D=1"]}
    variables = ["A=<hidden>", "B=<hidden>", "C=<hidden>", "D=1"]
    assert hide_in_document(document) == kept | {"detail": "<hidden> at <hidden>", "variables": variables}
    assert hide_keys(json.dumps(kept)) == json.dumps(kept)


def test_a_key_is_hidden_in_any_text():
    echoes.learn_secret("A", KEY)
    assert hide_keys(f"case_{KEY}_1") == "case_<hidden>_1"


def test_a_value_with_spaces_and_a_command_in_quotes():
    assert shown_check("A='open sesame' run") == "A=<hidden> run"
    assert "sesame" not in shown_command(["ssh", "host", "run --token sesame"])


@pytest.mark.parametrize(
    "token",
    [
        KEY,
        "hf_" + "aBcDeFgHiJkLmNoPq" * 2,
        "AKIA" + "A1B2" * 4,
        "sk-proj-" + "aB3-_" * 9,
        "glpat-" + "aB3-_" * 4,
    ],
)
def test_a_token_is_known_by_its_shape(token):
    for command in ("python r.py {}", "python -c 'login(\"{}\")'", "CFLAGS=-DA={} make", "run -t -{}"):
        assert token not in shown_command(shlex.split(command.format(token)))
    assert hide_in_output(f"GET /?a%3D{token} failed") == "GET /?a%3D<hidden> failed"
    assert hide_keys(f"case {token}") == "case <hidden>"
    learn_arguments(["bisect", "--", "python", "r.py", token])
    assert hide_in_output(base64.b64encode(token.encode()).decode()) == "<hidden>"


def test_code_hides_the_values_of_variables_that_are_named_like_secrets(monkeypatch):
    monkeypatch.setenv("DB_PASS", "sword fish/1")
    monkeypatch.setenv("PACKAGE", "mylibrary")
    learn_variables()
    code = "import mylibrary; mylibrary.hf_attention_forward('{0}', 'db?p={1}')"
    typed = ["python", "-c", code.format("sword fish/1", "sword%20fish%2F1")]
    assert shlex.split(shown_command(typed))[2] == code.format("<hidden>", "<hidden>")


@pytest.mark.parametrize("user", ["", "a:", "me:", "you:"])
def test_an_echo_in_base64_is_hidden(user):
    learn_variables({"A": "swordfish?>"})
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        before, after = hide_in_output(encode(f"{user}swordfish?>".encode()).decode()).split("<hidden>")
        assert len(before) <= 2 * len(user) and len(after.rstrip("=")) <= 1
