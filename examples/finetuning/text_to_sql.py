"""Generate the default data set: questions about a table, each with the SQL that answers it.

Run as a script, it prints the chats as JSON Lines. The same seed always gives the same set.
"""

import argparse
import json
import random
from typing import Any

# Each table's columns of words, then its columns of numbers. Every table also has `name`.
TABLES = {
    "employees": (["city", "team"], ["salary", "age", "bonus"]),
    "products": (["color", "country"], ["price", "stock", "weight"]),
    "books": (["genre", "language"], ["pages", "price", "copies"]),
    "students": (["city", "subject"], ["age", "score", "credits"]),
    "hotels": (["city", "country"], ["rooms", "price", "floors"]),
    "films": (["genre", "country"], ["budget", "length", "rating"]),
    "cars": (["color", "fuel"], ["price", "mileage", "power"]),
    "players": (["country", "position"], ["goals", "age", "height"]),
    "teachers": (["subject", "language"], ["salary", "hours", "age"]),
    "ships": (["country", "fuel"], ["length", "crew", "speed"]),
}
WORDS = {
    "city": ["Lima", "Oslo", "Cairo", "Tokyo", "Paris", "Denver"],
    "color": ["red", "green", "blue", "black", "white"],
    "country": ["Kenya", "Brazil", "Japan", "Spain", "Canada", "India"],
    "fuel": ["diesel", "petrol", "hydrogen"],
    "genre": ["comedy", "crime", "fantasy", "history", "horror"],
    "language": ["English", "French", "Hindi", "Arabic", "Polish"],
    "position": ["keeper", "defender", "forward"],
    "subject": ["physics", "music", "biology", "law"],
    "team": ["sales", "support", "design", "research"],
}
# Ways to ask, and the query. `kind` is a column of words, and `amount` one of numbers.
QUESTIONS = [
    (
        ["How many {table} have {kind} {word}?", "Count the {table} whose {kind} is {word}."],
        "SELECT COUNT(*) FROM {table} WHERE {kind} = '{word}';",
    ),
    (
        [
            "Which {table} have {amount} above {number}?",
            "Name {table} with {amount} over {number}.",
        ],
        "SELECT name FROM {table} WHERE {amount} > {number};",
    ),
    (
        ["Which {table} have {kind} {word} and {amount} below {number}?"],
        "SELECT name FROM {table} WHERE {kind} = '{word}' AND {amount} < {number};",
    ),
    (
        ["What is the average {amount} for each {kind}?", "Give the mean {amount} by {kind}."],
        "SELECT {kind}, AVG({amount}) FROM {table} GROUP BY {kind};",
    ),
    (
        ["What is the total {amount} where the {kind} is {word}?"],
        "SELECT SUM({amount}) FROM {table} WHERE {kind} = '{word}';",
    ),
    (
        ["Which {few} {table} have the highest {amount}?", "List the top {few} by {amount}."],
        "SELECT name FROM {table} ORDER BY {amount} DESC LIMIT {few};",
    ),
    (
        ["What is the lowest {amount}?", "Find the smallest {amount} among the {table}."],
        "SELECT MIN({amount}) FROM {table};",
    ),
    (
        ["Which different values of {kind} are there?", "List each {kind} once."],
        "SELECT DISTINCT {kind} FROM {table};",
    ),
]


def make_chat(rng: random.Random) -> dict[str, Any]:
    table = rng.choice(list(TABLES))
    kinds, amounts = TABLES[table]
    kind = rng.choice(kinds)
    blanks = {
        "table": table,
        "kind": kind,
        "word": rng.choice(WORDS[kind]),
        "amount": rng.choice(amounts),
        "number": rng.randrange(10, 100),
        "few": rng.randrange(2, 10),
    }
    ways, query = rng.choice(QUESTIONS)
    columns = ", ".join(["name", *rng.sample(kinds + amounts, len(kinds + amounts))])
    question = f"Table {table} has the columns {columns}. {rng.choice(ways).format(**blanks)}"
    return {
        "messages": [
            {"role": "user", "content": question},
            {"role": "assistant", "content": query.format(**blanks)},
        ]
    }


def generate(count: int = 400, seed: int = 0) -> list[dict[str, Any]]:
    rng = random.Random(seed)
    return [make_chat(rng) for _ in range(count)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=400, help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=0, help="default: %(default)s")
    for chat in generate(**vars(parser.parse_args())):
        print(json.dumps(chat))
