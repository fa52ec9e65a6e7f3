"""A pytest gate on attack success and over-refusal for vision-language models."""
