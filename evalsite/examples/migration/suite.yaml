name: ticket-routing
targets:                              # each answers every case
  - name: current
    url: https://api.openai.com/v1
    model: gpt-4.1
    api_key_env: OPENAI_API_KEY
    params: {max_tokens: 8}
  - name: candidate
    url: https://api.openai.com/v1
    model: gpt-4.1-mini
    api_key_env: OPENAI_API_KEY
    params: {max_tokens: 8}
    # price: {input: 0.40, output: 1.60}  # USD per million tokens, if it has no list price
dataset: tickets                      # stored by `evalsite dataset import`
system: >-
  Name the team for a customer's ticket: billing, delivery, returns, account or product.
  Answer with that one word.
prompt: "${{Ticket}}"
metrics:
  - name: routed
    type: normalized_match            # letter case and punctuation don't count
    inputs:
      actual: {response: answer}
      ground_truth: {data: Team}
run:
  repeats: 3
