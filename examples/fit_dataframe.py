"""Fit a classifier to a DataFrame, use it and save it. It runs offline, on generated tickets."""

from itertools import product

import pandas as pd

from compalign_ray import api

topics = {"billing": ["invoice", "refund", "payment", "receipt"], "login": ["password", "account", "code", "sign-in"]}
forms = ["my {} is wrong", "help with the {}", "where is my {}?", "the {} failed again", "I need a new {}"]
tickets = pd.DataFrame(
    {"message": greeting + form.format(word), "team": team}
    for team, words in topics.items()
    for greeting, form, word in product(["", "Hello, ", "Urgent: "], forms, words)
)

# On real data, leave out the last line of arguments: an encoder, every core and every model do better.
model = api.fit(
    tickets, text="message", label="team", budget="5m",
    encoder=False, in_process=True, changes=["grid={model: [ngram-linear]}", "overrides=[]"],
)  # fmt: skip
print(model.study.verdict[0])

result = model.predict(["I forgot my password", "please send the invoice", "nice weather"], abstain=0.8)
print(result.labels)
model.save("ticket-model")
