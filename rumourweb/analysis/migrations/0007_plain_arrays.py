from django.db import migrations

_STORE = """
    ALTER TABLE analysis_stancearray ALTER message_ids SET STORAGE {0},
        ALTER probabilities SET STORAGE {0}, ALTER stances SET STORAGE {0};
    ALTER TABLE analysis_replytree ALTER columns SET STORAGE {0}
"""


class Migration(migrations.Migration):
    """Compressing these arrays takes longer than writing and reading them whole."""

    dependencies = [("analysis", "0006_left_to_ask")]
    operations = [migrations.RunSQL(_STORE.format("EXTERNAL"), _STORE.format("EXTENDED"))]
