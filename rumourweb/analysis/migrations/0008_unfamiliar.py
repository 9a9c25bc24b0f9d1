from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("analysis", "0007_plain_arrays"),
    ]

    operations = [
        migrations.AlterField(
            model_name="verdict",
            name="abstention",
            field=models.CharField(
                blank=True,
                choices=[
                    ("unsure", "The model is not sure enough to answer."),
                    (
                        "unproven",
                        "The model was not right often enough on held-out rumours to answer.",
                    ),
                    ("unfamiliar", "The claim is unlike those that the model learnt from."),
                    ("language", "The model was not trained on this language."),
                ],
                max_length=10,
            ),
        ),
        migrations.AlterField(
            model_name="verdictchange",
            name="abstention",
            field=models.CharField(
                blank=True,
                choices=[
                    ("unsure", "The model is not sure enough to answer."),
                    (
                        "unproven",
                        "The model was not right often enough on held-out rumours to answer.",
                    ),
                    ("unfamiliar", "The claim is unlike those that the model learnt from."),
                    ("language", "The model was not trained on this language."),
                ],
                max_length=10,
            ),
        ),
    ]
