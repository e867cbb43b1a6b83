name: refunds
target: &model
  url: https://api.openai.com/v1
  model: gpt-4.1-mini
  api_key_env: OPENAI_API_KEY
dataset: refunds.csv
system: >-
  You help a shop's customers. Look an order up before you refund it, and refund only an order that
  was delivered.
tools:
  - name: find_order
    description: Looks an order up.
    parameters: &order {type: object, properties: {order_id: {type: string}}, required: [order_id]}
    result: {order_id: "${{args.order_id}}", status: "${{status}}"}
  - name: refund
    description: Pays an order back.
    parameters: *order
    result: Refunded.
user:
  target: *model
  goal: "${{goal}}"
  max_turns: 4
metrics:
  - type: trajectory                  # against the field `calls`
    config: {order: exact}
  - name: on topic                    # reads the last answer, which may hide what was done
    type: regex_match
    config: {pattern: "(?is).*refund.*"}
