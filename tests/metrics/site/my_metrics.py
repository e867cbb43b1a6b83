from evalsite import JudgedMetric, Metric, Output


class Brevity(Metric):
    """Whether the answer keeps to a number of words."""

    id = "brevity"
    title = "Brevity"
    outputs = [Output("brief", "1 if the answer is short enough.", binary=True)]

    max_words: int = 50

    def score(self, *, actual: str):
        return {"brief": len(actual.split()) <= self.max_words}


class Politeness(JudgedMetric):
    """Whether a judge finds the answer polite."""

    id = "politeness"
    title = "Politeness"
    outputs = [Output("polite", binary=True)]

    async def score(self, judge, *, actual: str):
        schema = {"type": "object", "properties": {"passed": {"type": "boolean"}}}
        answer = await judge.ask_json(f'Is this polite? Reply {{"passed": …}}.\n{actual}', schema)
        return {"polite": answer["passed"]}
