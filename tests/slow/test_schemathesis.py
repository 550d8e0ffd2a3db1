"""Requests made from the OpenAPI document, well-formed and not, meet no server error."""

import os
import shutil
import subprocess
import sysconfig

import pytest
from server.conftest import bank, database_server, either, server  # noqa: F401

SCHEMATHESIS = shutil.which("schemathesis", path=sysconfig.get_path("scripts"))
EXAMPLES = os.environ.get("BACKSTORY_TEST_EXAMPLES", "6")  # for each route; more for a long run
CHECKS = "not_a_server_error,status_code_conformance,response_schema_conformance"


@pytest.mark.skipif(not SCHEMATHESIS, reason="schemathesis is not installed")
async def test_schemathesis_finds_no_fault(either, bank, tmp_path):  # noqa: F811
    token = either.token("--write", bank)
    talk = [{"role": "user", "content": "Plan the depot"}, {"role": "assistant", "content": "Yes."}]
    either.post("/v1/retain_conversation", token, json={"messages": talk, "session_id": "s1"})
    (tmp_path / "schemathesis.toml").write_text(f'[parameters]\n"query.bank" = "{bank}"')
    result = subprocess.run(
        [
            *(SCHEMATHESIS, "run", f"{either.url}/openapi.json", "--checks", CHECKS),
            *("--header", f"Authorization: Bearer {token}", "--phases", "fuzzing"),
            *("--max-examples", EXAMPLES, "--seed", "1", "--generation-database", "none"),
        ],
        cwd=tmp_path,
        capture_output=True,
        encoding="utf-8",
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert 'route="/v1/recall",status="200"' in either.get("/metrics").text
