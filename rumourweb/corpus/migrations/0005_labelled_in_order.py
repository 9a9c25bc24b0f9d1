from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("corpus", "0004_replies"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name="message",
            name="message_labelled",
        ),
        migrations.AddIndex(
            model_name="message",
            index=models.Index(
                condition=models.Q(
                    models.Q(("stance", ""), _negated=True),
                    ("disputed", True),
                    ("off_topic", True),
                    _connector="OR",
                ),
                fields=["rumour", "position"],
                name="message_labelled",
            ),
        ),
    ]
