name: shop-faq-judged
description: The same questions, graded by a judge. The judge is a stand-in made of rules about words.
target:
  url: http://127.0.0.1:1/v1          # `evalsite demo` fills in the bot's port
  model: faq-bold
  price: {input: 2.5, output: 10}     # made up, so that there is a bill to show
judge:
  url: http://127.0.0.1:1/v1
  model: faq-judge
  price: {input: 0.15, output: 0.6}
dataset: questions.csv
prompt: "${{question}}"
metrics:
  - name: helpful
    type: llm_judge
    config:
      prompt: Pass the answer if it sounds relevant.
    inputs:
      conversation: {response: conversation}
      actual_output: {response: answer}
