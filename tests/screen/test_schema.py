from scripts import write_schema


def test_the_typescript_schema_is_current():
    assert write_schema.TARGET.read_text(encoding="utf-8") == write_schema.typescript()
