"""The weight of each feature. `python benchmarks/projection.py fit` prints both tables.

None of them names a language, a word or a label. "Likeness" is the similarity of a target word to the closest of
the span's words. How a candidate's edge looks counts only where the span's own edge looks different.
"""

PLACE: dict[str, tuple[float, float]] = {
    # Of the links.
    "covered": (2.45, 2.84),  # the share of the span's links that end in the candidate
    "inside": (-0.42, -0.39),  # the share of the candidate's links that end in the span
    "left out": (-3.34, -3.99),  # words beyond the candidate that link to the span
    "foreign": (-1.88, -2.82),  # words in it that link elsewhere
    "edges inside": (0.58, 0.18),
    "edges foreign": (-1.62, -1.03),
    # Of the vectors.
    "meaning": (2.22, 1.88),  # the cosine of the two wholes
    "least found": (2.35, 1.15),  # the best match in it of the span's worst matched word
    "likeness": (1.95, 1.06),
    "likeness beyond": (-0.43, -0.96),  # of the words on either side
    "rival": (-0.93, -1.15),  # its likeness to the rest of the source
    "cohesion before": (-0.26, -2.32),  # the cosine across its edge
    "cohesion after": (-2.77, -2.83),
    # Of the letters.
    "spelling": (0.68, 0.5),
    "hint": (1.33, 1.0),
    "length": (-0.17, 0.66),
    "length ratio": (-1.6, -1.37),  # how far from what the two texts' lengths predict
    "starts small": (-1.31, 0.05),  # where the span has a capital
    "ends small": (-0.86, -1.0),
    "starts short": (-1.52, 0.27),  # with a word of up to three small letters
    "ends short": (-1.67, -2.29),
    "short left out": (2.2, 2.42),  # such a word before it links to the span, as an added article does
    "starts with mark": (-0.1, 0.65),
    "dangles": (-1.04, -1.3),  # starts or ends with a comma, a hyphen or the like
    "mark after": (0.57, 1.21),
    "capital after": (-0.99, -1.12),
    "unpaired": (-1.42, -3.15),  # quotation marks and brackets
    "more stops": (-1.56, -2.26),
    "more capitals": (-0.69, -0.2),
    "other numbers": (-0.69, -0.69),
}
"""Which candidate is the span: (for entities, for answers). Names shed their articles, and answers keep them."""

PRESENCE: dict[str, float] = {
    "constant": -10.43,
    "covered": 1.91,
    "inside": 3.58,
    "meaning": 1.0,
    "least found": 0.0,
    "rival": -2.28,
    "spelling": 0.62,
    "hint": 1.0,
    "context": 4.41,  # how well the span and its neighbours are matched
    "passage": 6.8,  # the share of the passage's words that have a link
}
"""The log odds that a candidate translates the span at all."""
