name: options
target: {url: "http://127.0.0.1:8000/v1", model: small, api_key_env: MODEL_KEY}
dataset: options.jsonl
prompt: |
  ${{question}}
  A. ${{choices[0]}}
  B. ${{choices[1]}}
  C. ${{choices[2]}}
  D. ${{choices[3]}}
  Answer with the letter.
metrics: [{type: choice}]
