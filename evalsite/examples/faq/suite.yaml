name: shop-faq
description: Does the shop's FAQ bot give the right answer? The questions are model-written.
target:
  url: http://127.0.0.1:1/v1          # `evalsite demo` fills in the bot's port
  model: faq-v1
  price: {input: 2.5, output: 10}     # made up, so that there is a bill to show
dataset: questions.csv
prompt: "${{question}}"
metrics:
  - name: correct
    type: exact_match
    inputs:
      actual: {response: answer}
      ground_truth: {data: expected}
  - name: answered
    type: regex_match
    config: {pattern: "(?!Sorry).*"}
    inputs:
      actual: {response: answer}
score:
  threshold: 0.75
  weights: {"correct::exact_match": 1}
