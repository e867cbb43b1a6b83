name: puzzles
target: {url: "http://127.0.0.1:8000/v1", model: small, api_key_env: MODEL_KEY}
dataset: puzzles.json
prompt: "${{input}}"
metrics: [{type: choice}]
