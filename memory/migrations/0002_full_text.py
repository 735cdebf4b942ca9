"""The full-text indexes. Terms are made in Python, so both databases only split at spaces."""

from django.db import migrations

TABLES = ("memory_memory", "memory_passage")

_ADD = "INSERT INTO {t}_text(rowid, shelf, terms) VALUES (new.id, new.shelf, new.terms);"
_DROP = "INSERT INTO {t}_text({t}_text, rowid, shelf, terms) VALUES ('delete', old.id, old.shelf, old.terms);"
CREATE = {
    "sqlite": [
        "CREATE VIRTUAL TABLE {t}_text USING fts5(shelf, terms, content={t}, content_rowid=id, "
        "detail=none, columnsize=0, tokenize=\"ascii tokenchars '_'\")",
        f"CREATE TRIGGER {{t}}_added AFTER INSERT ON {{t}} BEGIN {_ADD} END",
        f"CREATE TRIGGER {{t}}_removed AFTER DELETE ON {{t}} BEGIN {_DROP} END",
        f"CREATE TRIGGER {{t}}_changed AFTER UPDATE OF shelf, terms ON {{t}} BEGIN {_DROP} {_ADD} END",
    ],
    "postgresql": [
        "ALTER TABLE {t} ADD COLUMN search tsvector GENERATED ALWAYS AS "
        "(array_to_tsvector(array_append(string_to_array(terms, ' '), shelf::text))) STORED",
        "CREATE INDEX {t}_text ON {t} USING gin (search) WITH (gin_pending_list_limit = 256)",
    ],
}
REMOVE = {
    "sqlite": [
        "DROP TRIGGER {t}_added",
        "DROP TRIGGER {t}_removed",
        "DROP TRIGGER {t}_changed",
        "DROP TABLE {t}_text",
    ],
    "postgresql": ["ALTER TABLE {t} DROP COLUMN search"],
}


def running(statements):
    def run(apps, editor):
        for table in TABLES:
            for statement in statements[editor.connection.vendor]:
                editor.execute(statement.format(t=table))

    return run


class Migration(migrations.Migration):
    dependencies = [("memory", "0001_initial")]
    operations = [migrations.RunPython(running(CREATE), running(REMOVE))]
