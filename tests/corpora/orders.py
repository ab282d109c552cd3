"""A shop's tickets, whose team follows from the topic of the text, the price and the channel together."""

import random

from tests.support import write_csv

TOPICS = {"refund": "refund money invoice charged", "login": "password account locked code"}
FILLER = ["please", "help", "with", "my", "order", "today", "it", "is", "not", "what", "I", "had", "hoped", "for"]
TASK = "text: [subject, body], features: [price, channel], label: team"


def orders(count=240, seed=0):
    """Return the columns. A third of the subjects are empty, and so is the whole text of every twentieth row."""
    rng = random.Random(seed)
    rows = []
    for number in range(count):
        topic = rng.choice(list(TOPICS))
        price = rng.choice([rng.uniform(1, 60), rng.uniform(1, 60), rng.uniform(900, 90_000)])
        channel = rng.choice(["email", "chat", "Email ", "phone", ""])
        words = TOPICS[topic].split()
        is_blank = number % 20 == 0
        row = {
            "ticket": f"T-{7000 + number}",
            "subject": "" if is_blank or rng.random() < 0.3 else " ".join(rng.sample(words + FILLER, 3)),
            "body": "" if is_blank else " ".join(rng.sample([*rng.sample(words, 2), *rng.sample(FILLER, 5)], 7)),
            "price": f"${price:,.2f}" if price > 60 or rng.random() < 0.9 else "n/a",
            "channel": channel,
            "team": "key accounts" if price > 60 else "calls" if channel == "phone" else topic,
        }
        rows.append(row)
    return {name: [row[name] for row in rows] for name in rows[0]}


def write_columns(path, columns, **options):
    return write_csv(path, [list(columns), *zip(*columns.values(), strict=True)], **options)
