"""Filters against their documented meaning, worked out in plain Python on one record at a time."""

import operator
import random
from datetime import UTC, date, datetime, timedelta, timezone

import pytest

import cbindex

MISSING = object()
ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
NAMES = ["a", "b", "a.b"]
PATHS = [*NAMES, "a.a", "b.a", "a.b.a", "a.a.b", "b.a.b", "c"]
NUMBERS = [0, 1, 1.0, 2.5, -3, 2**70]
TEXTS = ["", "x", "2024", "2024-03-01x", "2024-03-01", "2024-03-01 00:00", "2024-03-01T02:00:00+03:00", "2024-13-01"]
DATES = [date(2024, 3, 1), datetime(2024, 2, 29, 23), datetime(2024, 3, 1, 1, tzinfo=timezone(timedelta(hours=1)))]


def instant(value):
    try:
        moment = datetime.fromisoformat(str(value)) if isinstance(value, str | date) else None
    except ValueError:
        return None
    return moment and moment.replace(tzinfo=moment.tzinfo or UTC)


def same(a, b):
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(same(a[name], b[name]) for name in a)
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(same, a, b))
    if instant(a):
        return instant(a) == instant(b)
    return a == b and isinstance(a, bool) == isinstance(b, bool)


def follow(value, path):
    if isinstance(value, list):
        found = [each for item in value if (each := follow(item, path)) is not MISSING]
        return [item for each in found for item in (each if isinstance(each, list) else [each])] or MISSING
    for name in sorted(value, key=len, reverse=True) if isinstance(value, dict) else ():
        if name == path:
            return value[name]
        if path.startswith(f"{name}.") and (found := follow(value[name], path[len(name) + 1 :])) is not MISSING:
            return found
    return MISSING


def meets(value, name, operand):
    if name in ORDERINGS:
        if instant(value) and instant(operand):
            return ORDERINGS[name](instant(value), instant(operand))
        if isinstance(value, date):  # against text that is no date, as the text that it is stored as
            value = instant(value).astimezone(UTC).isoformat().replace("+00:00", "Z" if value == DATES[2] else "")
            value = value.removesuffix("T00:00:00")
        kinds = {type(value), type(operand)}
        return (kinds <= {int, float} or kinds == {str}) and ORDERINGS[name](value, operand)
    candidates = [None if value is MISSING else value, *(value if isinstance(value, list) else ())]
    found = any(same(a, b) for a in candidates for b in (operand if "in" in name else [operand]))
    return found == (name in ("==", "in"))


def passes(record, where):
    ((name, wanted),) = where.items()
    if name == "$not":
        return not passes(record, wanted)
    if name in ("$and", "$or"):
        return (all if name == "$and" else any)(passes(record, part) for part in wanted)
    return all(meets(follow(record, name), *condition) for condition in wanted.items())


def some_value(rng, depth):
    if depth and rng.random() < 0.4:
        return some_dict(rng, depth - 1)
    if depth and rng.random() < 0.3:
        return [some_value(rng, depth - 1) for _ in range(rng.randrange(3))]
    return rng.choice([None, True, False, *NUMBERS, *TEXTS, *DATES])


def some_dict(rng, depth):
    return {name: some_value(rng, depth) for name in rng.sample(NAMES, rng.randrange(4))}


def shuffled(rng, value):
    if not isinstance(value, dict):
        return value
    return {name: shuffled(rng, value[name]) for name in rng.sample(list(value), len(value))}


def some_filter(rng, records, depth=2):
    if depth and rng.random() < 0.15:
        return {"$not": some_filter(rng, records, depth - 1)}
    if depth and rng.random() < 0.2:
        return {rng.choice(["$and", "$or"]): [some_filter(rng, records, depth - 1) for _ in range(rng.randrange(3))]}
    path = rng.choice(PATHS)
    name = rng.choice([*ORDERINGS, "==", "==", "!=", "in", "not in"])
    if name in ORDERINGS:
        return {path: {name: rng.choice(NUMBERS + TEXTS + DATES)}}
    held = [shuffled(rng, follow(rng.choice(records), path)) for _ in range(2)]
    values = [value for value in held if value is not MISSING] + [some_value(rng, 0)]
    return {path: {name: values if "in" in name else next(value for value in values if not isinstance(value, list))}}


@pytest.mark.parametrize("seed", range(4))
def test_filters_pass_the_rows_that_plain_python_does(seed, tmp_path):
    rng = random.Random(seed)
    records = [some_dict(rng, 3) for _ in range(150)]
    with cbindex.create(tmp_path / "s.cbi", 1, auto_index=False) as collection:
        for start, stop in (0, 1), (1, 100), (100, 149), (149, 150):
            collection.add([[0]] * (stop - start), metadata=records[start:stop])
        collection.delete(range(0, 150, 10))
    with cbindex.open(tmp_path / "s.cbi") as collection:
        for _ in range(300):
            where = some_filter(rng, records)
            expected = [row for row, record in enumerate(records) if row % 10 and passes(record, where)]
            assert collection.ids(where).tolist() == expected, where


@pytest.mark.parametrize("seed", range(3))
def test_filters_follow_writes_merges_and_reopening(seed, tmp_path):
    rng = random.Random(seed)
    model = {}
    collection = cbindex.create(tmp_path / "s.cbi", 1, auto_index=False)
    for step in range(60):
        ids = rng.sample(range(600), rng.choice([1, 1, 3, 40, 300]))
        records = [some_dict(rng, 2) for _ in ids]
        action = rng.choice(["upsert"] * 4 + ["update"] * 3 + ["delete", "optimize", "reopen"]) if step else "upsert"
        if action in ("upsert", "delete"):
            model = {key: record for key, record in model.items() if key not in ids}
        if action == "upsert":
            collection.upsert([[key] for key in ids], ids, records)
            model |= zip(ids, records, strict=True)
        elif action == "update":
            changes = {key: record for key, record in zip(ids, records, strict=True) if key in model}
            collection.update(list(changes), list(changes.values()))
            for key, change in changes.items():
                model[key] = {n: v for n, v in (model[key] | change).items() if n not in change or v is not None}
        elif action == "delete":
            collection.delete(ids)
        elif action == "optimize":
            collection.optimize()
        else:
            collection.close()
            collection = cbindex.open(collection.path)
        for _ in range(8):
            where = some_filter(rng, [*model.values(), {}])
            expected = [key for key, record in model.items() if passes(record, where)]
            assert collection.ids(where).tolist() == expected, where
            assert collection.search([-1.0], 5, where=where).ids.tolist() == sorted(expected)[:5], where
    collection.close()
