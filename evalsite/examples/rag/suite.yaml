name: handbook-rag
target:
  name: rag-app
  protocol: http
  url: http://127.0.0.1:8000          # `python app.py`, or your own service
judge: judge                          # stored by `evalsite target add judge`
dataset: questions.csv
requests:
  - path: /ask
    body: {question: "${{question}}"}
    columns:                          # JSONata over the reply
      answer: text
      chunks: "[sources.text]"        # the brackets keep one chunk, or none, a list
metrics:
  - name: retrieval
    type: aidial_rag_eval.retrieval
    inputs:
      retrieved_context: {response: chunks}
      ground_truth_facts: {data: fact}
  - name: faithful
    type: ragas.faithfulness
    inputs:
      user_input: {data: question}
      response: {response: answer}
      retrieved_contexts: {response: chunks}
score:
  weights: {"retrieval::recall": 1, "faithful::score": 1}
