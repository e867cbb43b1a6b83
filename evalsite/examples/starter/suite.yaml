name: capitals                        # running the file again adds a run to this suite's history
target:
  protocol: chat                      # chat | responses | messages | mcp | http
  url: https://api.openai.com/v1      # any server that speaks the protocol
  model: gpt-4o-mini
  api_key_env: OPENAI_API_KEY         # the name of a variable, never the key
dataset: cases.csv                    # CSV, TSV, XLSX, JSON or JSON Lines
system: Answer with the name of the city and nothing else.
prompt: "What is the capital of ${{country}}?"
metrics:
  - name: correct
    type: exact_match
    inputs:
      actual: {response: answer}      # the reply's text
      ground_truth: {data: capital}   # a column of the dataset
score:
  threshold: 0.8                      # below this, `evalsite run` exits with 1
