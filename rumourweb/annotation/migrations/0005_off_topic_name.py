from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("annotation", "0004_analyse"),
    ]

    operations = [
        migrations.AlterField(
            model_name="label",
            name="stance",
            field=models.CharField(
                choices=[
                    ("support", "Support"),
                    ("deny", "Deny"),
                    ("query", "Query"),
                    ("comment", "Comment"),
                    ("off_topic", "Off topic"),
                ],
                max_length=10,
            ),
        ),
    ]
