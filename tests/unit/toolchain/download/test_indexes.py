from apex_build.toolchain.download import ask_pip, indexes
from support.toolchains import write


def test_each_tool_gets_the_others_settings(registry, tmp_path, monkeypatch):
    user = tmp_path / "user/.config"
    write(user / "pip/pip.conf", "[global]\r\nfind_links = /a\r\n  /b\r\ncert = /ca.pem\r\n")
    write(
        user / "uv/uv.toml",
        f'[[index]]\nname = "my-site"\nurl = "{registry.index}"\ndefault = true',
    )
    monkeypatch.setenv("UV_INDEX_MY_SITE_USERNAME", "ada")
    monkeypatch.setenv("UV_INDEX_MY_SITE_PASSWORD", "a/b")
    monkeypatch.setenv("UV_INDEX", f"more={registry.url}/more")
    settings = indexes.read_settings()
    pip, uv = ask_pip.pip_environment(settings), indexes.uv_environment(settings)
    assert pip["PIP_INDEX_URL"] == registry.index.replace("://", "://ada:a%2Fb@")
    assert pip["PIP_EXTRA_INDEX_URL"] == f"{registry.url}/more"
    assert (uv["UV_FIND_LINKS"], uv["SSL_CERT_FILE"]) == ("file:///a,file:///b", "/ca.pem")


def test_pips_own_precedence_holds_and_credentials_survive(registry, tmp_path, monkeypatch):
    url = registry.index.replace("://", "://ada:s3cret@")
    write(tmp_path / "etc/pip/pip.conf", f"[global]\nindex-url = {registry.url}/system\n")
    named = write(tmp_path / "a.conf", f"[global]\nindex-url = {url}\nquiet = 3\nuser = true\n")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(named))
    pip = ask_pip.pip_environment(indexes.read_settings())
    assert (pip["PIP_INDEX_URL"], pip["PIP_RETRIES"], pip["PIP_NO_CACHE_DIR"]) == (url, "0", "1")
    assert not {"PIP_QUIET", "PIP_USER"} & set(pip)
