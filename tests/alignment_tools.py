"""Texts with known links, and the score of an alignment. The benchmark uses them too."""

import ast
import random
import string


def made_up_pairs(count, seed=0):
    """Sentences of two invented languages that share no word."""
    draw = random.Random(seed)
    words = [
        ["".join(draw.choices(letters, k=draw.randint(3, 8))) for letters in (string.ascii_lowercase, "бвгдлмнпраеиоу")]
        for _ in range(300)
    ]
    weights = [1 / rank for rank in range(3, 303)]
    sentences = (draw.choices(words, weights, k=draw.randint(4, 20)) for _ in range(count))
    return [tuple(" ".join(side).capitalize() + "." for side in zip(*each, strict=True)) for each in sentences]


def damaged(pairs, seed=0, share=0.25):
    """Both sides and their links, after that share of the lines was deleted or merged with the next, on one side."""
    draw, sides, links = random.Random(seed), ([], []), []
    rest = (pair for pair in pairs if all(pair))
    for pair in rest:
        texts = [[text] for text in pair]
        if draw.random() < share:
            side = draw.randrange(2)
            if draw.random() < 0.5 or not (following := next(rest, None)):
                texts[side] = []
            else:
                texts[side] = [f"{pair[side]} {following[side]}"]
                texts[1 - side].append(following[1 - side])
        links.append(tuple(tuple(range(len(old), len(old) + len(new))) for old, new in zip(sides, texts, strict=True)))
        for old, new in zip(sides, texts, strict=True):
            old += new
    return *sides, links


def read_links(path):
    return [tuple(tuple(ast.literal_eval(side)) for side in line.split(":")) for line in path.read_text().splitlines()]


def strict_f1(found, gold):
    """As published for Text+Berg: a link must match exactly, and those with an empty side count in precision only."""
    found, gold = set(found), set(gold)
    matched = {link for link in gold if all(link[-2:])}
    precision, recall = len(found & gold) / len(found), len(found & matched) / len(matched)
    return 2 * precision * recall / (precision + recall or 1)
