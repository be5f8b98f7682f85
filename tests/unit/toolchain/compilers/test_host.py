from apex_build.toolchain.compilers.host import find_compilers
from support.toolchains import script


def test_ranks_compilers(machine, monkeypatch):
    for version, name in [("9.4.0", "g++-9"), ("11.4.0", "g++"), ("13.1.0", "g++-13")]:
        machine.gcc(version, name)
    monkeypatch.setenv("CXX", f"ccache {machine.gcc('10.1.0', 'site-compiler')}")
    (machine.bin / "c++").symlink_to(script(machine.root / "ccache", "exit 1"))
    script(machine.bin / "g++-8", "echo cannot execute cc1plus; exit 1")
    *working, broken = find_compilers()
    assert [each.version for each in working] == ["10.1.0", "11.4.0", "13.1.0", "9.4.0"]
    assert "cannot execute cc1plus" in broken.reason
