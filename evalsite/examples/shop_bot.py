"""Stands in for a model that handles refunds with tools, and for one that plays its customer.

`shop-v1` looks an order up before it refunds it. `shop-v2` does not, and sounds just as sure.
"""

import json
import re
from typing import Any

Message = dict[str, Any]
CUSTOMER = "shop-customer"
MODELS = ("shop-v1", "shop-v2", CUSTOMER)
_ORDER = re.compile(r"\d{4}")


def reply(model: str, messages: list[Message]) -> Message:
    said = _customer(messages) if model == CUSTOMER else _agent(messages, model == "shop-v1")
    return {"role": "assistant", **said}


def _agent(messages: list[Message], checks_first: bool) -> Message:
    heard = " ".join(each["content"] for each in messages if each["role"] == "user")
    last = messages[-1]
    if not (order := _ORDER.search(heard)):
        return {"content": "I'm sorry to hear that. What is the order number?"}
    if last["role"] == "user":
        return _call("find_order" if checks_first else "refund", order[0], len(messages))
    if "delivered" in last["content"]:
        return _call("refund", order[0], len(messages))
    if "Refunded" in last["content"]:
        return {"content": f"Done: order {order[0]} is refunded. You'll have it in 5 days."}
    return {"content": "That order is still on its way. I can refund it once it has arrived."}


def _call(name: str, order: str, number: int) -> Message:
    function = {"name": name, "arguments": json.dumps({"order_id": order})}
    call = {"id": f"call_{number}", "type": "function", "function": function}
    return {"content": None, "tool_calls": [call]}


def _customer(messages: list[Message]) -> Message:
    goal, heard = messages[0]["content"], messages[-1]["content"]
    if len(messages) == 2:
        return {
            "content": f"I'd like my money back for the {goal.split('for the ')[1].split('.')[0]}."
        }
    if "order number" in heard:
        return {"content": f"It is {_ORDER.findall(goal)[0]}."}
    return {"content": "###STOP###" if "is refunded" in heard else "###GIVE_UP###"}
