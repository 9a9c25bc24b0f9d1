from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("analysis", "0005_overviews"),
    ]

    operations = [
        migrations.AddField(
            model_name="stanceresult",
            name="left_to_ask",
            field=models.PositiveIntegerField(null=True),
        ),
    ]
