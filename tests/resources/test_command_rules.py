import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bots.tools import Denied
from monstrum.core.errors import Invalid
from resources.scopes import shell
from resources.scopes.base import Proposal
from resources.scopes.commands import Commands, compile_rule
from resources.scopes.hosts import compile_host


def check(command, *rules, ask=(), **scope):
    compiled = Commands().compile({"commands": rules, **scope}, list(ask))
    return Commands().check(compiled, Proposal(None, None, "ssh_execute", {"command": command}))


@pytest.mark.parametrize(
    ("rule", "command"),
    [
        ("df *", "df"),
        ("df *", "  df -h /  \n"),
        ("ls *", "ls -la /etc /var"),
        ("ls *", "ls a 2>&1 | ls b && ls c 2>/dev/null || ls; ls;"),
        ("ls *", "ls '$(id)' \"a b\" \\* '~'"),
        ("cat /var/log/*", "cat /var/log/nginx/error.log"),
        ("tail -n * /var/log/*.log", "tail -n 50 /var/log/a/b.log"),
        ("systemctl [--no-pager] status *", "systemctl --no-pager status nginx"),
        ("systemctl [--no-pager] status *", "systemctl status nginx"),
        ("sudo -n ls *", "sudo -n ls -l /root"),
        ("find *", "find /etc"),
    ],
)
def test_rule_admits(rule, command):
    assert check(command, rule).vouched


@pytest.mark.parametrize(
    ("rule", "command", "reason"),
    [
        ("ls *", "ls; id", "`id`"),
        ("ls *", "ls | sh", "`sh`"),
        ("ls *", "ls $(id)", "substitutions"),
        ("ls *", 'ls "$(id)"', "substitutions"),
        ("ls *", "ls `id`", "substitution"),
        ("ls *", "ls $HOME", "Variables"),
        ("ls *", "ls\nid", "one line"),
        ("ls *", "ls & id", "Background"),
        ("ls *", "ls > /etc/passwd", "Redirections"),
        ("ls *", "ls 2>/dev/nullx", "Redirections"),
        ("ls *", "ls <(id)", "Redirections"),
        ("ls *", "ls /etc/*", "globs"),
        ("ls *", "ls {a,b}", "Brace"),
        ("ls *", "ls ~", "~"),
        ("ls *", "LD_PRELOAD=/x ls", "assignments"),
        ("ls *", "ls 'a", "not closed"),
        ("ls *", "ls ..", "`..`"),
        ("ls *", "lsblk", "lsblk"),
        ("ls *", "/tmp/ls", "/tmp/ls"),
        ("ls *", "", "missing"),
        ("ls *", "ls " + "a" * 30_000, "at most"),
        ("cat /var/log/*", "cat /var/log/../../etc/passwd", "`..`"),
        ("cat /var/log/*", "cat /var/log/'..'/x", "`..`"),
        ("cat /var/log/*", "cat /var/log/a /etc/passwd", "does not fit"),
        ("tool --file=*", "tool --file=../x", "`..`"),
        ("tool *.log", "tool --output=x.log", "does not fit"),
        ("find *", "find / -exec id ';'", "does not fit"),
        ("sort *", "sort -o /etc/passwd", "does not fit"),
        ("/opt/ls *", "/opt/ls -la", "does not fit"),
    ],
    ids=lambda value: value[:30],
)
def test_rule_refuses_with_the_reason(rule, command, reason):
    with pytest.raises(Denied) as denial:
        check(command, rule)
    assert reason in str(denial.value)


@pytest.mark.parametrize(
    "rule",
    [
        *(
            "*",
            "/usr/bin/* x",
            "[ls] *",
            "sh",
            "bash *",
            "/bin/bash -c *",
            "bash -c 'echo '*",
            "sh -s x",
        ),
        *(
            "python3.12 *",
            "python3 /opt/*.py",
            "node -r x *",
            "awk *",
            "sed * /x",
            "ssh db *",
            "eval *",
        ),
        *(
            "sudo *",
            "sudo -u root *",
            "sudo -u * ls",
            "sudo bash *",
            "sudo -i",
            "env A=1 *",
            "xargs",
        ),
        *("timeout 5 *", "nice -n 5 sudo *", "stdbuf -o L *", "docker *", "docker exec web *"),
        *("docker run *", "docker compose *", "kubectl -n x *", "kubectl exec pod -- *", "git *"),
        *("find /x -exec * ';'", "ls | wc", "less *"),
        *("kubectl exec pod ls *", "deno eval *", "deno run *", "bun x *", "bunx *", "tar *"),
    ],
)
def test_rule_that_hands_out_a_shell_cannot_be_saved(rule):
    with pytest.raises(Invalid):
        compile_rule(rule)


@pytest.mark.parametrize(
    "rule",
    [
        *(
            "sudo systemctl restart *",
            "sudo -u www ls *",
            "python3 /opt/check.py *",
            "timeout 5 df *",
        ),
        *(
            "docker logs *",
            "docker exec web-* ls *",
            "kubectl -n prod get *",
            "git --no-pager log *",
        ),
        *("sed -n 1,9p /var/log/*", "bash /opt/report.sh", "python3 --version"),
        *("kubectl exec pod -- ls *", "deno run /opt/check.ts *", "tar -tf *"),
    ],
)
def test_rule_with_a_fixed_program_can_be_saved(rule):
    assert compile_rule(rule)


@pytest.mark.parametrize(
    "rule",
    [
        *("ssh db", "psql -d app", "su - app", "redis-cli", "/usr/bin/ssh db uptime"),
        *("docker exec -i web sh", "kubectl exec -i pod -- sh", "docker run -i alpine"),
        *("docker compose exec -T db psql app", "docker exec --interactive web sh"),
        *("docker attach web", "ip netns exec blue sh", "find /x -exec ssh db ';'"),
        *("sudo -u postgres psql app", "sudo -i -u app", "timeout 5 env A=1 ssh db"),
        *("bash -o posix", "bash -x -s a", "bash -x /dev/stdin", "sh -c 'cd /; ssh db'"),
        *("sh -c 'eval $(cat)'", "python3 -W ignore", "python3 -m code", "php -c php.ini"),
        *("awk -f /dev/stdin", "sed -n -f - /etc/hosts"),
    ],
)
def test_nothing_is_piped_into_a_command_that_obeys_its_input(rule):
    assert check(rule, rule).vouched
    assert check(f"echo a | grep a && {rule} | grep a", "echo *", "grep *", rule).vouched
    with pytest.raises(Denied, match="Nothing can be piped into"):
        check(f"echo id | {rule}", "echo *", rule)
    assert not check(f"echo id | {rule}", "echo *", rule, unrestricted=True).vouched


@pytest.mark.parametrize(
    "rule",
    [
        *("grep ssh", "awk '{print $1}'", "awk -F : '{print $1}'", "sed -n -e 1p", "xargs ls"),
        *("sudo -n grep x", "docker exec -i web grep x", "kubectl exec -i pod -- wc -l"),
        *("bash -e /opt/report.sh", "sh -c 'sort | uniq'", "python3.12 /opt/check.py -"),
        *("python3 -m json.tool", "perl -ne 'print if /x/'"),
    ],
)
def test_data_can_be_piped_into_a_fixed_script(rule):
    assert check(f"cat /var/log/x | {rule}", "cat /var/log/*", rule).vouched


def test_no_rules_ask_a_person_and_unrestricted_does_not():
    assert check("id").ask
    assert not check("id > /tmp/x", unrestricted=True).ask
    assert not check("id", unrestricted=True).vouched


@pytest.mark.parametrize(
    "command",
    [
        "systemctl restart a",
        "/bin/systemctl -q restart a",
        "sudo systemctl restart a",
        "$(x) restart",
        "sudo sh -c 'cd /;systemctl restart a'",
    ],
)
def test_ask_rule_is_hard_to_step_around(command):
    assert check(command, ask=["systemctl restart *"], unrestricted=True).ask
    assert not check("systemctl status a", ask=["systemctl restart *"], unrestricted=True).ask


@pytest.mark.parametrize(
    ("rule", "host", "fits"),
    [
        ("10.0.1.*", "10.0.1.5", True),
        ("10.0.1.*", "10.0.1.evil.example", False),
        ("10.0.1.*", "10.0.1.evil", False),
        ("10.0.1.*", "10.0.11.5", False),
        ("10.0.0.0/16", "10.0.200.1", True),
        ("10.0.0.0/16", "::ffff:10.0.0.1", True),
        ("*.example.org", "A.b.Example.org.", True),
        ("*.example.org", "example.org", False),
        ("*.example.org", "badexample.org", False),
        ("web-*.example.org", "web-1.x.example.org", False),
    ],
)
def test_host_rule(rule, host, fits):
    assert compile_host(rule)(host) is fits


_NOISE = st.text("ab -/.=*?~#!{},$`\\\"';|&<>()[]\n\té2%^:", max_size=6)
_WORD = st.one_of(
    _NOISE,
    _NOISE.map(shell.quote),
    _NOISE.map(lambda text: f'"{text}"'),
    _NOISE.map(lambda text: "".join(f"\\{c}" for c in text)),
    st.sampled_from(["2>&1", "2>/dev/null", "&& show", "; show", "$(show)", "a=b"]),
)


@pytest.mark.parametrize("name", ["sh", "bash"])
def test_a_real_shell_runs_exactly_the_matched_argv(name, tmp_path):
    (show := tmp_path / "show").write_text('#!/bin/sh\nprintf \'%s\\0\' show "$@" >> "$LOG"\n')
    show.chmod(0o755)
    log, admitted = tmp_path / "log", []

    @settings(max_examples=400, derandomize=True, deadline=None, database=None)
    @given(st.lists(_WORD, max_size=4))
    def holds(words):
        line = " ".join(["show", *words])
        try:
            exact = check(line, "show *").arguments["command"]
        except Denied:
            return
        commands = shell.parse(line)
        if any(command.then in ("|", "||") for command in commands):
            return  # Their order and number depend on timing and status.
        log.write_text("")
        env = {"PATH": str(tmp_path), "LOG": str(log), "HOME": "/home"}
        subprocess.run([shutil.which(name), "-c", exact], env=env, cwd=tmp_path, check=True)
        assert log.read_text().split("\0")[:-1] == [word for c in commands for word in c.argv]
        admitted.append(line)

    holds()
    assert len(admitted) > 100
