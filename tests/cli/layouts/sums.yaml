name: sums
target: {url: "http://127.0.0.1:8000/v1", model: small, api_key_env: MODEL_KEY}
dataset: sums.jsonl
prompt: "${{question}} End with the number."
metrics:
  - type: numeric_match
    inputs: {ground_truth: {expression: '$substringAfter(data.answer, "#### ")'}}
